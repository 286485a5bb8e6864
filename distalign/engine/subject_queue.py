"""Feeds subjects to Dask some at a time, so that they overlap and one bad one fails alone."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

from distalign.engine.executors import Executor, current_executor
from distalign.engine.faults import failure, killed_a_worker, may_pass
from distalign.engine.grain import Plan, TooLarge, as_one_task, whole_subjects_suit
from distalign.engine.graph import Graph
from distalign.engine.outcome import Listener, Outcome
from distalign.errors import RunError

Finished = Callable[[str, Outcome], None]

_MOST_AT_ONCE = 2048  # each has a thread of the client, which only waits
_PAUSES_S = (1, 5, 20)  # before each further try, after a fault that may pass


class Plans(Enum):
    """What is known beforehand of a run's plans."""

    NARROW = auto()  # each keeps one thread busy, and must be made in the client
    WIDE = auto()  # each keeps several busy, and must be made in the client
    PORTABLE = auto()  # each can be pickled, and made by a worker


@dataclass(frozen=True)
class Attempt:
    """One try at a subject."""

    plan: Callable[[], Plan]  # opens it too
    then: Callable[[Outcome], Outcome] | None = None  # what the client does once it is done


def run_each(
    attempts: Mapping[str, Callable[[], Attempt]],
    listener: Listener,
    finished: Finished,
    plans: Plans,
) -> None:
    """Attempt each subject when there is room for it. Outcomes go to `finished`, in this thread."""
    if not attempts:
        return
    executor, stopping = current_executor(), Event()
    whole = plans == Plans.PORTABLE and whole_subjects_suit(len(attempts), executor.threads())
    waiting, suspects, suspected = deque(attempts), deque[str](), set[str]()
    running, ended = dict[Future[Outcome], str](), SimpleQueue[Future[Outcome]]()
    tries, idle = Counter[str](), False

    def attempted(name: str, pause: float) -> Outcome:
        if stopping.wait(pause):
            raise RunError("the run was stopped")
        return _carry_out(attempts[name](), executor, whole, partial(listener.progressed, name))

    def start(name: str, pause: float = 0) -> None:
        running[future := pool.submit(attempted, name, pause)] = name
        future.add_done_callback(ended.put)

    def settle(future: Future[Outcome]) -> None:
        name, error = running.pop(future), future.exception()
        if error is None:
            finished(name, future.result())
        elif isinstance(error, RunError) or not isinstance(error, Exception):
            raise error
        elif may_pass(error) and tries[name] < len(_PAUSES_S):
            start(name, _PAUSES_S[tries[name]])
            tries[name] += 1
        elif killed_a_worker(error) and name not in suspected:
            # Dask blames every task that was on a worker when it died.
            suspects.append(name)
            suspected.add(name)
        else:
            finished(name, failure(error))

    with ThreadPoolExecutor(_MOST_AT_ONCE, "distalign-subject") as pool, closing(executor):
        try:
            while waiting or suspects or running:
                threads = executor.threads()
                if not threads and not idle:
                    listener.noted("waiting for workers")
                idle = not threads
                while waiting and len(running) < _room(executor, whole or plans == Plans.NARROW):
                    start(waiting.popleft())
                if suspects and not running:
                    start(suspects.popleft())
                with suppress(Empty):
                    settle(ended.get(timeout=1))
        finally:
            stopping.set()


def _room(executor: Executor, narrow: bool) -> int:
    """How many subjects may be under way."""
    if narrow:
        return min(executor.threads() + executor.backlog(), _MOST_AT_ONCE)
    # One subject's slices fill several threads; the others hide its lone solve.
    return min(2 + executor.threads() // 2, _MOST_AT_ONCE)


def _carry_out(
    attempt: Attempt, executor: Executor, whole: bool, progressed: Callable[[float], None]
) -> Outcome:
    value: Any = TooLarge()
    if whole:
        value = executor.call(partial(as_one_task, attempt.plan), progressed)
    if isinstance(value, TooLarge):
        plan = attempt.plan()
        value = (
            plan if isinstance(plan, Outcome) else plan.finished(executor.compute(plan, progressed))
        )
    return attempt.then(value) if attempt.then and value.status != "error" else value


def run_all(
    planners: Mapping[str, Callable[[], Plan]], listener: Listener, plans: Plans = Plans.NARROW
) -> dict[str, Outcome]:
    """The same, as a whole run for the listener. Outcomes come back in the order of the plans."""
    outcomes: dict[str, Outcome] = {}

    def finished(name: str, outcome: Outcome) -> None:
        outcomes[name] = outcome
        listener.finished(name, outcome)

    listener.started(dict.fromkeys(planners))
    attempts = {name: partial(Attempt, plan) for name, plan in planners.items()}
    run_each(attempts, listener, finished, plans)
    return {name: outcomes[name] for name in planners}


def computed(graph: Graph) -> Any:
    """The value of a graph that belongs to no one subject."""
    with closing(current_executor()) as executor:
        return executor.compute(graph, lambda _: None)
