"""Threads that take the earliest subject's tasks first.

Subjects that took turns would all reach their lone solves together, which hold the interpreter's
lock. One after another, each solve runs beside the next subject's slices, and fewer pixels wait.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import count
from queue import PriorityQueue
from typing import Any


class RankedPool:
    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, "distalign")
        self._waiting: PriorityQueue[tuple[int, int, Callable[[], Any], Future[Any]]]
        self._waiting, self._arrivals = PriorityQueue(), count()

    def submitter(self) -> Callable[..., Future[Any]]:
        """A `submit` whose calls go after those of every earlier submitter."""
        return partial(self._submit, next(self._arrivals))

    def shutdown(self) -> None:
        """Finish the calls that are waiting, and refuse any more."""
        self._pool.shutdown()

    def _submit(self, rank: int, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        # First, so that it raises once the pool is shut. Its thread waits for the entry.
        self._pool.submit(self._run_first)
        self._waiting.put((rank, next(self._arrivals), partial(function, *arguments), future))
        return future

    def _run_first(self) -> None:
        *_, call, future = self._waiting.get()
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
