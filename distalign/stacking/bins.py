"""Sorting frames into breathing bins. As in 4D CT, bin 0 is end-inhale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.errors import DataError

_FINE_S = 0.05


@dataclass(frozen=True)
class Bins:
    """Which frames belong where."""

    of_frame: np.ndarray  # (frame,); -1 for outlying ones
    direction: np.ndarray  # (bin,): 1 inhaling, -1 exhaling, 0 either


def ordinary_range(amplitude: np.ndarray) -> tuple[float, float]:
    """End-exhale and end-inhale of an ordinary breath, which a few deep ones do not move."""
    least, low, high, most = np.quantile(amplitude, [0.03, 0.15, 0.8, 0.95])
    return max(least, low - 0.3 * (high - low)), min(most, high + 0.5 * (high - low))


def by_amplitude(amplitude: np.ndarray, direction: np.ndarray, count: int) -> Bins:
    """Equal steps of depth: down and up again if direction is known, else only down."""
    low, high = ordinary_range(amplitude)
    level = (amplitude - low) / (high - low + 1e-9)
    if count < 4 or (direction != 0).mean() < 0.8:
        chosen = np.clip(np.floor((1 - level) * count), 0, count - 1)
        directions = np.zeros(count, int)
    else:
        # The two ends are met once in a cycle, so they span both directions at full width.
        steps = count / 2 + 1
        down = np.clip((1 - level) * steps - 0.5, 0, count / 2)
        chosen = np.rint(np.where(direction > 0, count - down, down)) % count
        directions = _cycle(count)
        chosen[(direction == 0) & (directions[chosen.astype(int)] != 0)] = -1
    return Bins(np.where(_outlying(level), -1, chosen).astype(int), directions)


def by_phase(amplitude: np.ndarray, seconds: np.ndarray, count: int) -> Bins:
    """Equal shares of the time from one end-inhale to the next; odd breaths are left out whole."""
    # These take a fifth of a second to import, which other runs should not pay.
    from scipy.interpolate import CubicSpline
    from scipy.signal import find_peaks

    low, high = ordinary_range(amplitude)
    instants, which = np.unique(seconds, return_inverse=True)
    level = np.bincount(which, (amplitude - low) / (high - low + 1e-9)) / np.bincount(which)
    # The grid follows the frames, so a long pause in the scan costs nothing.
    steps = int(np.clip(np.median(np.diff(instants)) / _FINE_S, 1, 40))
    fine = np.interp(np.arange(steps * len(instants)) / steps, np.arange(len(instants)), instants)
    curve = CubicSpline(instants, level)(fine)
    peaks = find_peaks(curve, prominence=0.3)[0]
    if len(peaks) < 4:
        raise DataError("too few breaths were found for phase bins; bin by amplitude")
    ends, period = fine[peaks], np.diff(fine[peaks])
    ordinary = np.abs(np.log(period / np.median(period))) < np.log(1.6)
    breath = np.searchsorted(ends, seconds) - 1
    inside = (breath >= 0) & (breath < len(period))
    breath = np.where(inside, breath, 0)
    phase = (seconds - ends[breath]) / period[breath]
    odd_peak = _outlying(curve[peaks], margin=0.35)
    kept = inside & ordinary[breath] & ~odd_peak[breath + (phase > 0.5)]
    chosen = np.where(kept, np.rint(phase * count) % count, -1).astype(int)
    depth = [amplitude[chosen == k].mean() if k in chosen else np.inf for k in range(count)]
    return Bins(chosen, np.sign(np.arange(count) - np.argmin(depth)) * (np.arange(count) > 0))


def _cycle(count: int) -> np.ndarray:
    return (np.sign(np.arange(count) - count / 2) * (np.arange(count) > 0)).astype(int)


def _outlying(level: np.ndarray, margin: float = 0.15) -> np.ndarray:
    return (level < -margin) | (level > 1 + margin)
