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


def write_patches(store: Path, count: int) -> None:
    """Noisy windows, half the grid on a side, of the 3D fetus's poses made larger."""
    import dask.array
    import xarray as xr

    from distalign.phantoms import kicking_fetus

    fetus = kicking_fetus(3, seed=9000)
    poses = fetus.whole[np.unique(fetus.pose, return_index=True)[1]]
    larger = [
        np.arange(side) * own // side for side, own in zip(SHAPE, poses.shape[1:], strict=True)
    ]

    def patch(block_id: tuple[int, ...]) -> np.ndarray:
        rng, half = np.random.default_rng(block_id[0]), np.array(SHAPE) // 2
        starts = np.clip(rng.integers(-half // 3, half + half // 3), 0, half)
        box = tuple(slice(a, a + n) for a, n in zip(starts, half, strict=True))
        inside = np.ix_(*(own[side] for own, side in zip(larger, box, strict=True)))
        values = np.zeros(SHAPE, np.float32)
        values[box] = 100 + poses[rng.integers(len(poses))][inside] + rng.normal(0, 5, half)
        return values[None]

    chunks = ((1,) * count, *((side,) for side in SHAPE))
    values = dask.array.map_blocks(patch, chunks=chunks, meta=np.empty((0,) * 4, np.float32))
    dims = ("patch", "depth", "row", "col")
    subject = xr.Dataset({"patches": (dims, values), "mask": (dims, values > 0)})
    subject.to_zarr(store, group="fetus", consolidated=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patches", type=int, default=470)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the patches")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = (given.keep or Path(scratch)) / f"patches-{given.patches}.zarr"
        if not store.exists():
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                pool.submit(write_patches, store, given.patches).result()
        costs = {
            "Dask average": timing.python("-c", _AVERAGE, store, Path(scratch, "mean.zarr")),
            "`distalign fuse`": timing.distalign("fuse", store, "-o", Path(scratch, "fused.zarr")),
        }
    show([{"job": job, "seconds": c.seconds, "peak GB": c.peak_gb} for job, c in costs.items()])


if __name__ == "__main__":
    main()
