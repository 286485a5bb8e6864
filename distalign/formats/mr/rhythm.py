"""Checking times against the scan's own rhythm, in which every slice comes round at one pace.

A real scan may pause, which delays all that follows. Nothing else takes a frame off that rhythm, so
such times are wrong, as they are in the first volume of some GE and Siemens series.
"""

from __future__ import annotations

import numpy as np

_LEAST_TOLERANCE_S = 0.05
_LEAST_FRAMES, _STEADY = 3, 0.49  # of a slice; the share of their steps that keep the pace


def in_rhythm(seconds: np.ndarray, resolution_s: float = 0) -> tuple[np.ndarray | None, int]:
    """(slice, frame) times with any wrong volumes repaired, and the number of those.

    The times are None if too few are right. Those with no steady rhythm, as in gating, are kept.
    """
    slices, frames = seconds.shape
    if slices < 2 or frames < _LEAST_FRAMES:
        return seconds, 0
    tolerance, steps = max(_LEAST_TOLERANCE_S, 1.5 * resolution_s), np.diff(seconds)
    period = _commonest(steps, tolerance)
    if period <= 0 or np.mean(np.abs(steps - period) <= tolerance / 5 + resolution_s) < _STEADY:
        return seconds, 0
    delays = seconds - period * np.arange(frames)
    pattern = np.median(delays - delays[0], axis=1, keepdims=True)
    if np.ptp(pattern) >= period:  # its slices do not take turns, so it has no volumes
        return seconds, 0
    delays = (delays - pattern)[np.argsort(pattern[:, 0], kind="stable")]
    if _only_pauses(delays, tolerance):
        return seconds, 0

    levels = np.median(delays, axis=0)
    sound = (np.ptp(delays, axis=0) <= tolerance) & _in_step(levels, tolerance)
    if 2 * sound.sum() <= frames or not _only_pauses(delays[:, sound], tolerance):
        return None, frames
    right = np.flatnonzero(sound)
    nearest = right[np.abs(np.arange(frames)[:, None] - right).argmin(axis=1)]
    expected = pattern + levels[nearest] + period * np.arange(frames)
    return np.where(sound, seconds, expected), frames - len(right)


def _commonest(steps: np.ndarray, tolerance: float) -> float:
    ordered = np.sort(steps, axis=None)
    ends = np.searchsorted(ordered, ordered + tolerance / 5, "right")
    first = int((ends - np.arange(len(ordered))).argmax())
    return float(ordered[first : ends[first]].mean())


def _only_pauses(delays: np.ndarray, tolerance: float) -> bool:
    """Whether (turn, frame) delays never fall, from each image to the next."""
    return bool(np.diff(delays.T.ravel()).min() >= -tolerance)


def _in_step(levels: np.ndarray, tolerance: float) -> np.ndarray:
    """Of two volumes whose delay falls, the one that is farther from the others' is not."""
    sound, apart = np.ones(len(levels), bool), np.abs(levels - np.median(levels))
    for first in np.flatnonzero(np.diff(levels) < -tolerance):
        sound[first + int(apart[first + 1] > apart[first])] = False
    return sound
