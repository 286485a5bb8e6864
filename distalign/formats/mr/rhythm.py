"""Checking times against the scan's own rhythm, in which the slices of each volume come in turn.

A real scan may pause anywhere, and change its pace. But its slices keep their order, and one volume
ends before the next begins. Times that say otherwise are wrong, as they are in the first volume of
some GE and Siemens series.
"""

from __future__ import annotations

import numpy as np

TICK_TOLERANCE = 1.5  # ticks of a clock, within which two readings may be of one time
_LEAST_TOLERANCE_S = 0.02
_LEAST_FRAMES = 3


def in_rhythm(seconds: np.ndarray, resolution_s: float = 0) -> tuple[np.ndarray | None, int]:
    """(slice, frame) times with any wrong volumes repaired, and the number of those.

    The times are None if they cannot be. Those with no steady rhythm, as in gating, are kept.
    """
    slices, frames = seconds.shape
    if slices < 2 or frames < _LEAST_FRAMES:
        return seconds, 0
    tolerance = max(_LEAST_TOLERANCE_S, TICK_TOLERANCE * resolution_s)
    pattern = np.median(seconds - seconds[0], axis=1, keepdims=True)
    starts = np.median(seconds - pattern, axis=0)
    steady = np.ptp(seconds - pattern, axis=0) <= tolerance
    usual = np.flatnonzero(steady)
    if 2 * len(usual) <= frames:
        return seconds, 0
    period = float(np.median(np.diff(starts[usual]) / np.diff(usual)))
    if np.ptp(pattern) >= period:  # its slices do not take turns, so it has no volumes
        return seconds, 0

    turns = np.argsort(pattern[:, 0], kind="stable")
    later = np.diff(pattern[turns], axis=0) > tolerance
    sound = ~(later & (np.diff(seconds[turns], axis=0) <= 0)).any(axis=0)
    apart = np.abs((delays := starts - period * np.arange(frames)) - np.median(delays))
    for first in np.flatnonzero(_overlaps(seconds, tolerance)):
        pair = [first, first + 1]
        if sound[pair].all():
            sound[max(pair, key=lambda k: (not steady[k], apart[k]))] = False
    if sound.all():
        return seconds, 0
    right = np.flatnonzero(sound & steady)
    if 2 * len(right) <= frames:
        return None, frames
    nearest = right[np.abs(np.arange(frames)[:, None] - right).argmin(axis=1)]
    repaired = np.where(sound, seconds, pattern + delays[nearest] + period * np.arange(frames))
    if _overlaps(repaired, tolerance).any():
        return None, frames
    return repaired, int((~sound).sum())


def _overlaps(seconds: np.ndarray, tolerance: float) -> np.ndarray:
    """Whether each volume ends after the next has begun."""
    return seconds.max(axis=0)[:-1] > seconds.min(axis=0)[1:] + tolerance
