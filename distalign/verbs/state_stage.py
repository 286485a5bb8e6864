"""The stage that finds a subject's breathing states, as tasks that any verb can build on.

A task for each slice reads its pixels and hands on small arrays. One task reviews them together,
and reads slices again only if something happened during the scan. The paper's methods then match
all pairs of slices, in batches. One task aligns them, and a last one puts several stacks on one
scale.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from dask.task_spec import TaskRef

from distalign.breathing.all_pairs import describe, match_batch
from distalign.breathing.analysis import analyse
from distalign.breathing.exclusion import left_out_beforehand
from distalign.breathing.limits import check_stackable
from distalign.breathing.navigator import navigated
from distalign.breathing.review import review
from distalign.breathing.settings import StateSettings
from distalign.breathing.shared_scale import on_one_scale
from distalign.breathing.state import breathing_state
from distalign.data.stack import Stack
from distalign.data.subject import in_stack
from distalign.engine.graph import Graph
from distalign.manifold import PAPER_METHODS

_MATCHED_CELLS = 3_000_000  # entries of U in one task: some 0.2 s of work


def add_breathing_states(
    graph: Graph, stacks: Mapping[str, Stack], settings: StateSettings
) -> TaskRef:
    """Add the stage to a graph; give the task whose value lists each stack's `BreathingState`."""
    states = []
    for name, stack in stacks.items():
        with in_stack(name):
            states.append(_add_state(graph, stack, settings))
    return graph.add(on_one_scale, states, tuple(stack.header() for stack in stacks.values()))


def _add_state(graph: Graph, stack: Stack, settings: StateSettings) -> TaskRef:
    check_stackable(stack, settings)
    left_out = left_out_beforehand(stack, settings)
    analyses = [
        graph.add(analyse, pixels, left_out[number], number, stack.affine, settings, counts=True)
        for number, pixels in graph.each_slice(stack, again=True)
    ]
    reviewed = graph.add(review, analyses, left_out, stack, settings)
    links = []
    if settings.method in PAPER_METHODS:
        slices, frames = stack.shape[:2]
        batches = 1 + min((slices * frames) ** 2 // (2 * _MATCHED_CELLS), 4 * slices)
        described = graph.add(describe, reviewed, settings)
        links = [graph.add(match_batch, described, k, batches, settings) for k in range(batches)]
    navigator = stack.navigator and graph.add(navigated, replace(stack, blocks=()), counts=True)
    return graph.add(breathing_state, reviewed, links, stack.header(), settings, navigator)
