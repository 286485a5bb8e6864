"""A simulation of a large cluster: a real scheduler and client, with workers that only sleep.

A subject is stacked first, to learn how long its work and its part of the report take. In the
simulation the workers sleep for that long. The client does all that it does in a real run: it lists
the cohort, puts each result in place, keeps the store's list of subjects, and writes the report.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask

import distalign
from benchmarks.clusters import cluster, cpu_seconds
from benchmarks.speed import SIZES, cohort_in
from benchmarks.tables import show
from distalign.engine.outcome import Outcome, Quiet
from distalign.engine.recording import summary
from distalign.engine.run import Job, Run
from distalign.engine.settings import CohortSettings
from distalign.engine.sources import find_sources
from distalign.reporting.cohort import leave_report
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter
from distalign.verbs.stack.panel import PANEL
from distalign.verbs.stack.schema import RESULTS
from distalign.verbs.stack.settings import StackSettings


@dataclass(frozen=True)
class Measured:
    """What a real subject took on one thread, and the attributes of its result."""

    stacking_s: float
    drawing_s: float
    attributes: dict[str, Any]


class _Unread:
    """Stands for an opened subject."""

    fingerprint, touched = "simulated", 0

    def __init__(self, groups: object) -> None:
        pass

    def header_digest(self) -> str:
        return ""

    def signal_digest(self) -> str:
        return ""


def measure(cohort: Path, folder: Path) -> Measured:
    def seconds(function: Any, *arguments: Any, **options: Any) -> float:
        start = time.perf_counter()
        function(*arguments, **options)
        return time.perf_counter() - start

    results = folder / "measured.zarr"
    with dask.config.set(num_workers=1):
        both = min(seconds(distalign.stack, cohort, results, overwrite=True) for _ in range(3))
        drawing = min(seconds(distalign.report, results, folder / "a.html") for _ in range(3))
    attributes = (Location.of(results) / "phantom-0").attributes() or {}
    return Measured(both - drawing, drawing, attributes | {"variables": [], "coordinates": ""})


def _plan(measured: Measured, job: Job[Any]) -> None:
    job.graph.add(_sleep_and_finish, measured, job.writer)


def _sleep_and_finish(measured: Measured, writer: SubjectWriter) -> Outcome:
    time.sleep(measured.stacking_s)
    writer.mark(measured.attributes)
    return summary(measured.attributes)


def _sleep_for_sections(seconds: float, member: object) -> dict[str, Any]:
    time.sleep(seconds)
    return {}


def simulate(measured: Measured, folder: Path, subjects: int) -> float:
    """The seconds that a run takes on the current cluster, from its listing to its report."""
    cohort, store = (Location.of(folder / f"{name}-{subjects}.zarr") for name in ("in", "out"))
    cohort.write_group({})
    for number in range(subjects):
        (cohort / f"s{number}").write_group({})
    start = time.perf_counter()
    sources = find_sources(cohort.url, store, "cohort", _Unread, list)
    run = Run(partial(_plan, measured), RESULTS, StackSettings(), CohortSettings(), Quiet())
    assert not any(outcome.failed for outcome in run.over(sources, store).values())
    panel = replace(PANEL, sections=partial(_sleep_for_sections, measured.drawing_s))
    leave_report(store, panel, Quiet())
    assert store.beside(".html").exists()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--threads", type=int, default=32, help="in each worker")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the phantom")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, threads = Path(scratch), given.workers * given.threads
        measured = measure(cohort_in(given.keep or folder, SIZES[0]), folder)
        each = measured.stacking_s + measured.drawing_s
        with cluster(folder, given.workers, given.threads) as own, own.client():
            simulate(replace(measured, stacking_s=0, drawing_s=0), folder, threads)  # the imports
            scheduler, client = cpu_seconds(own.scheduler), time.process_time()
            seconds = simulate(measured, folder, given.subjects)
            scheduler, client = cpu_seconds(own.scheduler) - scheduler, time.process_time() - client
    row = {"subjects": given.subjects, "threads": threads, "s of sleep for each": each}
    row |= {"seconds": seconds, "share busy": given.subjects * each / (threads * seconds)}
    row["scheduler's CPU s for each"] = scheduler / given.subjects
    show([row | {"client's CPU s for each": client / given.subjects}], digits=4)


if __name__ == "__main__":
    from benchmarks import simulation  # so that workers import these functions, and are sent none

    simulation.main()
