"""Importing 1,400 DICOM files of 288 x 288, beside dcm2niix: python -m benchmarks.importing"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.tables import show
from benchmarks.timing import distalign
from tests.formats.dicom_files import oblique_affine, write_series

SLICES, FRAMES, SIDE = 35, 40, 288


def write_subject(folder: Path) -> None:
    """A bright disc with Rician noise, which compresses about as well as MR does."""
    random = np.random.default_rng(0)
    body = 400.0 * (np.hypot(*np.indices((SIDE, SIDE)) - SIDE / 2) < 0.4 * SIDE)
    image = np.empty((SLICES, FRAMES, SIDE, SIDE), np.int16)
    for frames in image:
        frames[:] = np.hypot(
            body + random.normal(0, 12, frames.shape), random.normal(0, 12, frames.shape)
        )
    times = 0.18 * np.arange(SLICES * FRAMES).reshape(FRAMES, SLICES).T
    write_series(folder, image, oblique_affine(), times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=4)
    subjects = parser.parse_args().subjects
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folders = [root / "scans" / str(number) for number in range(subjects)]
        # A child's peak memory starts at its parent's, so the pixels are made elsewhere.
        with ProcessPoolExecutor(1) as pool:
            list(pool.map(write_subject, folders))
        start = time.perf_counter()
        command = ["dcm2niix", "-z", "y", "-o", str(root), str(folders[0])]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        rows = [{"command": "dcm2niix -z y", "subjects": 1, "seconds": seconds, "peak GB": ""}]
        for count in sorted({1, subjects}):
            cost = distalign("import", *folders[:count], "-o", root / f"{count}.zarr")
            figures = {"subjects": count, "seconds": cost.seconds, "peak GB": cost.peak_gb}
            rows.append({"command": "distalign import", **figures})
        show(rows)


if __name__ == "__main__":
    main()
