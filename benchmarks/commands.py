"""Every command, by the command line, from Python and on a cluster, beside its floor or peer.

It needs `dcm2niix`.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks import timing
from benchmarks.clusters import Cluster, cluster
from benchmarks.commands_inputs import SIZES, write_inputs
from benchmarks.fusion_scale import dask_average
from benchmarks.tables import show
from distalign.verbs.export.settings import FORMATS
from distalign.verbs.table import VERBS

_WORKERS = 2
_COPY_ARRAYS = """
import sys, numpy as np, xarray as xr
arrays = {name: (("sample", "value"), np.load(f"{name}.npy")) for name in "ab"}
xr.Dataset(arrays).to_zarr(sys.argv[1], consolidated=False)
"""
# Each takes an empty folder to write in.
FLOORS: dict[str, Callable[[Path], timing.Cost]] = {
    "dcm2niix": lambda out: timing.program("dcm2niix", "-z", "y", "-o", out, "dicom"),
    "copy of the cohort": lambda out: timing.xarray_copy("cohort.zarr", out),
    "copy of the results": lambda out: timing.xarray_copy("results.zarr", out),
    "copy of the models": lambda out: timing.xarray_copy("models.zarr", out),
    "copy of the arrays": lambda out: timing.python("-c", _COPY_ARRAYS, out / "copy.zarr"),
    "Dask average": lambda out: dask_average(Path("patches.zarr"), out / "mean.zarr"),
}


@dataclass(frozen=True)
class Job:
    """One command. Its inputs are in the current folder."""

    verb: str
    inputs: str
    floor: str
    options: dict[str, Any] = field(default_factory=dict)

    def words(self) -> list[str]:
        """Those of the command line, but for the output."""
        words = [self.verb, *self.inputs.split()]
        for name, value in self.options.items():
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
        return words

    def call(self, output: Path) -> str:
        """The same as a Python program."""
        function, inputs = self.verb.replace("import", "import_scans"), self.inputs.split()
        given = inputs if len(inputs) > 1 else inputs[0]
        # `align` hands its result back, and takes no output.
        options = self.options | ({} if self.verb == "align" else {"output": str(output)})
        return f"import distalign; distalign.{function}({given!r}, **{options!r})"


JOBS = (
    Job("import", "dicom", "dcm2niix"),
    Job("stack", "dicom", "dcm2niix"),
    Job("stack", "cohort.zarr", "copy of the cohort"),
    Job("stack", "cohort.zarr", "copy of the cohort", {"bins": 10}),
    Job("stack", "cohort.zarr", "copy of the cohort", {"compensate": True}),
    Job("model", "cohort.zarr", "copy of the cohort"),
    Job("track", "models.zarr", "copy of the models", {"mask": "masks"}),
    Job("export", "models.zarr", "copy of the models"),
    *(Job("export", "results.zarr", "copy of the results", {"format": one}) for one in FORMATS),
    Job("report", "results.zarr", "copy of the results"),
    Job("align", "a.npy b.npy", "copy of the arrays", {"pairs": "paired"}),
    Job("fuse", "patches.zarr", "Dask average"),
)


def _rows(
    size: str, jobs: list[Job], scratch: Path, workers: Cluster, repeats: int
) -> Iterator[dict[str, Any]]:
    def median(run: Callable[[Path], timing.Cost]) -> timing.Cost:
        costs = []
        for _ in range(repeats):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            costs.append(run(folder))
            shutil.rmtree(folder)
        return timing.median(costs)

    floor_of = cache(lambda name: median(FLOORS[name]).seconds)

    def row(job: Job) -> dict[str, Any]:
        def output(folder: Path) -> Path:
            return folder / VERBS[job.verb].writes

        def command(*options: object) -> Callable[[Path], timing.Cost]:
            return lambda folder: timing.distalign(*job.words(), "-o", output(folder), *options)

        if size == "small":  # the workers make their imports, and any code is compiled
            command(*workers.options)(Path(tempfile.mkdtemp(dir=scratch)))
        floor, local = floor_of(job.floor), median(command())
        python = median(lambda folder: timing.python("-c", job.call(output(folder))))
        return {
            "command": f"`{' '.join(job.words())}`",
            "input": size,
            "beside": job.floor,
            "its s": floor,
            "command line": local.seconds / floor,
            "Python": python.seconds / floor,
            "cluster": median(command(*workers.options)).seconds / floor,
            "peak GB": local.peak_gb,
        }

    return map(row, jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbs", nargs="+", default=list(VERBS), choices=VERBS)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the inputs")
    given = parser.parse_args()
    jobs = [job for job in JOBS if job.verb in given.verbs]

    def rows(scratch: Path, workers: Cluster) -> Iterator[dict[str, Any]]:
        for size in given.sizes:
            inputs = (given.keep or scratch).absolute() / size
            if not inputs.exists():
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(write_inputs, inputs, SIZES[size]).result()
            with chdir(inputs):
                yield from _rows(size, jobs, scratch, workers, given.repeats)

    with tempfile.TemporaryDirectory() as name, cluster(Path(name), _WORKERS) as workers:
        show(rows(Path(name), workers))


if __name__ == "__main__":
    main()
