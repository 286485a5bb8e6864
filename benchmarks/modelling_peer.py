"""`model` beside today's practice: NiftyReg between stacked bins. `reg_f3d` must be on the PATH.

Both say how points in the liver and lung move from the end-exhale bin to each other bin.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import xarray as xr
from scipy.ndimage import map_coordinates

import distalign
from benchmarks import timing
from benchmarks.modelling import FIRST_SEED
from benchmarks.tables import show
from distalign.data.geometry import LPS_TO_RAS
from distalign.phantoms import torso

BINS, EXHALE = 10, 5
SETTINGS = ("", "--lncc 5 -sx 15 -be 0.005")  # its defaults, and local correlation on a finer grid
AROUND_THE_DOME_MM = (30, 30, 70)


def niftyreg_moves(folder: Path, points: np.ndarray, options: str) -> np.ndarray:
    """(bin, point, 3) LPS mm, from the exported bins."""
    moves, fixed = np.zeros((BINS, *points.shape)), f"-ref bin-{EXHALE:02}.nii.gz"
    for number in np.delete(np.arange(BINS), EXHALE):
        for command in (
            f"reg_f3d {fixed} -flo bin-{number:02}.nii.gz -cpp grid.nii -res out.nii {options}",
            f"reg_transform {fixed} -disp grid.nii field.nii",
        ):
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        field = nib.Nifti1Image.from_filename(folder / "field.nii")
        index = nib.affines.apply_affine(np.linalg.inv(LPS_TO_RAS @ field.affine), points).T
        ras = [
            map_coordinates(one, index, order=1)
            for one in np.moveaxis(np.squeeze(field.dataobj), -1, 0)
        ]
        moves[number] = (LPS_TO_RAS[:3, :3] @ ras).T
    return moves


def compared(plane: str, folder: Path) -> Iterator[dict[str, Any]]:
    phantom = torso(35, 30, 128, seed=FIRST_SEED, orientation=plane)
    cohort, results, model = (folder / f"{name}.zarr" for name in ("cohort", "results", "model"))
    distalign.import_scans({"a": phantom.dataset}, cohort)
    modelling = timing.distalign("model", cohort, "-o", model, "--bins", BINS).seconds
    stacking = timing.distalign("stack", cohort, "-o", results, "--bins", BINS).seconds
    distalign.export(results, folder, split=True)

    rest = phantom.dome + np.random.default_rng(0).uniform(-1, 1, (200, 3)) * AROUND_THE_DOME_MM
    of_frame = xr.open_dataset(results, group="a", consolidated=False)["bin"].values
    true = np.array(
        [phantom.path(rest, phantom.time[of_frame == k]).mean(axis=0) for k in range(BINS)]
    )

    def row(method: str, moves: np.ndarray, seconds: float) -> dict[str, Any]:
        errors = np.linalg.norm(np.delete(true[EXHALE] + moves - true, EXHALE, axis=0), axis=-1)
        figures = {"mean, mm": errors.mean(), "95%, mm": np.quantile(errors, 0.95), "s": seconds}
        return {"plane": plane, "method": method} | {k: float(v) for k, v in figures.items()}

    tracks = distalign.track(model, folder / "tracks", points=true[EXHALE], drawn_on=EXHALE)
    yield row("model", tracks["a"]["bin_path"].values.swapaxes(0, 1) - true[EXHALE], modelling)
    for options in SETTINGS:
        start = time.perf_counter()
        moves = niftyreg_moves(folder / "a", true[EXHALE], options)
        yield row(f"stack, reg_f3d {options}", moves, stacking + time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("planes", nargs="*", default=["sagittal", "axial"])
    rows = []
    for plane in parser.parse_args().planes:
        with tempfile.TemporaryDirectory() as scratch:
            rows += compared(plane, Path(scratch))
    show(rows)


if __name__ == "__main__":
    main()
