"""A few samples that stand for many."""

from __future__ import annotations

import numpy as np


def evenly_spaced(count: int, most: int, *, midpoints: bool = False) -> np.ndarray:
    """Up to `most` of `count` indices, at equal steps from the first to the last.

    With `midpoints` they are the middles of equal shares, which leaves the extremes out.
    """
    taken = min(count, most)
    if midpoints:
        return ((np.arange(taken) + 0.5) * count / taken).astype(int)
    return np.linspace(0, count - 1, taken).round().astype(int)


def farthest_point_sample(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct points: the most central, then always the farthest from those."""
    chosen = [int(((points - np.median(points, axis=0)) ** 2).sum(axis=1).argmin())]
    distance = np.full(len(points), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        if distance.max() <= 1e-12 * (points**2).sum():
            break
        chosen.append(int(distance.argmax()))
    return np.array(chosen)
