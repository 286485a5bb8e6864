"""How well `model` follows the phantom's lesion, and its time beside that of `stack`."""

from __future__ import annotations

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy.ndimage import map_coordinates

import distalign
from benchmarks import timing
from benchmarks.speed import cohort_in
from benchmarks.tables import show
from distalign.phantoms import Phantom, torso

FIRST_SEED = 7000  # the method was not developed on these seeds


def lesion_paths(result: xr.Dataset, phantom: Phantom) -> tuple[np.ndarray, np.ndarray]:
    """The modelled and the true (frame, 3) LPS places of the lesion's centre, in usable frames."""
    valid, motion = result["valid"].values, result["motion"]
    true = phantom.lesion_path(phantom.time[valid])
    index = np.linalg.solve(motion.attrs["affine"], [*true.mean(axis=0), 1])[2::-1, None]
    modes = [[map_coordinates(one, index, order=1)[0] for one in mode] for mode in motion.values]
    return true.mean(axis=0) + result["coefficient"].values[valid] @ modes, true


def _accuracy(plane: str, repeats: int) -> dict[str, Any]:
    errors, ranges, good = [], [], 0
    for seed in range(FIRST_SEED, FIRST_SEED + repeats):
        phantom = torso(35, 30, 128, seed=seed, orientation=plane)
        result = distalign.model(phantom.dataset)
        modelled, true = lesion_paths(result, phantom)
        errors.append(np.linalg.norm(modelled - true, axis=1).mean())
        ranges.append(np.abs(np.ptp(modelled, axis=0) - np.ptp(true, axis=0)))
        good += result.attrs["quality"]["verdict"] == "good"
    axes = (f"peak-to-peak error, {axis}" for axis in ("left-right", "front-back", "head-foot"))
    return {
        "plane": plane,
        "path error": float(np.mean(errors)),
        **dict(zip(axes, np.mean(ranges, axis=0).tolist(), strict=True)),
        "good": f"{good} of {repeats}",
    }


def _speed(size: tuple[int, int, int, int], folder: Path) -> dict[str, Any]:
    cohort = cohort_in(folder, size)
    stack, model = (
        timing.distalign(verb, cohort, "-o", folder / f"{verb}-{cohort.name}")
        for verb in ("stack", "model")
    )
    return {
        "scan": "{1} x {2} x {3}²".format(*size),
        "stack, s": stack.seconds,
        "model, s": model.seconds,
        "ratio": model.seconds / stack.seconds,
        "peak GB": model.peak_gb,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*: (doubtful|failed): ")
    distalign.model(torso(8, 12, 32).dataset)  # compiles what the timed runs will load
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (1, 35, 40, 288), (1, 30, 24, 96), (1, 30, 240, 96)
        show([_speed(size, Path(scratch)) for size in sizes])
    show([_accuracy(plane, given.repeats) for plane in ("sagittal", "coronal", "axial")])


if __name__ == "__main__":
    main()
