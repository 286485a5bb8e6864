"""Stacking as a Dask graph.

For each stack: the breathing state; the choice of every volume's frames; and, if there is a store,
a task for each slice that writes its part of every volume.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from distalign.breathing.state import BreathingState
from distalign.data.stack import Stack
from distalign.data.subject import Subject
from distalign.engine.graph import Graph, Needs
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.recording import Record
from distalign.engine.run import Job
from distalign.engine.sources import Input, Place
from distalign.stacking.bins import sorted_frames
from distalign.stacking.solution import Solution, plan_volumes
from distalign.store.writing import SubjectWriter
from distalign.verbs.over_scans import over_scans
from distalign.verbs.stack.needs import stack_needs
from distalign.verbs.stack.panel import PANEL
from distalign.verbs.stack.result import Pixels, lazy_pixels, outcome_of, rendered_slice
from distalign.verbs.stack.schema import RESULTS
from distalign.verbs.stack.settings import StackSettings
from distalign.verbs.state_stage import add_breathing_states
from distalign.verbs.verb import Outcomes


def run(given: Input, output: Place | None, listener: Listener, *settings: Any) -> Outcomes:
    """Stack every subject. `settings` are one of each kind that the verb lists."""
    return over_scans(plan, RESULTS, PANEL, given, output, listener, *settings)


def plan(job: Job[Subject]) -> None:
    """Add one subject's tasks to its graph."""
    graph, stacks, settings = job.graph, job.opened.stacks, job.settings
    states = add_breathing_states(graph, stacks, settings)
    headers = {name: stack.header() for name, stack in stacks.items()}
    solutions = [
        graph.add(_choose, states, tuple(headers.values()), place, settings)
        for place in range(len(stacks))
    ]
    if job.writer is None:
        graph.add(list, solutions)
        graph.then = partial(_hand_back, job.record, stacks)
        return
    graph.needs = Needs.of_all([stack_needs(stack, settings) for stack in stacks.values()])
    pixels = [
        _add_writing(graph, job.writer.of_stack(name), stack, solution)
        for (name, stack), solution in zip(stacks.items(), solutions, strict=True)
    ]
    graph.add(outcome_of, job.record, headers, solutions, pixels, job.writer)


def _choose(
    states: Sequence[BreathingState], stacks: Sequence[Stack], place: int, settings: StackSettings
) -> Solution:
    count, bins = settings.bins, None
    if count:
        bins = sorted_frames(states, stacks, count, settings.bin_by)[place]
    return plan_volumes(
        states[place],
        stacks[place],
        bins,
        compensate=settings.compensate,
        exclude_same_frame=settings.exclude_same_frame,
    )


def _hand_back(
    record: Record, stacks: Mapping[str, Stack], solutions: Sequence[Solution]
) -> Outcome:
    pixels = list(map(lazy_pixels, stacks.values(), solutions))
    return outcome_of(record, stacks, solutions, pixels, None)


def _add_writing(graph: Graph, writer: SubjectWriter, stack: Stack, solution: TaskRef) -> TaskRef:
    ready = graph.add(_reserve, writer, stack.header(), solution)
    slices = [
        graph.add(_write_slice, ready, solution, number, pixels, counts=True)
        for number, pixels in graph.each_slice(stack, after=ready)
    ]
    return graph.add(_gather, slices)


def _reserve(writer: SubjectWriter, stack: Stack, solution: Solution) -> SubjectWriter:
    for name, (shape, dtype) in solution.volumes.pictures(stack.shape, stack.dtype).items():
        writer.reserve(name, shape, dtype)
    return writer


def _write_slice(
    writer: SubjectWriter, solution: Solution, number: int, pixels: np.ndarray
) -> Pixels:
    pictures, small = rendered_slice(solution, number, pixels)
    for name, picture in pictures.items():
        writer.fill_slice(name, number, picture)
    return small


def _gather(slices: list[Pixels]) -> Pixels:
    return {name: np.stack([own[name] for own in slices]) for name in slices[0]}
