"""Modelling as a Dask graph.

The breathing state of each stack; a task for each slice that reduces its frames to shots; and one
task that fits the model to all of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distalign.breathing.state import BreathingState
from distalign.data.stack import Stack
from distalign.data.subject import Subject, in_stack
from distalign.engine.outcome import Listener
from distalign.engine.run import Job
from distalign.engine.sources import Input, Place
from distalign.modelling.extent import model_grid
from distalign.modelling.fit import fit_model
from distalign.modelling.shots import Shots, shots_of
from distalign.modelling.signals import driving_signals
from distalign.verbs.model.needs import model_needs
from distalign.verbs.model.panel import PANEL
from distalign.verbs.model.result import outcome_of
from distalign.verbs.model.schema import MODELS
from distalign.verbs.over_scans import over_scans
from distalign.verbs.state_stage import add_breathing_state
from distalign.verbs.verb import Outcomes

SliceSignals = tuple[np.ndarray, int]  # (frame, mode), and the checksum of its pixels


def run(given: Input, output: Place | None, listener: Listener, *settings: Any) -> Outcomes:
    """Model every subject. `settings` are one of each kind that the verb lists."""
    return over_scans(plan, MODELS, PANEL, given, output, listener, *settings)


def plan(job: Job[Subject]) -> None:
    """Add one subject's tasks to its graph."""
    graph, stacks, states = job.graph, job.opened.stacks, []
    headers = tuple(stack.header() for stack in stacks.values())
    grid = model_grid(headers, job.settings.spacing)
    for name, stack in stacks.items():
        with in_stack(name):
            states.append(add_breathing_state(graph, stack, job.settings.state))
    graph.needs = model_needs(list(stacks.values()), grid)
    signals = graph.add(driving_signals, states, headers)
    shots = []
    for place, stack in enumerate(stacks.values()):
        known = graph.add(_by_slice, signals, place, states[place])
        tasks = [
            graph.add(_shots, pixels, number, headers[place], known, counts=True)
            for number, pixels in graph.each_slice(stack, after=known)
        ]
        shots.append(graph.add(list, tasks))
    model = graph.add(fit_model, shots, signals, headers, grid, counts=True)
    graph.add(
        outcome_of, job.record, dict(zip(stacks, headers, strict=True)), states, model, job.writer
    )


def _by_slice(
    signals: Sequence[np.ndarray], place: int, state: BreathingState
) -> list[SliceSignals]:
    """All that the slices' tasks need, so that the whole state does not travel to each."""
    return list(zip(signals[place], state.checksums, strict=True))


def _shots(pixels: np.ndarray, number: int, stack: Stack, known: list[SliceSignals]) -> Shots:
    return shots_of(pixels, number, stack, *known[number])
