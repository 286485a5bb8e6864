"""Motion weights beside those from NiftyReg, the paper's tool, which must be on the PATH."""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.public_data import thoraxes
from benchmarks.tables import show
from distalign.breathing.analysis import analyse
from distalign.data.geometry import spacing
from distalign.engine.thread_limits import single_threaded
from distalign.phantoms import torso
from distalign.verbs.stack.settings import StackSettings


def niftyreg_flows(frames: np.ndarray, pixel_mm: float, fixed: int, folder: Path) -> np.ndarray:
    """(frame, row, col, 2) mm from frame `fixed` to each frame, by `reg_f3d` at its defaults."""
    for number, frame in enumerate(frames):
        picture = nibabel.Nifti1Image(frame.astype("f4"), np.diag([pixel_mm, pixel_mm, 1, 1]))
        picture.to_filename(folder / f"{number}.nii")
    flows = np.zeros((*frames.shape, 2), "f4")
    for number in np.delete(np.arange(len(frames)), fixed):
        for command in (
            f"reg_f3d -ref {fixed}.nii -flo {number}.nii -cpp grid.nii -res moved.nii -voff -omp 1",
            f"reg_transform -ref {fixed}.nii -disp grid.nii flow.nii -omp 1",
        ):
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        flows[number] = np.squeeze(nibabel.Nifti1Image.from_filename(folder / "flow.nii").dataobj)
    return flows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public scans, if you have it")
    parser.add_argument("--size", type=int, default=192)
    given = parser.parse_args()
    anatomies = {"drawn": None} | (
        dict(list(thoraxes(given.data).items())[:1]) if given.data else {}
    )
    rows = []
    for name, anatomy in anatomies.items():
        phantom = torso(10, 12, given.size, seed=8000, anatomy=anatomy, protocol="gated")
        image, kept = phantom.dataset["image"].values, np.zeros(12, np.uint8)
        start, settings = time.process_time(), StackSettings()
        found = [single_threaded(analyse, p, kept, 0, phantom.affine, settings) for p in image]
        ours, start = time.process_time() - start, sum(os.times()[2:4])
        theirs = []
        for frames, depth in zip(image, phantom.depth, strict=True):
            with tempfile.TemporaryDirectory() as folder:
                mm = spacing(phantom.affine)[1]
                flows = niftyreg_flows(frames, mm, int(depth.argmin()), Path(folder))
            theirs.append(np.linalg.norm(flows, axis=-1).var(axis=0).mean())
        cost = sum(os.times()[2:4]) - start
        variances = [one.moving.variance if one.moving else 0 for one in found]
        rows.append(
            {
                "chest": name if anatomy is None else "real",
                "correlation of weights": float(np.corrcoef(variances, theirs)[0, 1]),
                "NiftyReg, CPU s": cost,
                "our whole analysis, CPU s": ours,
                "ratio": round(cost / ours),
            }
        )
    show(rows)


if __name__ == "__main__":
    main()
