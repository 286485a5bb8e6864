"""Putting a belt's or navigator's trace on the scan's clock, and measuring how well they agree.

The offset is found by masked normalised cross-correlation, which is Pearson's r at every offset
over just the frames that the trace covers there. The sums that r needs are convolutions.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import gaussian_filter1d, median_filter

from distalign.breathing.signals import ORDINARY_BREATH, PerSlice, correlation, standardised
from distalign.data.trace import STEP_S, Trace

_SEARCH_S, _REFINED_S = 0.05, 0.005  # the steps of the search, and of its refinement
_SMOOTHING_S = 0.05  # a Gaussian's sigma; it takes under 2% from a breath of 2 s
_DRIFT_S = 15  # the same for the baseline, which so averages about ten breaths
_WANDER_S = 3  # and for the search, which needs nothing slower than a breath
_SPIKE_SAMPLES, _SPIKE_SIZE = 7, 0.5  # a spike leaves the median of so many by so much of a breath
_GAP_S, _GAP_STEPS = 0.5, 2.5  # a gap longer than both is not bridged
_LEAST_FRAMES, _LEAST_OVERLAP = 10, 0.2  # the latter is a share of the greatest overlap
_RESOLUTION = 1e-3  # of the variance: fits that leave less unexplained cannot be told apart
_LEAST_CERTAIN_S = 25  # a few breaths of two people often match
_SAME_PEAK_S = 0.5  # within which another peak is a ripple on the same one
# In the RMS of the scores at other offsets. Empirical, from simulated and recorded breaths.
_ABOVE_CHANCE, _ABOVE_NEXT = 3.0, 1.0


@dataclass(frozen=True)
class Agreement:
    """How a trace fits the amplitudes. With no offset to be found, `covered` is 0."""

    offset_s: float  # the trace's time at the scan's first frame, which is its time 0
    correlation: float  # over the frames covered; never negative
    inverted: bool  # whether the trace, as it was recorded, falls as the amplitude rises
    covered: float  # the share of the frames during which the trace was recorded
    certain: bool  # whether the offset stands out from chance, and from every other breath's
    values: PerSlice  # the cleaned trace at each frame, turned to rise with it; NaN if not covered


def synchronise(trace: Trace, seconds: PerSlice, amplitude: PerSlice) -> Agreement:
    """Find the offset between the clocks. Frames whose time or amplitude is NaN do not count."""
    clean = _cleaned(trace)
    usable = [np.isfinite(t) & np.isfinite(a) for t, a in zip(seconds, amplitude, strict=True)]
    own = [a[kept].astype(float) for a, kept in zip(amplitude, usable, strict=True) if kept.any()]
    if sum(map(len, own)) < _LEAST_FRAMES:
        return _nowhere(seconds)
    times, whole = np.concatenate(seconds)[np.concatenate(usable)], np.concatenate(own)
    # Wrong gains and offsets of slices spoil the first; slices that saw few breaths, the second.
    versions = [
        _breaths(times, one) for one in (whole, np.concatenate(list(map(standardised, own))))
    ]
    known, breaths = np.isfinite(clean.values), clean.values.copy()
    breaths[known] = _breaths(clean.seconds[known], clean.values[known])
    sought = Trace(clean.seconds, breaths)
    offsets, scores = _scores(sought, times, versions)
    chosen = int(scores.max(axis=1).argmax())
    if not scores[chosen].any():
        return _nowhere(seconds)

    def fit(trace: Trace, offset: float, values: np.ndarray) -> float:
        shown = _at(trace, times + offset)
        return correlation(shown[np.isfinite(shown)], values[np.isfinite(shown)])

    near = offsets[scores[chosen].argmax()] + np.arange(-2 * _SEARCH_S, 2 * _SEARCH_S, _REFINED_S)
    offset = float(max(near, key=lambda one: abs(fit(sought, one, versions[chosen]))))
    sign = -1 if fit(sought, offset, versions[chosen]) < 0 else 1
    covered = np.isfinite(_at(clean, times + offset))
    return Agreement(
        offset_s=offset,
        correlation=max(sign * fit(clean, offset, whole), 0.0),
        inverted=sign < 0,
        covered=float(covered.mean()),
        certain=_stands_out(scores[chosen], times[covered]),
        values=[sign * _at(clean, one + offset) for one in seconds],
    )


def _nowhere(seconds: PerSlice) -> Agreement:
    return Agreement(0.0, 0.0, False, 0.0, False, [np.full(len(one), np.nan) for one in seconds])


def _at(trace: Trace, seconds: np.ndarray) -> np.ndarray:
    # np.interp would copy a whole hour's samples for each slice.
    place = np.nan_to_num((seconds - trace.seconds[0]) / STEP_S, nan=-1)
    left = np.clip(place, 0, len(trace.values) - 2).astype(int)
    values = trace.values[left] + (place - left) * (trace.values[left + 1] - trace.values[left])
    return np.where((place >= 0) & (place <= len(trace.values) - 1), values, np.nan)


def _cleaned(trace: Trace) -> Trace:
    """Every `STEP_S`, smooth and without spikes or drift, in its own unit; NaN in its gaps."""
    trace = trace.thinned()
    seconds, values = trace.seconds, trace.values.astype(float)
    usual = median_filter(values, _SPIKE_SAMPLES, mode="mirror")
    # Where samples are few, a whole breath leaves the median, so its size is judged from them all.
    breath = np.ptp(np.quantile(without_drift(seconds, usual), ORDINARY_BREATH))
    stray = np.abs(values - usual)
    spike = stray > max(_SPIKE_SIZE * breath, 3 * np.quantile(stray, 0.9))
    seconds, values = seconds[~spike], without_drift(seconds[~spike], values[~spike])

    grid = np.arange(seconds[0], seconds[-1] + 2 * STEP_S, STEP_S)
    smooth = gaussian_filter1d(np.interp(grid, seconds, values), _SMOOTHING_S / STEP_S)
    steps = np.diff(seconds, append=seconds[-1])
    gaps = steps > max(_GAP_S, _GAP_STEPS * np.median(steps))
    smooth[gaps[np.searchsorted(seconds, grid, "right") - 1]] = np.nan
    return Trace(grid, smooth)


def _breaths(seconds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What the search compares. One deep breath or one shift in each would match by chance."""
    values = without_drift(seconds, values, _WANDER_S)
    return standardised(np.clip(values, *np.quantile(values, ORDINARY_BREATH)))


def without_drift(seconds: np.ndarray, values: np.ndarray, sigma_s: float = _DRIFT_S) -> np.ndarray:
    """Less a straight line, and then less the Gaussian mean around each of the uneven samples."""
    time, values = standardised(seconds), values - values.mean()
    values = values - time * np.mean(time * values)
    since = seconds - seconds.min()
    second = since.astype(int)
    total, count = (
        gaussian_filter1d(np.bincount(second, weights), sigma_s, mode="constant")
        for weights in (values, np.ones(len(values)))
    )
    return values - np.interp(since, np.arange(len(count)) + 0.5, total / (count + 1e-12))


def _scores(
    clean: Trace, times: np.ndarray, versions: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Every offset, and for each version of the amplitudes its score there; 0 if few are covered.

    The score is the root of the log-likelihood ratio of a linear fit, -n log(1 - r²), so that a
    short overlap counts for less than a long one with the same r.
    """
    values = clean.values[:: round(_SEARCH_S / STEP_S)]
    known = np.isfinite(values)
    values = np.where(known, values, 0)
    back = np.rint((times.max() - times) / _SEARCH_S).astype(int)  # reversed, to correlate
    length = len(values) + back.max()
    size = next_fast_len(length, real=True)
    mask, trace, trace_squared = (rfft(one, size) for one in (known * 1.0, values, values**2))

    def summed(weights: np.ndarray, *spectra: np.ndarray) -> list[np.ndarray]:
        frames = rfft(np.bincount(back, weights), size)
        return [irfft(frames * one, size)[:length] for one in spectra]

    n, x, xx = summed(np.ones(len(times)), mask, trace, trace_squared)
    n = np.rint(n)
    enough, n = n >= max(_LEAST_FRAMES, _LEAST_OVERLAP * n.max()), np.maximum(n, 1)
    scores = []
    for version in versions:
        (y, xy), (yy,) = summed(version, mask, trace), summed(version**2, mask)
        spread = np.maximum((xx - x**2 / n) * (yy - y**2 / n), 1e-6 * n**2)
        explained = np.minimum((xy - x * y / n) ** 2 / spread, 1 - _RESOLUTION)
        scores.append(np.where(enough, np.sqrt(-n * np.log1p(-explained)), 0))
    return clean.seconds[0] - times.max() + _SEARCH_S * np.arange(length), np.array(scores)


def _stands_out(scores: np.ndarray, covered: np.ndarray) -> bool:
    """Whether the best score, from frames at these times, is far above those at other offsets."""
    seconds = len(np.unique(np.floor(covered)))
    apart = np.abs(np.arange(len(scores)) - scores.argmax()) * _SEARCH_S > _SAME_PEAK_S
    peaks = np.r_[False, (scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:]), False]
    if seconds < _LEAST_CERTAIN_S or not (peaks & apart).any():
        return False
    # A trace that is unlike any breath scores low everywhere. It must still beat what an unrelated
    # breath would score, in which the frames of one second are one piece of evidence.
    chance = np.sqrt(max(np.mean(scores[apart & (scores > 0)] ** 2), len(covered) / seconds))
    best, rival = scores.max(), scores[peaks & apart].max()
    return bool(best > _ABOVE_CHANCE * chance and best - rival > _ABOVE_NEXT * chance)
