"""Subjects whose work is so brief that several of them share a task."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import TypeVar

from distalign.engine.executors import current_executor
from distalign.engine.faults import failure, may_pass
from distalign.engine.graph import Graph
from distalign.engine.outcome import Outcome, Quiet
from distalign.engine.subject_queue import Plans, run_all

T = TypeVar("T")
_MOST_TOGETHER = 8
_ROUNDS = 2  # of tasks for each thread, so that none is left with a long last one


def in_batches(work: Callable[[str, T], Outcome], subjects: Mapping[str, T]) -> dict[str, Outcome]:
    """The outcome of `work` for each subject."""
    with closing(current_executor()) as executor:
        size = min(1 + len(subjects) // (_ROUNDS * max(executor.threads(), 1) + 1), _MOST_TOGETHER)
    names = list(subjects)
    batches = {names[k]: names[k : k + size] for k in range(0, len(names), size)}
    planners = {
        first: partial(Graph.of, _batch, work, {name: subjects[name] for name in own})
        for first, own in batches.items()
    }
    outcomes: dict[str, Outcome] = {}
    for first, ended in run_all(planners, Quiet(), Plans.PORTABLE).items():
        outcomes |= dict.fromkeys(batches[first], ended) if ended.failed else ended.value
    return outcomes


def _batch(work: Callable[[str, T], Outcome], subjects: Mapping[str, T]) -> Outcome:
    outcomes = {}
    for name, subject in subjects.items():
        try:
            outcomes[name] = work(name, subject)
        except Exception as error:
            if may_pass(error):  # the whole batch is then tried again
                raise
            outcomes[name] = failure(error)
    return Outcome("done", "", value=outcomes)
