"""`distalign stack`, store to store, beside a plain xarray copy of the same cohort."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import timing

# subjects, slices, frames, pixels along a side
SIZES = ((1, 35, 40, 288), (3, 35, 40, 288), (1, 40, 250, 160))


def write_cohort(store: Path, subjects: int, slices: int, frames: int, size: int) -> None:
    """Phantoms written with plain xarray, a chunk for each slice."""
    from distalign.phantoms import torso

    for seed in range(subjects):
        torso(slices=slices, frames=frames, size=size, seed=100 + seed).dataset.to_zarr(
            store,
            group=f"phantom-{seed}",
            mode="a",
            encoding={"image": {"chunks": (1, frames, size, size)}},
            consolidated=False,
        )


def cohort_in(folder: Path, size: tuple[int, int, int, int]) -> Path:
    """A cohort of this size, made if it is not there yet."""
    store = folder / "{}x{}x{}x{}.zarr".format(*size)
    if not store.exists():
        # Elsewhere, because a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_cohort, store, *size).result()
    return store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["auto", "wks"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the phantoms")
    given = parser.parse_args()
    print("| cohort | method | copy | stack | ratio | peak memory |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output.zarr")
        for size in SIZES:
            cohort = cohort_in(given.keep or Path(scratch), size)
            costs: dict[str, list[timing.Cost]] = {name: [] for name in ("copy", *given.methods)}
            for name in list(costs) * given.repeats:
                costs[name].append(
                    timing.xarray_copy(cohort, output)
                    if name == "copy"
                    else timing.distalign("stack", cohort, "-o", output, "--method", name)
                )
                shutil.rmtree(output)
            copy = timing.median(costs.pop("copy")).seconds
            for method, runs in costs.items():
                ours = timing.median(runs)
                print(
                    "| {} of {} x {} x {}² ".format(*size)
                    + f"| `{method}` | {copy:.1f} s | {ours.seconds:.1f} s "
                    f"| {ours.seconds / copy:.2f} | {ours.peak_gb:.2f} GB |"
                )


if __name__ == "__main__":
    main()
