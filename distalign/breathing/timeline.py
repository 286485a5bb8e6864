"""A scan's frames on one evenly ticking clock, and whether that clock can be believed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distalign.breathing.signals import PerSlice, linear_fit

_MOST = 0.5  # a majority, of frames or of a frame's reliability
# Empirical, from development on phantoms and cines.
_LONGEST_PAUSE = 12  # ticks; after so long, one frame says nothing of the next
_SAME_INSTANT_S, _SAME_TICK = 1e-3, 0.2  # the second is a share of the interval
_LEAST_INSTANTS, _LEAST_FRAMES = 8, 16
_LEAST_PREDICTED, _DENSE_AUTOCORRELATION = 0.2, 0.8
_SIMULTANEOUS_SHARE, _SIMULTANEOUS_ERROR = 0.1, 0.12  # of the frames; of their variances
_PADDING, _BAND, _BAND_SHARE = 4, 1.3, 0.25  # a band about a frequency; its least share of power
_QUICKEST_BREATH_S = 1.2  # quicker rhythms are the heart's, or come with each round of slices
_FITTED_FREEDOM = 10  # the degrees of freedom charged for the fit, which is twice its terms


@dataclass(frozen=True)
class Timeline:
    """`frame` runs through every slice's frames in turn."""

    tick: np.ndarray  # (frame,)
    slice_of: np.ndarray  # (frame,)
    interval_s: float

    @property
    def length(self) -> int:
        return int(self.tick.max()) + 1

    def split(self, values: np.ndarray) -> PerSlice:
        """(frame, ...) values as a list by slice."""
        return np.split(values, np.flatnonzero(np.diff(self.slice_of)) + 1)

    def at_frames(self, values: np.ndarray) -> PerSlice:
        """(tick, ...) values at each slice's frames."""
        return self.split(values[self.tick])

    def runs(self, used: np.ndarray, length: int) -> np.ndarray:
        """(run, length) frames taken on consecutive ticks, of the (slice,) slices that are used."""
        holder, frames = np.full(self.length, -1), np.flatnonzero(used[self.slice_of])
        holder[self.tick[frames]] = frames
        runs = np.lib.stride_tricks.sliding_window_view(holder, length)
        return runs[(runs >= 0).all(axis=1)]

    def pairs(self, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """Frames, and for each a frame taken `lag` ticks later."""
        holder = np.full(self.length + lag, -1)
        holder[self.tick] = np.arange(len(self.tick))
        later = holder[self.tick + lag]
        earlier = np.flatnonzero((later >= 0) & (later != np.arange(len(later))))
        return earlier, later[earlier]

    def interleaved(self) -> bool:
        """Whether the next frame is mostly of another slice."""
        earlier, later = self.pairs(1)
        return bool(np.mean(self.slice_of[earlier] != self.slice_of[later]) > _MOST)


@dataclass(frozen=True)
class VerifiedTimes:
    """A timeline that the images bear out."""

    timeline: Timeline
    rate: np.ndarray  # (frame,), the change in amplitude for a tick
    dense: bool  # whether one frame's amplitude is close to the next's


def verify_times(
    times: PerSlice | None, amplitudes: PerSlice, reliability: np.ndarray
) -> VerifiedTimes | None:
    """The frames' seconds, if amplitude runs smoothly by them. `reliability` is (slice,)."""
    timeline = None if times is None else timeline_of(times)
    if timeline is None:
        return None
    amplitude, weight = np.concatenate(amplitudes), reliability[timeline.slice_of]
    predicted = predictability(timeline, amplitude, weight)
    if predicted < _LEAST_PREDICTED:
        return None
    signal = _by_tick(timeline, amplitude, weight)
    signal -= np.nanmean(signal)
    autocorrelation = np.nanmean(signal[1:] * signal[:-1]) / (np.nanmean(signal**2) + 1e-30)
    dense = autocorrelation > _DENSE_AUTOCORRELATION * np.sqrt(predicted)
    return VerifiedTimes(timeline, _slope(signal)[timeline.tick], bool(dense))


def breathing_period(times: VerifiedTimes, amplitudes: PerSlice, known: np.ndarray) -> float | None:
    """The seconds of a typical breath, by the periodogram of the (slice,) `known` amplitudes."""
    timeline = times.timeline
    signal = _by_tick(timeline, np.concatenate(amplitudes), known[timeline.slice_of] * 1.0)
    size = _PADDING * len(signal)
    cycles = np.fft.rfftfreq(size, timeline.interval_s)
    # Weighting by frequency keeps drift from being taken for the breath.
    power = np.abs(np.fft.rfft(np.nan_to_num(signal - np.nanmean(signal)), size)) ** 2 * cycles
    power[cycles > 1 / _QUICKEST_BREATH_S] = 0
    total = np.r_[0, np.cumsum(power)]
    low, high = (np.searchsorted(cycles, cycles * factor) for factor in (1 / _BAND, _BAND))
    best = int((total[high] - total[low]).argmax())
    band = slice(low[best], high[best])
    if total[band.stop] - total[band.start] <= _BAND_SHARE * total[-1]:
        return None
    return float(np.average(1 / cycles[band], weights=power[band]))


def timeline_of(times: Sequence[np.ndarray]) -> Timeline | None:
    """The timeline of each slice's (frame,) seconds, unless they are missing or all alike."""
    seconds = np.concatenate(times)
    if not np.isfinite(seconds).all():
        return None
    order = np.argsort(seconds, kind="stable")
    waits = np.diff(seconds[order])
    if (waits > _SAME_INSTANT_S).sum() < _LEAST_INSTANTS:
        return None
    interval = float(np.median(waits[waits > _SAME_INSTANT_S]))
    ticks = np.clip(np.rint(waits / interval), 1, _LONGEST_PAUSE) * (waits > _SAME_TICK * interval)
    tick = np.zeros(len(seconds), int)
    tick[order[1:]] = np.cumsum(ticks)
    return Timeline(tick, np.repeat(np.arange(len(times)), list(map(len, times))), interval)


def _by_tick(timeline: Timeline, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The (tick,) mean of (frame,) values, and NaN where no reliable frame was taken."""
    total, sums = (np.bincount(timeline.tick, own) for own in (weight, weight * values))
    return np.divide(sums, total, out=np.full(len(total), np.nan), where=total > _MOST)


def predictability(timeline: Timeline, amplitude: np.ndarray, weight: np.ndarray) -> float:
    """The R² of (frame,) amplitude from the ticks on both sides; near 0 for scrambled times."""
    signal, used = _by_tick(timeline, amplitude, weight), weight > _MOST
    pairs = np.array(timeline.pairs(0))
    first, second = amplitude[pairs[:, used[pairs].all(axis=0)]]
    if len(first) > _SIMULTANEOUS_SHARE * used.sum() and not _agree(first, second):
        return 0.0  # frames that claim one instant were not taken at one instant
    around = np.pad(signal, 2, constant_values=np.nan)[timeline.tick[:, None] + 2 + [-1, 1, -2, 2]]
    known = used & np.isfinite(around[:, :2]).all(axis=1)
    if known.sum() < _LEAST_FRAMES or amplitude[known].var() < 1e-12:
        return 0.0
    residual = amplitude[known] - linear_fit(np.nan_to_num(around[known]), amplitude[known])
    return max(0.0, float(1 - residual.var(ddof=_FITTED_FREEDOM) / amplitude[known].var()))


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.mean((first - second) ** 2) < _SIMULTANEOUS_ERROR * (first.var() + second.var()))


def _slope(signal: np.ndarray) -> np.ndarray:
    """The change for each tick in a (tick,) signal; one-sided beside a gap, 0 if alone."""
    steps = np.diff(signal, prepend=np.nan, append=np.nan)
    sides = np.stack([steps[:-1], steps[1:]])
    return np.nansum(sides, axis=0) / np.maximum(np.isfinite(sides).sum(axis=0), 1)
