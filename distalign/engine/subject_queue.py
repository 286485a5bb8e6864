"""Feeds subjects to Dask a few at a time, so that they overlap and one bad one fails alone."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from threading import Event
from typing import Any, Generic, TypeVar

from distalign.engine.executors import Executor, current_executor
from distalign.engine.faults import failure, killed_a_worker, may_pass
from distalign.engine.graph import Graph
from distalign.engine.outcome import Listener, Outcome
from distalign.errors import RunError

T = TypeVar("T")
Plan = Graph | Outcome  # an outcome if nothing is left to do
Finished = Callable[[str, Outcome], None]

_MOST_AT_ONCE = 128
_PAUSES_S = (1, 5, 20)  # before each further try, after a fault that may pass


@dataclass
class Turn(Generic[T]):
    """A subject that has been opened, and waits for its plan."""

    name: str
    opened: T
    plan: Plan | Exception | None = None


def turns(
    openers: Mapping[str, Callable[[], T]], listener: Listener, finished: Finished
) -> Generator[Turn[T], None, None]:
    """Open each subject when there is room for it, yield it, and then compute its plan.

    Outcomes go to `finished`, in this thread, as they come. A subject that is tried again is
    opened and yielded again.
    """
    if not openers:
        return
    executor, stopping = current_executor(), Event()
    waiting, suspects, suspected = deque(openers), deque[str](), set[str]()
    running: dict[Future[Any], str] = {}
    tries = Counter[str]()

    def opened(name: str, pause: float = 0) -> Turn[T]:
        if stopping.wait(pause):
            raise RunError("the run was stopped")
        return Turn(name, openers[name]())

    with ThreadPoolExecutor(_MOST_AT_ONCE, "distalign-subject") as pool:
        try:
            idle = False
            while waiting or suspects or running:
                threads = executor.threads()
                if not threads and not idle:
                    listener.noted("waiting for workers")
                idle = not threads
                # One subject's slices fill several threads; the others hide its lone solve.
                while waiting and len(running) < min(2 + threads // 2, _MOST_AT_ONCE):
                    running[pool.submit(opened, waiting[0])] = waiting[0]
                    waiting.popleft()
                if suspects and not running:
                    running[pool.submit(opened, suspects[0])] = suspects[0]
                    suspects.popleft()
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    name, error = running.pop(future), future.exception()
                    if error is None and isinstance(turn := future.result(), Turn):
                        yield turn
                        running[pool.submit(_carry_out, turn, executor, listener)] = name
                    elif error is None:
                        finished(name, future.result())
                    elif isinstance(error, RunError) or not isinstance(error, Exception):
                        raise error
                    elif may_pass(error) and tries[name] < len(_PAUSES_S):
                        running[pool.submit(opened, name, _PAUSES_S[tries[name]])] = name
                        tries[name] += 1
                    elif killed_a_worker(error) and name not in suspected:
                        # Dask blames every task that was on a worker when it died.
                        suspects.append(name)
                        suspected.add(name)
                    else:
                        finished(name, failure(error))
        finally:
            stopping.set()
            executor.close()


def _carry_out(turn: Turn[Any], executor: Executor, listener: Listener) -> Outcome:
    plan = turn.plan
    if isinstance(plan, Exception):
        raise plan
    if isinstance(plan, Outcome):
        return plan
    assert plan
    reached, total = count(1), len(plan.milestones) + 1
    value = executor.compute(plan, lambda: listener.progressed(turn.name, next(reached) / total))
    return plan.then(value) if plan.then else value


def run_each(
    plans: Mapping[str, Callable[[], Plan]], listener: Listener, finished: Finished
) -> None:
    """Compute plans that are made as their subjects are opened."""
    with closing(turns(plans, listener, finished)) as queue:
        for turn in queue:
            turn.plan = turn.opened


def run_all(plans: Mapping[str, Callable[[], Plan]], listener: Listener) -> dict[str, Outcome]:
    """The same, as a whole run for the listener. Outcomes come back in the order of the plans."""
    outcomes: dict[str, Outcome] = {}

    def finished(name: str, outcome: Outcome) -> None:
        outcomes[name] = outcome
        listener.finished(name, outcome)

    listener.started(dict.fromkeys(plans))
    run_each(plans, listener, finished)
    return {name: outcomes[name] for name in plans}


def computed(graph: Graph) -> Any:
    """The value of a graph that belongs to no one subject."""
    with closing(current_executor()) as executor:
        return executor.compute(graph, lambda: None)
