"""The paper's largest fusion, 470 patches on 172 x 175 x 185, beside one plain Dask average."""

from __future__ import annotations

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import timing
from benchmarks.tables import show

SHAPE = (172, 175, 185)
_AVERAGE = """
import sys, xarray as xr
one = xr.open_zarr(sys.argv[1], group="fetus", consolidated=False)
mean = (one.patches * one.mask).sum("patch") / one.mask.sum("patch").clip(1)
mean.to_dataset(name="fused").to_zarr(sys.argv[2], consolidated=False)
"""


def dask_average(store: Path, output: Path) -> timing.Cost:
    """The floor: reading every patch once."""
    return timing.python("-c", _AVERAGE, store, output)


def write_patches(store: Path, count: int, error: float) -> None:
    """Noisy windows, half the grid on a side, of the 3D fetus's poses made larger.

    Their positions are off by `error` voxels and degrees.
    """
    import dask.array
    import xarray as xr
    from scipy import ndimage

    from distalign.phantoms import kicking_fetus
    from distalign.phantoms.misplacing import misplaced

    fetus = kicking_fetus(3, seed=9000)
    poses = [100 + ndimage.zoom(one, np.divide(SHAPE, one.shape), order=1) for one in fetus.truths]

    def patch(block_id: tuple[int, ...]) -> np.ndarray:
        rng, half = np.random.default_rng(block_id[0]), np.array(SHAPE) // 2
        starts = np.clip(rng.integers(-half // 3, half + half // 3), 0, half)
        # Errors have a mean of 0, so a second patch, which is empty, takes the opposite one.
        mask = np.zeros((2, *SHAPE), bool)
        mask[(0, *map(slice, starts, starts + half))] = True
        pose, deviation = poses[rng.integers(len(poses))], error * np.sqrt(2)
        values, _ = misplaced([pose, pose], mask, deviation, deviation, rng, order=1)
        values[mask] += rng.normal(0, 5, half.prod())
        return values[:1]

    chunks = ((1,) * count, *((side,) for side in SHAPE))
    values = dask.array.map_blocks(patch, chunks=chunks, meta=np.empty((0,) * 4, np.float32))
    dims = ("patch", "depth", "row", "col")
    subject = xr.Dataset({"patches": (dims, values), "mask": (dims, values > 0)})
    subject.to_zarr(store, group="fetus", consolidated=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patches", type=int, default=470)
    parser.add_argument("--error", type=float, default=3, help="in voxels and degrees")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the patches")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = (given.keep or Path(scratch)) / f"patches-{given.patches}-{given.error:g}.zarr"
        if not store.exists():
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                pool.submit(write_patches, store, given.patches, given.error).result()
        costs = {
            "Dask average": dask_average(store, Path(scratch, "mean.zarr")),
            "`distalign fuse`": timing.distalign("fuse", store, "-o", Path(scratch, "fused.zarr")),
        }
    show([{"job": job, "seconds": c.seconds, "peak GB": c.peak_gb} for job, c in costs.items()])


if __name__ == "__main__":
    main()
