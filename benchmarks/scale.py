"""Many subjects on a cluster, more workers on large ones, and what each costs the scheduler."""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import psutil

from benchmarks import timing
from benchmarks.clusters import cluster, cpu_seconds
from benchmarks.speed import cohort_in
from benchmarks.tables import show

# Slices, frames and pixels along a side.
SHAPES = {"tiny": (4, 12, 24), "thin": (35, 16, 48), "large": (35, 40, 288)}
CASES = ("tiny:1000:2", "tiny:10000:2", "thin:60:2", "large:12:1", "large:12:2")
_TO_WARM_UP = 16  # subjects, so that every worker makes its imports


def _copies(folder: Path, keep: Path, shape: str, count: int) -> Path:
    """A cohort in which one phantom stands for every subject."""
    one, store = cohort_in(keep, (1, *SHAPES[shape])), folder / f"{shape}-{count}.zarr"
    if not store.exists():
        store.mkdir()
        shutil.copy(one / "zarr.json", store)
        for number in range(count):
            shutil.copytree(one / "phantom-0", store / f"s{number}", copy_function=os.link)
    return store


def _row(folder: Path, keep: Path, case: str) -> dict[str, Any]:
    shape, count, workers = case.split(":")
    subjects, output = int(count), folder / "output"
    cohort = _copies(folder, keep, shape, subjects)
    with cluster(folder, int(workers)) as own:

        def stack(source: Path) -> timing.Cost:
            shutil.rmtree(output, ignore_errors=True)
            return timing.distalign("stack", source, "-o", output / "results.zarr", *own.options)

        def counters() -> tuple[float, float, float]:
            sent = psutil.net_io_counters().bytes_sent
            return cpu_seconds(own.scheduler), cpu_seconds(*own.workers), sent

        stack(_copies(folder, keep, "tiny", _TO_WARM_UP))
        before, cost = counters(), stack(cohort)
        scheduling, working, sent = (b - a for a, b in zip(before, counters(), strict=True))
        return {
            "subjects": "{:,} of {} x {} x {}²".format(subjects, *SHAPES[shape]),
            "workers": workers,
            "s for each": cost.seconds / subjects,
            "workers' CPU s": working / subjects,
            "scheduler's CPU s": scheduling / subjects,
            "client's CPU s": cost.cpu_seconds / subjects,
            "MB sent": sent / 1e6 / subjects,
            "client, GB": cost.peak_gb,
            "scheduler, GB": own.scheduler.memory_info().rss / 1e9,
            "worker, GB": own.workers[0].memory_info().rss / 1e9,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", default=CASES, metavar="SHAPE:SUBJECTS:WORKERS")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the phantoms")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.keep) as scratch:
        folder = Path(scratch)
        show([_row(folder, given.keep or folder, case) for case in given.cases], digits=4)


if __name__ == "__main__":
    main()
