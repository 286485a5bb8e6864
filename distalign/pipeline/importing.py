"""Scanner files to a cohort store."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from distalign.pipeline.graph import Graph
from distalign.pipeline.outcome import Listener, Outcome
from distalign.pipeline.resume import fill_store, summary
from distalign.pipeline.runner import run
from distalign.pipeline.subjects import Input, Place, Subject, find_subjects
from distalign.scan import Scan
from distalign.settings import ImportSettings, RunSettings
from distalign.store.cohort import scan_variables
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter


def import_cohort(
    given: Input,
    output: Place,
    overwrite: bool,
    listener: Listener,
    options: ImportSettings = ImportSettings(),
) -> dict[str, Outcome]:
    """Add every subject of the input to the cohort store."""
    store = Location.of(output)
    subjects = find_subjects(given, store, listener, options)
    return fill_store(subjects, store, "cohort", _plan, {}, RunSettings(overwrite), listener)


def preview_import(
    given: Input,
    output: Place | None,
    listener: Listener,
    options: ImportSettings = ImportSettings(),
) -> dict[str, Outcome]:
    """What an import would make of each subject, from headers alone. Nothing is written."""
    store = None if output is None else Location.of(output)
    subjects = find_subjects(given, store, listener, options)
    return run({name: partial(_preview, one) for name, one in subjects.items()}, listener)


def _preview(subject: Subject) -> Outcome:
    origin = f" from {subject.folder}" if subject.folder else ""
    return Outcome("done", f"dry run{origin}: {_described(subject.open())}")


def _described(scan: Scan) -> str:
    return "; ".join(["{} slices x {} frames of {} x {}".format(*scan.shape), *scan.notes])


def _plan(scan: Scan, writer: SubjectWriter, attributes: dict[str, Any]) -> Graph:
    graph = Graph()
    ready = graph.add(_prepare, writer, scan.header())
    written = [
        graph.add(_import_slice, ready, number, pixels, counts=True)
        for number, pixels in graph.each_slice(scan, after=ready)
    ]
    attributes = attributes | {"summary": _described(scan)}
    graph.add(_finish, writer, attributes, ("image", *scan_variables(scan)), written)
    return graph


def _prepare(writer: SubjectWriter, scan: Scan) -> SubjectWriter:
    writer.begin(scan_variables(scan))
    writer.reserve("image", scan.shape, scan.dtype)
    return writer


def _import_slice(writer: SubjectWriter, number: int, pixels: np.ndarray) -> None:
    writer.fill("image", number, pixels)


def _finish(
    writer: SubjectWriter, attributes: dict[str, Any], variables: tuple[str, ...], written: object
) -> Outcome:
    writer.finish(attributes, variables)
    return summary(attributes)
