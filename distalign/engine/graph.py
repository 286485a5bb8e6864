"""One subject's work as a Dask graph."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef
from dask.utils import format_bytes

from distalign import __version__
from distalign.data.stack import Block, Stack
from distalign.engine.kept import MOST_KEPT_BYTES, Kept
from distalign.engine.sealed import require_version
from distalign.engine.thread_limits import single_threaded

LIBRARY_BYTES = 200 * 10**6  # as measured by benchmarks/memory.py

Key = tuple[str, str, int]


@dataclass(frozen=True)
class Needs:
    """Estimates in bytes: the memory of the largest task, and the output before compression."""

    memory: int = 0
    disk: int = 0
    kept: int = 0  # of input, which all threads share; less where a worker has little memory

    @classmethod
    def of_all(cls, needs: Collection[Needs]) -> Needs:
        memory, kept = max((n.memory for n in needs), default=0), sum(n.kept for n in needs)
        return cls(memory, sum(n.disk for n in needs), min(kept, MOST_KEPT_BYTES))

    def on(self, threads: int) -> str:
        """The memory of a whole process."""
        total = format_bytes(LIBRARY_BYTES + self.kept + threads * self.memory)
        return f"with its libraries, a process of {threads} thread(s) takes up to {total}"

    def __str__(self) -> str:
        memory, disk = format_bytes(self.memory), format_bytes(self.disk)
        return f"about {memory} of memory for each thread, and up to {disk} of disk"


@dataclass
class Graph:
    """Tasks in the order that they were added. The last one gives the subject's outcome."""

    tasks: dict[Key, Task] = field(default_factory=dict)
    milestones: set[Key] = field(default_factory=set)  # the tasks that progress is counted in
    needs: Needs = Needs()
    input_bytes: int = 0  # that its tasks read
    then: Callable[[Any], Any] | None = None  # what the client makes of the last task's value
    _kept: Kept = field(default_factory=Kept)
    _token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> Graph:
        """A graph of one task."""
        graph = cls()
        graph.add(function, *arguments)
        return graph

    @property
    def last(self) -> Key:
        return next(reversed(self.tasks))

    def finished(self, value: Any) -> Any:
        """Its outcome, from the value of its last task."""
        return self.then(value) if self.then else value

    def add(self, function: Callable[..., Any], *arguments: Any, counts: bool = False) -> TaskRef:
        """Add a call. An argument may be another task, or a list of them."""
        # The first part names the task's group, and a scheduler remembers every group it has seen.
        name = (function.func if isinstance(function, partial) else function).__name__
        key = (name.strip("_"), self._token, len(self.tasks))
        given = [List(*value) if isinstance(value, list) else value for value in arguments]
        self.tasks[key] = Task(key, _as_planned, __version__, function, *given)
        if counts:
            self.milestones.add(key)
        return TaskRef(key)

    def each_slice(
        self, stack: Stack, after: TaskRef | None = None, again: bool = False
    ) -> Iterator[tuple[int, Task]]:
        """Each slice's number, and an argument that stands for its (frame, row, col) pixels.

        A task reads its own slice, so pixels do not move between workers. Slices that can only
        be read together are read once, when `after` is done, and shared. `again` says that a
        later stage wants them too.
        """
        self.input_bytes += math.prod(stack.shape) * stack.dtype.itemsize
        for block in stack.blocks:
            alone, reading = len(block.slices) == 1, (_read, self._kept, block, again)
            pixels = Task(None, *reading) if alone else self.add(*reading, after)
            for place, number in enumerate(block.slices):
                yield number, Task(None, _take, pixels, place)


def _as_planned(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    require_version(version)
    return single_threaded(function, *arguments)


def _read(kept: Kept, block: Block, again: bool, after: object = None) -> np.ndarray:
    return kept.read(block, again)


def _take(pixels: np.ndarray, place: int) -> np.ndarray:
    return pixels[place]
