"""The slow part of a series, such as a tracer's decay or one turn of a turntable."""

from __future__ import annotations

import numpy as np

_FEW_CYCLES = 4  # in the whole series; the shortest useful scan has twice as many breaths
_SLOW_SHARE = 0.8  # of the variance; empirical, from COIL-20 and drifting phantoms


def detrended(series: np.ndarray) -> np.ndarray:
    """(sample, ...) values less their slowest cosines: a high-pass filter."""
    count = len(series)
    orders = np.arange(min(2 * _FEW_CYCLES + 1, count // 2))
    slow = np.cos(np.pi * (np.arange(count)[:, None] + 0.5) / count * orders)
    slow = (slow / np.linalg.norm(slow, axis=0)).astype(series.dtype)
    return series - np.tensordot(slow, np.tensordot(slow, series, (0, 0)), 1)


def repeats(state: np.ndarray) -> bool:
    """Whether a (sample,) state comes and goes many times, as a breath does."""
    return bool(detrended(state).var() > (1 - _SLOW_SHARE) * state.var())
