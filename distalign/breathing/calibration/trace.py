"""A belt or a navigator says how deep the breaths were that each slice saw."""

from __future__ import annotations

import numpy as np

from distalign.breathing.calibration.gains import Gains, of_each
from distalign.breathing.signals import PerSlice, correlation
from distalign.breathing.surrogate import without_drift

_LEAST_COVERED, _LEAST_SLICES = 0.9, 3
_LEAST_MISFIT = 0.02  # empirical: the share of a belt's variance that is not the diaphragm's


def by_trace(
    prior: Gains, signals: PerSlice, used: np.ndarray, trace: PerSlice, seconds: PerSlice
) -> Gains:
    """Each slice's gain is the trace's SD during its frames, and its offset the trace's mean.

    That holds but for one scale, a baseline, and a noise whose size is found from the fit. A belt
    drifts, so its baseline has been taken out, and the images' own stands in for it.
    """
    covered = np.flatnonzero(used & [np.isfinite(own).mean() >= _LEAST_COVERED for own in trace])
    if len(covered) < _LEAST_SLICES:
        return prior
    seen = []
    for number in covered:
        known = np.isfinite(trace[number])
        values, z = trace[number][known], signals[number][known]
        misfit = 1 - max(correlation(values, z), 0) ** 2 + _LEAST_MISFIT
        seen.append([z.std(), z.mean(), values.std(), values.mean(), misfit])
    z_sd, z_mean, sd, mean, misfits = np.transpose(seen)
    gain, offset = prior.mean[covered].T
    scale = (gain * z_sd).sum() / (sd.sum() + 1e-30)
    middle = np.array([seconds[number].mean() for number in covered])
    levels = gain * z_mean + offset
    levels += without_drift(middle, scale * mean - levels)
    own = np.eye(len(signals))[covered]
    fit = prior.observed_robustly(of_each(own * z_sd[:, None], np.zeros(1)), scale * sd, misfits)
    return fit.observed_robustly(of_each(own * z_mean[:, None], own), levels, misfits)
