"""Many small calls, on the current cluster if there is one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from distalign.engine.executors import Cluster, current_executor
from distalign.engine.graph import Graph


def parallel_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """As `map`, in rounds, so that only a few items and results exist at once."""
    executor, waiting = current_executor(), iter(items)
    try:
        if not isinstance(executor, Cluster):  # parsing headers holds the GIL
            yield from map(function, waiting)
        while round_ := list(islice(waiting, 4 * max(executor.threads(), 1))):
            graph = Graph()
            graph.add(list, [graph.add(partial(function, item)) for item in round_])
            yield from executor.compute(graph, lambda _: None)
    finally:
        executor.close()
