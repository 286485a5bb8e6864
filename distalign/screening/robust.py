"""Spreads that a few outliers do not change."""

from __future__ import annotations

import numpy as np

from distalign.manifold.sampling import evenly_spaced

_MAD_TO_SD = 1.48
_MOST_PAIRS, _MOST_LAG, _LAGS = 48, 8, 8  # the lag is an eighth of the frames, up to 8
_QUANTILE = 0.75  # of the pairs: below the eighth that straddle a step, and any artefacts
_FROM_MEDIAN = 2.9  # that quantile of a squared normal, over its median


def centre_and_sd(values: np.ndarray) -> tuple[float, float]:
    """The median, and the standard deviation that the median absolute deviation implies."""
    centre = float(np.median(values))
    return centre, _MAD_TO_SD * float(np.median(np.abs(values - centre)))


def quick_variance(values: np.ndarray, ramps: bool = False) -> np.ndarray:
    """About the variance along the first axis, less steps, a few outliers and perhaps `ramps`."""
    lag = int(np.clip(len(values) // _LAGS, 1, _MOST_LAG))
    first = evenly_spaced(len(values) - lag, _MOST_PAIRS)
    steps = values[first + lag] - values[first]
    if ramps:  # one that is quicker than the series takes up more of the pairs than a step does
        return np.median(np.square(steps - np.median(steps, axis=0)), axis=0) * _FROM_MEDIAN / 2
    return np.sort(np.square(steps), axis=0)[int(_QUANTILE * len(first))] / 2
