"""The nearest of many points to each of many queries, in memory that is linear in both."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

_MOST_PAIRS = 2**18  # 2 MB of distances; below about this, building a tree costs more than it saves
BLOCK_VALUES = 2**22  # in one temporary array


def row_blocks(rows: int, width: int, most: int | None = None) -> list[slice]:
    """Runs of rows that may be held at once, if each takes `width` values."""
    step = max(1, (most or BLOCK_VALUES) // width)
    return [slice(start, start + step) for start in range(0, rows, step)]


def nearest_by_blocks(
    distances: Callable[[slice], np.ndarray], queries: int, points: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (query, count) distances and numbers of the nearest points, in order, by brute force.

    It suits many features, where a tree is no help. `distances` gives a run of queries' rows of
    the (query, point) matrix, which is never held whole.
    """
    count = min(count, points)
    least, numbers = np.empty((queries, count)), np.empty((queries, count), int)
    for rows in row_blocks(queries, points):
        block = distances(rows)
        numbers[rows] = np.argpartition(block, count - 1)[:, :count]
        least[rows] = np.take_along_axis(block, numbers[rows], 1)
    order = least.argsort()
    return np.take_along_axis(least, order, 1), np.take_along_axis(numbers, order, 1)


def nearest_points(
    queries: np.ndarray, points: np.ndarray, barred: np.ndarray | None = None
) -> np.ndarray:
    """(query,) number of the point nearest to each query. Of identical points, it is the first.

    Both are finite and (count, component), with few components. `barred` is (query,): the one
    point that each may not have, or -1.
    """
    if barred is None:
        barred = np.full(len(queries), -1)
    if len(queries) * len(points) <= _MOST_PAIRS:
        apart = cdist(queries, points, "sqeuclidean")
        limited = np.flatnonzero(barred >= 0)
        apart[limited, barred[limited]] = np.inf
        return apart.argmin(axis=1)
    # A tree cannot split identical points, and would compare every query with all of them.
    _, first, kind = np.unique(points, axis=0, return_index=True, return_inverse=True)
    chosen = first[KDTree(points[first]).query(queries)[1]]
    if (refused := np.flatnonzero(chosen == barred)).size:
        chosen[refused] = _runners_up(queries[refused], chosen[refused], points, kind.ravel())
    return chosen


def _runners_up(
    queries: np.ndarray, winners: np.ndarray, points: np.ndarray, kind: np.ndarray
) -> np.ndarray:
    """The nearest points but `winners`. Identical points have the same (point,) `kind`."""
    order = np.argsort(kind, kind="stable")
    copies_before = np.arange(len(kind)) - np.searchsorted(kind[order], kind[order])
    kept = order[copies_before < 2]
    two = kept[KDTree(points[kept]).query(queries, 2)[1]]
    return np.where(two[:, 0] == winners, two[:, 1], two[:, 0])
