"""Where graphs run: on this process's threads, or on a Dask cluster."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Protocol

import dask.system
import dask.threaded

from distalign.pipeline.graph import Graph, Key

if TYPE_CHECKING:
    from distributed import Client, Future


class Executor(Protocol):
    """Computes several subjects' graphs at once, each called from a thread of its own."""

    def threads(self) -> int:
        """How many tasks can run at this moment."""

    def compute(self, graph: Graph, reached: Callable[[], None]) -> Any:
        """The last task's value. Calls `reached` at each milestone."""

    def close(self) -> None:
        """Abandon whatever is still running."""


class Threads:
    """Dask's threaded scheduler, with one pool for all subjects."""

    def __init__(self) -> None:
        self._count = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
        self._pool = ThreadPoolExecutor(self._count, "distalign")

    def threads(self) -> int:
        return self._count

    def compute(self, graph: Graph, reached: Callable[[], None]) -> Any:
        def after_task(key: Key, *_: Any) -> None:
            if key in graph.milestones:
                reached()

        callbacks = [(None, None, None, after_task, None)]
        return dask.threaded.get(graph.tasks, graph.last, pool=self._pool, callbacks=callbacks)

    def close(self) -> None:
        self._pool.shutdown()  # each graph stops when it next tries to submit a task


class Cluster:
    """A Dask cluster, through its client."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._closed = False
        self._running: dict[Key, list[Future]] = {}

    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def compute(self, graph: Graph, reached: Callable[[], None]) -> Any:
        with self._lock:
            if self._closed:
                raise CancelledError
            futures = self._client.get(graph.tasks, [*graph.milestones, graph.last], sync=False)
            self._running[graph.last] = futures

        def after_task(future: Future) -> None:
            if future.status == "finished":
                reached()

        for future in futures[:-1]:
            future.add_done_callback(after_task)
        try:
            return futures[-1].result()
        finally:
            with self._lock:
                del self._running[graph.last]
            for future in futures:
                future.release()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            futures = [future for own in self._running.values() for future in own]
        if futures:
            self._client.cancel(futures)


def current_executor() -> Executor:
    """The current Dask client if there is one, else threads."""
    if distributed := sys.modules.get("distributed"):  # no client can exist before its import
        try:
            return Cluster(distributed.Client.current())
        except ValueError:
            pass
    return Threads()
