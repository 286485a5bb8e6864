"""The error and time of `fuse`'s registration, beside SimpleITK's pairwise one with a global fit.

python -m benchmarks.fusion_registration [--data FOLDER]
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import fusion_peer
from benchmarks.fusion_cases import Scene, cines, fetus_scene, texture
from benchmarks.tables import show
from distalign.data.patches import Patch, bounds
from distalign.verbs.fuse.placement import Placement
from distalign.verbs.fuse.slabs import Slabs

Method = Callable[[list[Patch]], np.ndarray]  # (patch, 4, 4) transforms


def ours(patches: list[Patch]) -> np.ndarray:
    grid = Slabs.holding(1, (1,) * patches[0].mask.ndim)
    given = Placement.as_given(len(patches), grid, np.eye(4))
    return given.registered(dict(enumerate(patches)), 1, 1).transforms()


def scenes(data: Path | None, seed: int) -> Iterator[tuple[str, Scene]]:
    """Each is misplaced by 3 pixels and 3 degrees."""
    still = np.repeat(texture((160, 160), np.random.default_rng(seed))[None], 100, axis=0)
    yield "still texture", Scene.of(still, 0.4, seed, 3, 3, noise=8)
    for ndim in (2, 3):
        yield f"{ndim}D fetus", fetus_scene(ndim, seed=seed, shift=3, degrees=3)
    if data:
        for name in ("echo", "liver PS11"):
            yield name, Scene.of(cines(data)[name], 0.55, seed, 3, 3)


def measured(method: Method, scene: Scene) -> tuple[float, float, float]:
    """The RMS and median of the patches' distances from their true places, and the seconds."""
    boxes = [bounds(mask) for mask in scene.mask]
    patches = [
        Patch(tuple(side.start for side in box), values[box], mask[box])
        for box, values, mask in zip(boxes, scene.values, scene.mask, strict=True)
    ]
    start = time.perf_counter()
    transforms = method(patches)
    seconds, distances = time.perf_counter() - start, scene.distances(transforms)
    return float(np.sqrt(np.mean(distances**2))), float(np.median(distances)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public scans")
    parser.add_argument("--seed", type=int, default=7100)
    given, rows = parser.parse_args(), []
    with threadpool_limits(1):
        measured(ours, fetus_scene(2, patches=40, size=64, shift=2))  # to compile its loops
        for name, scene in scenes(given.data, given.seed):
            (error, median, seconds), peer = (
                measured(m, scene) for m in (ours, fusion_peer.placed)
            )
            rows.append(
                {"scene": name, "error": error, "SimpleITK's": peer[0], "ratio": error / peer[0]}
                | {"ratio of medians": median / peer[1], "seconds": seconds}
                | {"SimpleITK's seconds": peer[2], "times as fast": peer[2] / seconds}
            )
    show(rows)


if __name__ == "__main__":
    main()
