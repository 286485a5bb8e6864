"""Modelling as a Dask graph.

The breathing state of each stack; a task for each slice that reduces its frames to shots; one that
fits the motion to all of them; one for each slice that refines its frames' states, unless each
frame was a shot; and one that makes the image.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from distalign.breathing.state import BreathingState
from distalign.data.stack import Stack
from distalign.data.subject import Subject
from distalign.engine.graph import Graph
from distalign.engine.outcome import Listener
from distalign.engine.run import Job
from distalign.engine.sources import Input, Place
from distalign.modelling.extent import model_grid
from distalign.modelling.model import completed_model
from distalign.modelling.motion_fit import MotionFit, fit_motion, refined_frames
from distalign.modelling.shots import Shots, has_shared_shots, shots_of
from distalign.modelling.signals import driving_signals
from distalign.stacking.bins import sorted_frames
from distalign.verbs.model.needs import model_needs
from distalign.verbs.model.panel import PANEL
from distalign.verbs.model.result import outcome_of
from distalign.verbs.model.schema import MODELS
from distalign.verbs.over_scans import over_scans
from distalign.verbs.state_stage import add_breathing_states
from distalign.verbs.verb import Outcomes

SliceSignals = tuple[np.ndarray, int]  # (frame, mode), and the checksum of its pixels


def run(given: Input, output: Place | None, listener: Listener, *settings: Any) -> Outcomes:
    """Model every subject. `settings` are one of each kind that the verb lists."""
    return over_scans(plan, MODELS, PANEL, given, output, listener, *settings)


def plan(job: Job[Subject]) -> None:
    """Add one subject's tasks to its graph."""
    graph, stacks = job.graph, job.opened.stacks
    headers = tuple(stack.header() for stack in stacks.values())
    grid = model_grid(headers, job.settings.spacing)
    states = add_breathing_states(graph, stacks, job.settings.state)
    bins = graph.add(sorted_frames, states, headers, job.settings.bins, job.settings.bin_by)
    graph.needs = model_needs(list(stacks.values()), grid)
    signals = graph.add(driving_signals, states, headers)
    shots, knowns = [], []
    for place, stack in enumerate(stacks.values()):
        known = graph.add(_by_slice, signals, place, states)
        tasks = [
            graph.add(_shots, pixels, number, headers[place], known, counts=True)
            for number, pixels in graph.each_slice(stack, after=known)
        ]
        shots.append(graph.add(list, tasks))
        knowns.append(known)
    fit = graph.add(fit_motion, shots, signals, headers, counts=True)
    refined = [
        _add_refining(graph, stack, place, fit, knowns[place])
        for place, stack in enumerate(stacks.values())
    ]
    model = graph.add(completed_model, shots, fit, refined, headers, grid, counts=True)
    named = dict(zip(stacks, headers, strict=True))
    graph.add(outcome_of, job.record, named, states, bins, model, job.writer)


def _add_refining(graph: Graph, stack: Stack, place: int, fit: TaskRef, known: TaskRef) -> TaskRef:
    if not has_shared_shots(stack):
        return graph.add(_as_fitted, fit, place)
    tasks = [
        graph.add(_refine, pixels, number, place, stack.header(), fit, known, counts=True)
        for number, pixels in graph.each_slice(stack, after=fit)
    ]
    return graph.add(list, tasks)


def _as_fitted(fit: MotionFit, place: int) -> np.ndarray:
    return fit.coefficients[place]


def _refine(
    pixels: np.ndarray,
    number: int,
    place: int,
    stack: Stack,
    fit: MotionFit,
    known: list[SliceSignals],
) -> np.ndarray:
    return refined_frames(pixels, number, place, stack, fit, known[number][1])


def _by_slice(
    signals: Sequence[np.ndarray], place: int, states: Sequence[BreathingState]
) -> list[SliceSignals]:
    """All that the slices' tasks need, so that the whole state does not travel to each."""
    return list(zip(signals[place], states[place].checksums, strict=False))


def _shots(pixels: np.ndarray, number: int, stack: Stack, known: list[SliceSignals]) -> Shots:
    return shots_of(pixels, number, stack, *known[number])
