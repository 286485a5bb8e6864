"""Time and memory of `distalign fuse` on the paper's largest case, beside a plain Dask average.

    python benchmarks/fusion_scale.py FOLDER [--scale 0.5] [--patches 470]

The patches store is left in FOLDER, and used again by the next run of the same size.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import zarr

from distalign.phantoms import kicking_fetus

GRID = (172, 175, 185)
WINDOW = 0.6  # of each side, as in the 3D phantom
AVERAGE = """
import sys, xarray
given = xarray.open_zarr(sys.argv[1], group="fetus", consolidated=False)
((given.patches * given.mask).sum("patch") / given.mask.sum("patch").clip(1)).compute()
"""


def enlarged(volume: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A volume on a finer grid."""
    planes = np.stack([cv2.resize(plane, shape[:0:-1]) for plane in volume.astype("f4")])
    flat = planes.reshape(len(planes), -1)
    return cv2.resize(flat, (flat.shape[1], shape[0])).reshape(shape)


def write_patches(store: Path, count: int, shape: tuple[int, ...]) -> None:
    """Noisy windows of eight poses, as float32 with a chunk for each patch."""
    truths = [enlarged(one, shape) for one in kicking_fetus(3, patches=8).truths]
    group = zarr.open_group(store, mode="w").create_group("fetus")
    arrays = [
        group.create_array(
            name,
            shape=(count, *shape),
            chunks=(1, *shape),
            dtype=dtype,
            compressors=zarr.codecs.BloscCodec(cname="lz4"),
            dimension_names=("patch", "depth", "row", "col"),
        )
        for name, dtype in (("patches", "f4"), ("mask", "?"))
    ]
    size = (np.array(shape) * WINDOW).astype(int)

    def write(number: int) -> None:
        rng = np.random.default_rng(number)
        start = np.clip(rng.integers(-size // 3, shape - size + size // 3), 0, shape - size)
        box = tuple(map(slice, start, start + size))
        noisy = truths[number % len(truths)][box] + 5 * rng.standard_normal(size, "f4")
        for array, inside in zip(arrays, (noisy, True), strict=True):
            whole = np.zeros(shape, array.dtype)
            whole[box] = inside
            array[number] = whole

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(count)))
    group.attrs["written"] = True


def measured(name: str, *arguments: str | Path) -> float:
    """Run Python on two threads; print and return its seconds, start-up included."""
    began = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | {"DASK_NUM_WORKERS": "2"}
    )
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        sys.exit(f"{name} failed")
    print(f"{name}: {seconds:.1f} s, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="of each side of the grid")
    parser.add_argument("--patches", type=int, default=470)
    parser.add_argument("--method", default="auto")
    given = parser.parse_args()
    shape = tuple(round(side * given.scale) for side in GRID)
    store = given.folder / f"patches-{given.patches}-{shape[0]}.zarr"
    if not store.exists() or not zarr.open_group(store / "fetus").attrs.get("written"):
        write_patches(store, given.patches, shape)
    print(f"{given.patches} patches on a grid of {shape}", flush=True)
    plain = measured("plain Dask average", "-c", AVERAGE, store)
    output = ["-o", str(given.folder / "fused.zarr"), "--overwrite", "--method", given.method]
    ours = measured("distalign fuse", "-m", "distalign", "fuse", store, *output)
    print(f"ratio: {ours / plain:.2f}")


if __name__ == "__main__":
    main()
