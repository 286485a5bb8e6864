"""Spreads that a few outliers do not change."""

from __future__ import annotations

import numpy as np

from distalign.manifold.sampling import evenly_spaced

_MAD_TO_SD = 1.48
_MOST_PAIRS, _MOST_LAG = 48, 8
# Frames are compared at a share of the series apart, and a quantile of those pairs is taken. It
# lies below the pairs that straddle two steps, or that hold an artefact.
_LAG_SHARE, _QUANTILE, _RAMPS_LAG_SHARE = 0.08, 0.75, 0.125
_FROM_MEDIAN = 2.9  # that quantile of a squared normal, over its median


def ranked(values: np.ndarray, share: float) -> np.ndarray:
    """The value that this share lies below, along the first axis.

    On small arrays NumPy's quantile takes ten times as long, and holds the interpreter's lock.
    """
    return np.sort(values, axis=0)[int(share * len(values))]


def centre_and_sd(values: np.ndarray) -> tuple[float, float]:
    """The median, and the standard deviation that the median absolute deviation implies."""
    centre = float(ranked(values, 0.5))
    return centre, _MAD_TO_SD * float(ranked(np.abs(values - centre), 0.5))


def quick_variance(values: np.ndarray, ramps: bool = False) -> np.ndarray:
    """About the variance along the first axis, less steps, a few outliers and perhaps `ramps`."""
    lag = int(np.clip(len(values) * (_RAMPS_LAG_SHARE if ramps else _LAG_SHARE), 1, _MOST_LAG))
    first = evenly_spaced(len(values) - lag, _MOST_PAIRS)
    steps = values[first + lag] - values[first]
    if ramps:  # one that is quicker than the series takes up more of the pairs than a step does
        return np.median(np.square(steps - np.median(steps, axis=0)), axis=0) * _FROM_MEDIAN / 2
    return ranked(np.square(steps), _QUANTILE) / 2
