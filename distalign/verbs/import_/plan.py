"""Importing as a Dask graph: a task for each slice, which reads and writes it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np
import xarray as xr

from distalign.data.digests import checksum
from distalign.data.schema import COHORT, placeholder
from distalign.data.stack import Block, Stack
from distalign.data.subject import Subject
from distalign.engine.names import named
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.recording import Record
from distalign.engine.run import Job, Run
from distalign.engine.settings import CohortSettings
from distalign.engine.sources import Input, Place, Source, selected
from distalign.engine.subject_queue import run_all
from distalign.engine.subject_table import SubjectTable
from distalign.settings import Settings
from distalign.store.claim import check_output
from distalign.store.location import Location
from distalign.store.members import stored_members
from distalign.store.writing import SubjectWriter
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.import_.sources import find_subjects
from distalign.verbs.subject_result import subject_outcome


def run(
    given: Input,
    output: Place,
    listener: Listener,
    options: ImportSettings = ImportSettings(),
    how: CohortSettings = CohortSettings(),
) -> dict[str, Outcome]:
    """Add every subject of the input to the cohort store. A dry run reads only headers."""
    store = Location.of(output)
    sources = find_subjects(given, store, listener, options)
    if how.dry_run:
        check_output(store, COHORT.kind)
        found = named(sources, stored_members(store), SubjectTable(store, options.names))
        asked = selected(found, how.subjects)
        return run_all({name: partial(_preview, one) for name, (one, _) in asked.items()}, listener)
    return Run(_plan, COHORT, Settings(), how, listener, options.names).over(sources, store)


def _preview(source: Source[Subject]) -> Outcome:
    origin = f" from {source.folder}" if source.folder else ""
    stacks = "; ".join(map(_described, source.open().stacks.values()))
    return Outcome("done", f"dry run{origin}: {stacks}")


def _described(stack: Stack) -> str:
    return "; ".join(["{} slices x {} frames of {} x {}".format(*stack.shape), *stack.notes])


def _plan(job: Job[Subject]) -> None:
    assert job.writer
    graph, stacks, sums = job.graph, job.opened.stacks, []
    for name, stack in stacks.items():
        ready = graph.add(_prepare, job.writer.of_stack(name), stack.header())
        for number, pixels in graph.each_slice(stack, after=ready):
            sums.append(graph.add(_import_slice, ready, number, pixels, counts=True))
        if block := stack.navigator_block:
            sums.append(graph.add(_import_navigator, ready, block))
    headers = {name: stack.header() for name, stack in stacks.items()}
    graph.add(_finish, job.writer, job.record, headers, sums)


def _prepare(writer: SubjectWriter, stack: Stack) -> SubjectWriter:
    writer.reserve("image", stack.shape, stack.dtype)
    if own := stack.navigator:
        writer.reserve("navigator", own.shape, own.dtype)
    return writer


def _import_navigator(writer: SubjectWriter, block: Block) -> int:
    (pixels,) = block.load()
    writer.fill("navigator", (slice(None),), pixels)
    return checksum(pixels)


def _import_slice(writer: SubjectWriter, number: int, pixels: np.ndarray) -> int:
    writer.fill_slice("image", number, pixels)
    return checksum(pixels)


def _finish(
    writer: SubjectWriter, record: Record, stacks: Mapping[str, Stack], sums: list[int]
) -> Outcome:
    datasets = {name: _dataset(stack) for name, stack in stacks.items()}
    return subject_outcome(
        COHORT, record.attributes([sums]), datasets, writer, ("image", "navigator")
    )


def _dataset(stack: Stack) -> xr.Dataset:
    variables = {"image": placeholder(stack.shape, stack.dtype), **stack.frame_variables()}
    attributes = stack.attributes() | {"summary": _described(stack)}
    if own := stack.navigator:
        variables |= {"navigator": placeholder(own.shape, own.dtype), "navigator_place": own.place}
        attributes["navigator_affine"] = own.affine.tolist()
    return COHORT.dataset(variables, attributes)
