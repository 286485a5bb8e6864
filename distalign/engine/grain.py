"""Whether a subject is one task or many.

A task costs a scheduler some milliseconds, so a hundred for each subject would let it feed only
about twenty threads. They are worth that only where whole subjects would leave threads idle.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from distalign.engine.executors import Progressed, in_this_thread
from distalign.engine.faults import failure, may_pass
from distalign.engine.graph import Graph
from distalign.engine.outcome import Outcome
from distalign.errors import DataError

Plan = Graph | Outcome  # an outcome if nothing is left to do

_MANY = 16  # subjects; the tasks of more would take a scheduler longer than one takes a thread
_LEAST_BUSY = 0.8  # of the threads, when each works through whole subjects
_LARGE_BYTES = 2**31  # of input; as one task, it would be long to wait for and much to lose


class TooLarge:
    """What `as_one_task` gives for a subject that it leaves to be divided."""


def whole_subjects_suit(subjects: int, threads: int) -> bool:
    """Whether so many subjects are best done as one task each."""
    threads = max(threads, 1)
    busy = subjects / (threads * math.ceil(subjects / threads))
    return subjects >= _MANY or (subjects > threads and busy >= _LEAST_BUSY)


def as_one_task(plan: Callable[[], Plan], progressed: Progressed) -> Any:
    """Open and plan a subject, and compute the very graph that would otherwise be spread out."""
    try:
        made = plan()
        if isinstance(made, Outcome):
            return made
        return TooLarge() if made.input_bytes > _LARGE_BYTES else in_this_thread(made, progressed)
    except DataError as error:
        if may_pass(error):
            raise
        return failure(error)  # an expected end, which Dask need not log as a fault
