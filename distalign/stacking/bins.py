"""Sorting frames into breathing bins. As in 4D CT, bin 0 is end-inhale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distalign.breathing.state import BreathingState
from distalign.data.stack import Stack
from distalign.errors import DataError

# Empirical, from development on phantoms. Amplitudes are in ordinary breaths.
_QUANTILES = (0.03, 0.15, 0.8, 0.95)  # the outer two bound a breath, if near the inner two
_EXHALE_REACH, _INHALE_REACH = 0.3, 0.5  # how near, as shares of the inner two's distance
_FRAME_MARGIN, _PEAK_MARGIN = 0.15, 0.35  # how far beyond a breath a frame or a peak is outlying
_LEAST_CYCLE_BINS, _LEAST_DIRECTED_SHARE = 4, 0.8  # for bins to tell inhaling from exhaling
_FINE_S, _MOST_STEPS = 0.05, 40  # of the interpolation between frames
_PROMINENCE, _LEAST_PEAKS, _PERIOD_RATIO = 0.3, 4, 1.6


@dataclass(frozen=True)
class Bins:
    """Which frames belong where."""

    of_frame: np.ndarray  # (frame,) or (slice, frame); -1 for outlying ones
    direction: np.ndarray  # (bin,): 1 inhaling, -1 exhaling, 0 either
    amplitude: np.ndarray  # (bin,), what each stands for, even if no frame fell in it


def sorted_frames(
    states: Sequence[BreathingState], stacks: Sequence[Stack], count: int, bin_by: str
) -> list[Bins]:
    """Bins of each stack's (slice, frame) frames, which mean the same in all stacks."""
    known = [state.valid & state.known[:, None] for state in states]
    amplitudes = [state.amplitude[own] for state, own in zip(states, known, strict=True)]
    if bin_by == "amplitude":
        directions = [state.direction[own] for state, own in zip(states, known, strict=True)]
        directed = all((own != 0).mean() >= _LEAST_DIRECTED_SHARE for own in directions)
        joint = by_amplitude(
            np.concatenate(amplitudes), directed * np.concatenate(directions), count
        )
        parts = np.split(joint.of_frame, np.cumsum(list(map(len, amplitudes)))[:-1])
        sortings = [replace(joint, of_frame=part) for part in parts]
    else:
        sortings = []
        for state, stack, own, amplitude in zip(states, stacks, known, amplitudes, strict=True):
            if stack.time is None or not state.timed:
                raise DataError(
                    "phase bins need frame times that the images bear out; bin by amplitude"
                )
            sortings.append(by_phase(amplitude, stack.time[own], count))
    return list(map(_on_all_frames, sortings, known))


def _on_all_frames(sorting: Bins, known: np.ndarray) -> Bins:
    of_frame = np.full(known.shape, -1, np.int16)
    of_frame[known] = sorting.of_frame
    return replace(sorting, of_frame=of_frame)


def bin_phases(numbers: Sequence[int], count: int, bin_by: str, directed: bool) -> list[float]:
    """In percent of a breath. Bins that ignore direction only go down, to end-exhale at 50%."""
    step = 100 / count if directed or bin_by != "amplitude" else 50 / max(count - 1, 1)
    return [round(k * step, 1) for k in numbers]


def bin_title(phase: float, bin_by: str) -> str:
    return f"{phase:g}% {bin_by}"


def bin_centres(
    sorting: Bins, state: np.ndarray, amplitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's mean (component,) state and amplitude, over the frames that were sorted.

    A bin with no frames lies between its neighbours in the cycle, which gives it their hysteresis,
    and is then moved to its own amplitude along the line that the states follow.
    """
    count, points = len(sorting.amplitude), np.c_[state, amplitude]
    seen = np.unique(sorting.of_frame[sorting.of_frame >= 0])
    means = np.array([points[sorting.of_frame == number].mean(axis=0) for number in seen])
    period = count if sorting.direction.any() else None
    centres = np.transpose([np.interp(range(count), seen, own, period=period) for own in means.T])
    shortfall = sorting.amplitude - centres[:, -1]
    shortfall[seen] = 0
    change = amplitude - amplitude.mean()
    centres += np.outer(shortfall, change @ (points - points.mean(axis=0)) / (change @ change or 1))
    return centres[:, :-1].astype(state.dtype), centres[:, -1].astype(np.float32)


def _ordinary_breath(amplitude: np.ndarray) -> tuple[float, float]:
    """Its amplitude at end-exhale, and its size, despite a few deep ones."""
    least, low, high, most = np.quantile(amplitude, _QUANTILES)
    exhaled = max(least, low - _EXHALE_REACH * (high - low))
    inhaled = min(most, high + _INHALE_REACH * (high - low))
    return exhaled, inhaled - exhaled + 1e-9


def by_amplitude(amplitude: np.ndarray, direction: np.ndarray, count: int) -> Bins:
    """Equal steps of amplitude: down and up again if direction is known, else only down."""
    exhaled, size = _ordinary_breath(amplitude)
    level, numbers = (amplitude - exhaled) / size, np.arange(count)
    if count < _LEAST_CYCLE_BINS or (direction != 0).mean() < _LEAST_DIRECTED_SHARE:
        chosen = np.clip(np.floor((1 - level) * count), 0, count - 1)
        directions, centres = np.zeros(count, int), 1 - (numbers + 0.5) / count
    else:
        # The two ends are met once in a cycle, so they span both directions at full width.
        steps = count / 2 + 1
        down = np.clip((1 - level) * steps - 0.5, 0, count / 2)
        chosen = np.rint(np.where(direction > 0, count - down, down)) % count
        directions = _directions(count, count / 2)
        chosen[(direction == 0) & (directions[chosen.astype(int)] != 0)] = -1
        centres = 1 - (np.minimum(numbers, count - numbers) + 0.5) / steps
    chosen[_outlying(level, _FRAME_MARGIN)] = -1
    return Bins(chosen.astype(int), directions, exhaled + size * centres)


def by_phase(amplitude: np.ndarray, seconds: np.ndarray, count: int) -> Bins:
    """Equal shares of the time from one end-inhale to the next; odd breaths are left out whole."""
    # These take a fifth of a second to import, which other runs should not pay.
    from scipy.interpolate import CubicSpline
    from scipy.signal import find_peaks

    instants, which = np.unique(seconds, return_inverse=True)
    exhaled, size = _ordinary_breath(amplitude)
    level = np.bincount(which, (amplitude - exhaled) / size) / np.bincount(which)
    # The grid follows the frames, so a long pause in the scan costs nothing.
    steps = int(np.clip(np.median(np.diff(instants)) / _FINE_S, 1, _MOST_STEPS))
    fine = np.interp(np.arange(steps * len(instants)) / steps, np.arange(len(instants)), instants)
    curve = CubicSpline(instants, level)(fine)
    peaks = find_peaks(curve, prominence=_PROMINENCE)[0]
    if len(peaks) < _LEAST_PEAKS:
        raise DataError("too few breaths were found for phase bins; bin by amplitude")
    ends, period = fine[peaks], np.diff(fine[peaks])
    ordinary = np.abs(np.log(period / np.median(period))) < np.log(_PERIOD_RATIO)
    breath = np.searchsorted(ends, seconds) - 1
    inside = (breath >= 0) & (breath < len(period))
    breath = np.where(inside, breath, 0)
    phase = (seconds - ends[breath]) / period[breath]
    odd_peak = _outlying(curve[peaks], _PEAK_MARGIN)
    kept = inside & ordinary[breath] & ~odd_peak[breath + (phase > 0.5)]
    chosen = np.where(kept, np.rint(phase * count) % count, -1).astype(int)
    means = [amplitude[chosen == k].mean() if k in chosen else np.inf for k in range(count)]
    at_phases = ends[:-1, None] + period[:, None] * np.arange(count) / count
    centres = np.median(np.interp(at_phases, fine, curve), axis=0)
    return Bins(chosen, _directions(count, int(np.argmin(means))), exhaled + size * centres)


def _directions(count: int, end_exhale: float) -> np.ndarray:
    return (np.sign(np.arange(count) - end_exhale) * (np.arange(count) > 0)).astype(int)


def _outlying(level: np.ndarray, margin: float) -> np.ndarray:
    return (level < -margin) | (level > 1 + margin)
