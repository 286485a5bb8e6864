"""How often `fuse` is right about its own result, on sound patches and on spoilt ones.

python -m benchmarks.fusion_verdicts [--data FOLDER]
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from benchmarks.draws import seeds_and_data
from benchmarks.fusion_cases import Scene, SweptScene, cines, fetus_scene, texture
from benchmarks.tables import show
from distalign.data.patches import bounds
from distalign.data.verdicts import VERDICTS
from distalign.phantoms.misplacing import misplaced

Change = Callable[[np.ndarray], np.ndarray]


def sound_scene(kind: str, rng: Generator, data: Path | None) -> Scene:
    """In place a third of the time, and otherwise misplaced by up to 4 pixels and degrees."""
    seed, error = int(rng.integers(2**31)), max(rng.uniform(-2, 4), 0)
    noise = rng.uniform(2, 12)
    if kind in ("2D fetus", "3D fetus"):
        options = {"patches": int(rng.integers(160, 280)), "poses": int(rng.integers(3, 9))}
        error = min(error, 3)
        return fetus_scene(
            int(kind[0]), seed=seed, shift=error, degrees=error, noise=noise, **options
        )
    if kind == "real cine" and data:
        frames = list(cines(data).values())[rng.integers(len(cines(data)))]
        frames = frames[: rng.integers(80, 200)]
        return Scene.of(frames, rng.uniform(0.45, 0.7), seed, error, error)
    picture = texture((96, 112), rng)
    whole = np.repeat(picture[None], rng.integers(20, 120), axis=0)
    if kind == "swelling texture":
        rows, cols = np.indices(picture.shape)
        swell = 5 * np.exp(-((rows - 48) ** 2 + (cols - 56) ** 2) / 900)
        phases = np.sin(rng.uniform(0.2, 0.8) * np.arange(len(whole) + 60))
        whole = np.array(
            [
                ndimage.map_coordinates(picture, [rows + x * swell, cols], mode="nearest")
                for x in phases
            ]
        )
    if kind == "no positions":
        return Scene.of(whole, 0.6, seed, 0, error, noise).without_positions()
    return Scene.of(whole, rng.uniform(0.4, 0.6), seed, error, error, noise)


def _with_some(scene: Scene, share: float, change: Change, rng: Generator) -> Scene:
    values = scene.values.copy()
    for k in rng.permutation(len(values))[: int(np.ceil(share * len(values)))]:
        box = (k, *bounds(scene.mask[k]))
        values[box] = change(values[box]) * scene.mask[box]
    return replace(scene, values=values)


def spoilt(scene: Scene, fault: str, rng: Generator) -> Scene:
    """A scene with a fault that no rigid correction mends, or that is far past any tracker's."""
    grey, some = scene.values[scene.mask], rng.uniform(0.05, 0.4)

    def zoomed(patch: np.ndarray) -> np.ndarray:
        zoom, centre = np.exp(rng.uniform(-0.4, 0.4)), np.divide(patch.shape, 2)
        return ndimage.affine_transform(
            patch, zoom * np.eye(patch.ndim), (1 - zoom) * centre, mode="reflect"
        )

    def warped(patch: np.ndarray) -> np.ndarray:
        side = patch.shape[0]
        field = [
            ndimage.gaussian_filter(rng.normal(size=patch.shape), side / 8) for _ in patch.shape
        ]
        points = np.indices(patch.shape) + field / np.std(field) * side / 12
        return ndimage.map_coordinates(patch, points, mode="reflect")

    def foreign(patch: np.ndarray) -> np.ndarray:
        return grey.mean() + (texture(patch.shape, rng) - 120) * grey.std() / 38

    changes: dict[str, tuple[float, Change]] = {
        "noise alone": (1, lambda patch: rng.normal(grey.mean(), grey.std(), patch.shape)),
        "some from another scene": (some, foreign),
        "some mirrored": (some, lambda patch: np.flip(patch, -1)),
        "some blank": (some, lambda patch: 0 * patch),
        "wrong pixel sizes": (1, zoomed),
        "warped": (1, warped),
    }
    if fault in changes:
        return _with_some(scene, *changes[fault], rng)
    if fault == "shuffled positions":
        values = np.zeros_like(scene.values)
        for k, other in enumerate(rng.permutation(len(values))):
            values[k][scene.mask[k]] = scene.values[other][scene.mask[other]]
        return replace(scene, values=values)
    error = 3 if fault == "misplaced, and kept so" else 25
    values, _ = misplaced(scene.whole, scene.mask, error, 2 * error, rng)
    return replace(scene, values=values + rng.normal(0, 5, values.shape).astype("f4"))


def _sweep(fault: str | None, rng: Generator) -> SweptScene:
    sweep = SweptScene.through(texture((80, 90, 90), rng), rng, rng.uniform(2, 12))
    if fault == "noise alone":
        return replace(sweep, values=rng.normal(120, 30, sweep.values.shape))
    if fault == "shuffled positions":
        return replace(sweep, poses=rng.permutation(sweep.poses))
    if fault == "lost tracker":
        sweep.poses[:, :3, 3] += rng.normal(0, rng.uniform(2, 6), (len(sweep.poses), 3))
    return sweep


KINDS = (
    "2D fetus",
    "real cine",
    "still texture",
    "swelling texture",
    "3D fetus",
    "no positions",
    "sweep",
)
FAULTS = (
    "noise alone",
    "some from another scene",
    "some mirrored",
    "some blank",
    "wrong pixel sizes",
    "warped",
    "shuffled positions",
    "lost tracker",
    "misplaced, and kept so",
)
_SWEEP_FAULTS = ("noise alone", "shuffled positions", "lost tracker")


def drawn(
    seed: int, data: Path | None
) -> tuple[str, str | None, Scene | SweptScene, dict[str, Any]]:
    """A case's kind, its fault if it has one, its scene and its options. Every third is spoilt."""
    rng = np.random.default_rng(seed)
    kinds = [kind for kind in KINDS if data or kind != "real cine"]
    broken = seed % 3 == 0
    kind = str(rng.choice([one for one in kinds if not broken or one != "no positions"]))
    fault = str(rng.choice(_SWEEP_FAULTS if kind == "sweep" else FAULTS)) if broken else None
    if kind == "sweep":
        return kind, fault, _sweep(fault, rng), {}
    scene = sound_scene(kind, rng, data)
    options = {"positions": "keep"} if fault == "misplaced, and kept so" else {}
    return kind, fault, spoilt(scene, fault, rng) if fault else scene, options


def main() -> None:
    seeds, data = seeds_and_data(__doc__, first=70_000, cases=102)
    counts: dict[tuple[bool, str], Counter[str]] = defaultdict(Counter)
    for seed in seeds:
        kind, fault, scene, options = drawn(seed, data)
        quality = scene.fused(**options).attrs["quality"]
        counts[bool(fault), fault or kind][quality["verdict"]] += 1
        if (quality["verdict"] == "good") == bool(fault):
            print(f"seed {seed}: {kind}, {fault or 'sound'}: {quality}", flush=True)
    show(
        [
            {"case": f"{'spoilt' if broken else 'sound'}: {name}"}
            | {v: own[v] for v in VERDICTS[::-1]}
            for (broken, name), own in sorted(counts.items())
        ]
    )


if __name__ == "__main__":
    main()
