"""The slow part of a series, such as a tracer's decay or one turn of a turntable."""

from __future__ import annotations

import numpy as np

_FEW_CYCLES = 4  # in the whole series; the shortest useful scan has twice as many breaths
# Shares of the variance; empirical, from COIL-20 and drifting phantoms.
_SLOW_SHARE, MOST = 0.8, 0.5
_PREDICTABLE = 0.4  # from the two values before; white noise has none


def detrended(
    series: np.ndarray, seconds: np.ndarray | None = None, cycles: int = _FEW_CYCLES
) -> np.ndarray:
    """(sample, ...) values less their slowest cosines: a high-pass filter.

    A parabola is taken out too, since cosines leave ripples of a steep one.
    """
    count = len(series)
    done = (np.arange(count) + 0.5) / count
    if seconds is not None:
        done = np.interp(seconds, seconds[[0, -1]], done[[0, -1]])
    cosines = np.cos(np.pi * done[:, None] * np.arange(2 * cycles + 1))
    slow = np.linalg.qr(np.c_[cosines, done, done**2][:, : count // 2])[0].astype(series.dtype)
    return series - np.tensordot(slow, np.tensordot(slow, series, (0, 0)), 1)


def repeats(state: np.ndarray) -> bool:
    """Whether a (sample,) state comes and goes many times, as a breath does."""
    return bool(detrended(state).var() > (1 - _SLOW_SHARE) * state.var())


def drifts(state: np.ndarray, cycles: int = _FEW_CYCLES, share: float = MOST) -> bool:
    """Whether this share of a (sample,) state is slower than some cycles in the whole series."""
    return bool(detrended(state, cycles=cycles).var() < (1 - share) * state.var())


def is_rhythm(rest: np.ndarray) -> bool:
    """Whether what `detrended` leaves of a state is neither noise nor the edge of the slow part."""
    before = np.c_[rest[:-2], rest[1:-1]]
    misses = rest[2:] - before @ np.linalg.lstsq(before, rest[2:])[0]
    predictable = bool(misses.var() < (1 - _PREDICTABLE) * rest.var())
    return predictable and not drifts(rest, 2 * _FEW_CYCLES)
