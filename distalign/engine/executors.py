"""Where graphs run: on this process's threads, or on a Dask cluster."""

from __future__ import annotations

import math
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

import cloudpickle
import dask.local
import dask.system

from distalign import __version__
from distalign.engine.graph import Graph, Key
from distalign.engine.ranked_pool import RankedPool
from distalign.engine.sealed import call_sealed
from distalign.errors import RunError, UsageError

if TYPE_CHECKING:
    from distributed import Client, Future

Progressed = Callable[[float], None]  # hears the share that is done

_PACKAGES = ("distalign", "numpy", "scipy", "opencv-python-headless", "xarray", "zarr")


class Executor(Protocol):
    """Computes several subjects at once, each called from a thread of its own."""

    def threads(self) -> int:
        """How many tasks can run at this moment."""

    def backlog(self) -> int:
        """How many more should be waiting for them."""

    def compute(self, graph: Graph, progressed: Progressed) -> Any:
        """The last task's value."""

    def call(self, function: Callable[[Progressed], Any], progressed: Progressed) -> Any:
        """The value of one task, which reports its own progress."""

    def close(self) -> None:
        """Abandon whatever is still running."""


def local_threads() -> int:
    """How many threads a run without a cluster has."""
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def in_this_thread(graph: Graph, progressed: Progressed) -> Any:
    """The last task's value, with no help from other threads."""
    return dask.local.get_sync(graph.tasks, graph.last, callbacks=_counting(graph, progressed))


def _milestones(graph: Graph, progressed: Progressed) -> Callable[[], None]:
    """What to call at each of them."""
    reached, total = count(1), len(graph.milestones) + 1
    return lambda: progressed(next(reached) / total)


def _counting(graph: Graph, progressed: Progressed) -> list[tuple[Any, ...]]:
    """The same as callbacks of Dask's local schedulers."""
    reached = _milestones(graph, progressed)

    def after_task(key: Key, *_: Any) -> None:
        if key in graph.milestones:
            reached()

    return [(None, None, None, after_task, None)]


class Threads:
    """Dask's local scheduler, with one pool for all subjects."""

    def __init__(self) -> None:
        self._count = local_threads()
        self._pool = RankedPool(self._count)
        self._closed = False

    def threads(self) -> int:
        return self._count

    def backlog(self) -> int:
        return self._count

    def compute(self, graph: Graph, progressed: Progressed) -> Any:
        callbacks = _counting(graph, progressed)
        ahead = 2 * self._count  # so that a thread which comes free finds one of its tasks waiting
        submit = self._pool.submitter()
        return dask.local.get_async(submit, ahead, graph.tasks, graph.last, callbacks=callbacks)

    def call(self, function: Callable[[Progressed], Any], progressed: Progressed) -> Any:
        def unless_closed(share: float) -> None:
            if self._closed:
                raise CancelledError
            progressed(share)

        return self._pool.submitter()(function, unless_closed).result()

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown()  # each graph stops when it next tries to submit a task


class Cluster:
    """A Dask cluster, through its client."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._closed = False
        self._threads, self._counted = 0, -math.inf
        self._running: set[Future] = set()  # the last task of each graph
        self._topic, self._numbers = f"distalign-{uuid.uuid4().hex}", count()
        self._listening: dict[int, Progressed] = {}
        _check_versions(client, frozenset(client.nthreads()))
        client.subscribe_topic(self._topic, self._hear)

    def threads(self) -> int:
        if time.monotonic() - self._counted > 1:  # workers come and go
            with self._connected():
                self._threads = sum(self._client.nthreads().values())
            self._counted = time.monotonic()
        return self._threads

    def backlog(self) -> int:
        # An adaptive cluster grows only while the work in sight exceeds 5 s for each thread.
        return 2 * self._threads + 16

    def compute(self, graph: Graph, progressed: Progressed) -> Any:
        keys, reached = [*graph.milestones, graph.last], _milestones(graph, progressed)

        def after_task(future: Future) -> None:
            if future.status == "finished":
                reached()

        def submit() -> list[Future]:
            futures = self._client.get(graph.tasks, keys, sync=False)
            for future in futures[:-1]:
                future.add_done_callback(after_task)
            return list(futures)

        return self._last_value(submit)

    def call(self, function: Callable[[Progressed], Any], progressed: Progressed) -> Any:
        number = next(self._numbers)
        given = __version__, cloudpickle.dumps(function), self._topic, number
        key = f"subject-{uuid.uuid4().hex}"
        self._listening[number] = progressed
        try:
            return self._last_value(lambda: [self._client.submit(call_sealed, *given, key=key)])
        finally:
            del self._listening[number]

    def close(self) -> None:
        with self._lock:
            self._closed, futures = True, list(self._running)
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)
            # Only the last of each: the rest are then released, and cancelling a task together
            # with its dependents trips an assertion in the scheduler.
            if futures:
                self._client.cancel(futures)

    def _hear(self, event: tuple[float, tuple[int, float]]) -> None:
        number, share = event[1]
        if progressed := self._listening.get(number):
            progressed(share)

    def _last_value(self, submit: Callable[[], list[Future]]) -> Any:
        with self._lock, self._connected():
            if self._closed:
                raise CancelledError
            futures = submit()
            self._running.add(futures[-1])
        try:
            with self._connected():
                return futures[-1].result()
        finally:
            with self._lock:
                self._running.remove(futures[-1])
            for future in futures:
                future.release()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Tell the loss of the scheduler, which ends the run, from a subject's own error."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) or self._client.status == "running":
                raise
            raise RunError(
                "the scheduler has gone; run the same command again to resume"
            ) from error


@lru_cache(maxsize=1)  # a run has several stages, and the same workers need not be asked in each
def _check_versions(client: Client, workers: frozenset[str]) -> None:
    """Tasks are pickled, and a result must not depend on which worker computed it."""
    found: Any = client.get_versions(packages=_PACKAGES)
    ours = found["client"]["packages"]
    others = {"the scheduler": found["scheduler"]} | {
        f"worker {k}": v for k, v in found["workers"].items()
    }
    for who, theirs in others.items():
        for package in ("python", "dask", *_PACKAGES):
            here, there = ours.get(package), theirs["packages"].get(package)
            parts = None if package == "distalign" else 2
            if str(here).split(".")[:parts] != str(there).split(".")[:parts]:
                raise UsageError(
                    f"{who} has {package} {there or 'missing'} and this machine has {here}; "
                    "install the same versions on both"
                )


def current_executor() -> Executor:
    """The current Dask client if there is one, else threads."""
    if distributed := sys.modules.get("distributed"):  # no client can exist before its import
        try:
            client = distributed.Client.current()
        except ValueError:
            return Threads()
        return Cluster(client)
    return Threads()
