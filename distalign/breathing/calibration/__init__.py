"""A gain and an offset for each slice, which put its amplitudes on the subject's scale.

Alignment gives every slice the same mean and variance, but slices saw different breaths. Each
module here is one kind of evidence of how to undo that.
"""

from __future__ import annotations

import numpy as np

from distalign.breathing.calibration.continuity import by_continuity
from distalign.breathing.calibration.distribution import by_distribution
from distalign.breathing.calibration.gains import Gains
from distalign.breathing.calibration.in_time import by_smoothness
from distalign.breathing.calibration.neighbours import by_anatomy, by_motion, compare_neighbours
from distalign.breathing.calibration.trace import by_trace
from distalign.breathing.calibration.unlike_breaths import offset_doubt
from distalign.breathing.signals import PerSlice
from distalign.breathing.slice_set import SliceSet
from distalign.breathing.timeline import VerifiedTimes

_SECONDS_PER_SAMPLE = 2.0  # frames closer than half a breath are not independent samples of it
_LOG_SD_VARIANCE = 0.5  # over n: the variance of the log of the SD of n Gaussian samples
# Empirical, from development on phantoms and cines.
RELIABLE, LEAST_WEIGHT = 0.8, 1e-3  # of a slice's reliability
_LEAST_PAIRS = 4
_MOST_VARIANCE, _OFFSET_VARIANCE = 0.3, 9.0  # of a log gain; of an offset, which is all but free


def calibrate(
    slices: SliceSet, signals: PerSlice, times: VerifiedTimes | None, trace: PerSlice | None = None
) -> Gains:
    """The calibration of each slice's standardised (frame,) amplitudes.

    `trace` is a belt's or navigator's value at each frame, or NaN.
    """
    if len(signals) < 2:
        return Gains(np.array([[1.0, 0.0]]), np.zeros((2, 2)))
    reliability = slices.reliability(signals)
    clear = reliability > RELIABLE
    sequential = times is not None and not times.timeline.interleaved()
    shown = [signals[number] for number in np.flatnonzero(clear)]
    share = _independent_share(shown)
    if times and sequential:
        share = min(share, times.timeline.interval_s / _SECONDS_PER_SAMPLE)
    samples = share * np.array([len(z) for z in signals])

    pairs, used = compare_neighbours(slices, signals), clear[1:] & clear[:-1]
    variances = np.c_[
        np.minimum(_LOG_SD_VARIANCE / samples, _MOST_VARIANCE),
        np.full(len(samples), _OFFSET_VARIANCE),
    ]
    logs = Gains(np.zeros_like(variances), np.diag(variances.ravel()))
    if used.sum() >= _LEAST_PAIRS:
        logs = by_motion(logs, pairs, used)
    fit = by_distribution(_exponentiated(logs), signals, reliability + LEAST_WEIGHT, samples)
    if times and times.dense and not sequential:
        fit = by_smoothness(fit, signals, clear, times.timeline)
    # Slices that saw unlike breaths have errors besides. Only a signal that runs through them all
    # can correct those, and without one they merely add to the uncertainty.
    doubt = offset_doubt(slices, fit.applied(signals), clear, sequential)
    if sequential or trace is not None:
        fit, doubt = fit.with_offsets_varying(doubt), np.zeros_like(doubt)
    if times and sequential:
        fit = by_continuity(fit, signals, clear, times.timeline, float(np.median(samples)))
    if trace is not None and slices.times is not None:
        fit = by_trace(fit, signals, clear, trace, slices.times)
    if (used[1:] & used[:-1]).sum() >= _LEAST_PAIRS:
        fit = by_anatomy(fit, pairs, used)
    return fit.with_offsets_varying(doubt)


def _independent_share(signals: PerSlice) -> float:
    """The share of frames that are independent samples of the breath, by how alike successive are.

    They are alike in a quick series, and when a round of slices keeps step with the breath.
    """
    if not signals:
        return 1.0
    steps = [min(np.mean((z[1:] - z[:-1]) ** 2), np.mean((z[1:] + z[:-1]) ** 2)) for z in signals]
    angle = np.arccos(1 - min(float(np.median(steps)) / 2, 1))
    # Two samples for each cycle of a sinusoid, or as many as a first-order autoregression has.
    return float(max(angle / np.pi, np.tan(angle / 2) ** 2, 1e-3))


def _exponentiated(logs: Gains) -> Gains:
    gains = np.exp(logs.mean[:, 0])
    slope = np.c_[gains, np.ones(len(gains))].ravel()
    return Gains(np.c_[gains, logs.mean[:, 1]], logs.covariance * np.outer(slope, slope))


def shifted(states: PerSlice, old: PerSlice, new: PerSlice, reliability: np.ndarray) -> PerSlice:
    """States taken from their `old` amplitudes to the `new`, along the direction of breathing."""
    z, weight = np.concatenate(old), np.repeat(reliability + LEAST_WEIGHT, list(map(len, old)))
    z = z - np.average(z, weights=weight)
    direction = (weight * z) @ np.concatenate(states) / (weight @ z**2 + 1e-30)
    return [s + np.outer(b - a, direction) for s, a, b in zip(states, old, new, strict=True)]
