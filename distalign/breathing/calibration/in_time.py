"""In interleaved slices, frames that are close in time are close in amplitude."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from distalign.breathing.calibration.gains import Gains
from distalign.breathing.signals import PerSlice
from distalign.breathing.state_space import ORDER, innovation_filter
from distalign.breathing.timeline import Timeline

LEAST_RUNS, _ITERATIONS = 12, 4  # empirical, from development on phantoms and cines


def by_smoothness(prior: Gains, signals: PerSlice, used: np.ndarray, timeline: Timeline) -> Gains:
    """For interleaved slices: amplitude is a second-order autoregression through all frames.

    Time alone cannot see an error that repeats with each round of slices at about the rate of
    breathing. There the prior decides.
    """
    runs = timeline.runs(used, ORDER + 1)
    if len(runs) < LEAST_RUNS:
        return prior
    z, owners = np.concatenate(signals)[runs], timeline.slice_of[runs]
    known = np.linalg.inv(prior.covariance)
    theta = prior.mean
    for _ in range(_ITERATIONS):
        amplitude = theta[owners, 0] * z + theta[owners, 1]
        taps = innovation_filter(np.cov(amplitude.T), 1)[0]
        design = filter_design(z, owners, taps, len(signals))
        precision = known + (design.T @ design).toarray()
        rhs = known @ prior.mean.ravel() + design.sum(axis=0) * amplitude.mean() * taps.sum()
        # The Jacobian: without it, shrinking a slice would look smoother, the more so the noisier
        # the runs that it takes part in.
        squares = np.outer(((amplitude - amplitude.mean()) @ taps) ** 2, taps**2)
        share = np.bincount(owners.ravel(), squares.ravel(), len(signals)) / (taps @ taps)
        precision[::2, ::2] += np.diag(share / theta[:, 0] ** 2)
        rhs[::2] += 2 * share / theta[:, 0]
        covariance = np.linalg.inv(precision)
        theta = (covariance @ rhs).reshape(-1, 2)
    return Gains(theta, covariance)


def filter_design(
    z: np.ndarray, owners: np.ndarray, taps: np.ndarray, slices: int
) -> sparse.csr_array:
    """(run, slice x 2): what each gain and offset adds to a filter over each run's amplitudes."""
    values = np.stack([z * taps, np.ones_like(z) * taps], axis=-1)
    rows = np.repeat(np.arange(len(z)), 2 * len(taps))
    cols = 2 * owners[..., None] + [0, 1]
    return sparse.csr_array((values.ravel(), (rows, cols.ravel())), shape=(len(z), 2 * slices))
