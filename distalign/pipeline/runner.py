"""Feeds subjects to Dask a few at a time, so that they overlap and one bad one fails alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import count

from distalign.errors import DistalignError
from distalign.pipeline.executors import Executor, current_executor
from distalign.pipeline.graph import Graph
from distalign.pipeline.outcome import Listener, Outcome

# Plans one subject when its turn comes: its graph, or its outcome if nothing is left to do.
Job = Callable[[], Graph | Outcome]

_MOST_AT_ONCE = 128


def run(jobs: Mapping[str, Job], listener: Listener) -> dict[str, Outcome]:
    """Run every subject's job; outcomes come back in the order of the jobs."""
    executor = current_executor()
    listener.started(list(jobs))
    waiting = list(jobs)[::-1]
    running: dict[Future[Outcome], str] = {}
    outcomes: dict[str, Outcome] = {}
    with ThreadPoolExecutor(_MOST_AT_ONCE, "distalign-subject") as drivers:
        try:
            while waiting or running:
                # One subject's slices fill several threads; the others hide its lone solve.
                room = min(2 + executor.threads() // 2, _MOST_AT_ONCE) if waiting else 0
                while waiting and len(running) < room:
                    name = waiting.pop()
                    running[drivers.submit(_drive, name, jobs[name], executor, listener)] = name
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    name = running.pop(future)
                    outcomes[name] = future.result()
                    listener.finished(name, outcomes[name])
        finally:
            executor.close()
    return {name: outcomes[name] for name in jobs}


def _drive(name: str, job: Job, executor: Executor, listener: Listener) -> Outcome:
    try:
        plan = job()
        if isinstance(plan, Outcome):
            return plan
        reached, total = count(1), len(plan.milestones) + 1
        return executor.compute(plan, lambda: listener.progressed(name, next(reached) / total))
    except DistalignError as error:
        return Outcome("error", str(error), value=error)
    except Exception as error:
        return Outcome("error", f"{type(error).__name__}: {error}", value=error)
