"""Frames that are close in time are close in amplitude."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import sparse

from distalign.breathing.calibration.gains import Gains, wandering
from distalign.breathing.signals import PerSlice, correlation
from distalign.breathing.state_space import ORDER, innovation_filter
from distalign.breathing.timeline import Timeline

_JUMP = np.array([-0.5, 1.5, -1.5, 0.5])  # linear extrapolation to a midpoint from both sides
# Empirical, from development on phantoms and cines.
_LEAST_RUNS, _LEAST_JUMPS, _ITERATIONS = 12, 3, 4
_JUMP_SD, _MOST_SURPRISE, _OUTLIER_INFLATION = 0.03, 2.5, 30
_UNBROKEN = 0.5  # of the correlation of the rates on both sides of a frame within a slice
# The SDs that a baseline may have, in a part that forgets within a few slices and one that lasts.
_WANDER_SDS, _MEMORIES = (0, 0.3, 0.7, 1.5, 3), (2, 40)


def by_smoothness(prior: Gains, signals: PerSlice, used: np.ndarray, timeline: Timeline) -> Gains:
    """For interleaved slices: amplitude is a second-order autoregression through all frames.

    Time alone cannot see an error that repeats with each round of slices at about the rate of
    breathing. There the prior decides.
    """
    runs = timeline.runs(used, ORDER + 1)
    if len(runs) < _LEAST_RUNS:
        return prior
    z, owners = np.concatenate(signals)[runs], timeline.slice_of[runs]
    known = np.linalg.inv(prior.covariance)
    theta = prior.mean
    for _ in range(_ITERATIONS):
        amplitude = theta[owners, 0] * z + theta[owners, 1]
        taps = innovation_filter(np.cov(amplitude.T), 1)[0]
        design = _design(z, owners, taps, len(signals))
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


def by_continuity(prior: Gains, signals: PerSlice, used: np.ndarray, timeline: Timeline) -> Gains:
    """For slices taken one after another: amplitude does not jump from each to the next."""
    runs = timeline.runs(used, len(_JUMP))
    owners = timeline.slice_of[runs]
    changes = np.diff(owners, axis=1) != 0
    within, between = ~changes.any(axis=1), (changes == [False, True, False]).all(axis=1)
    if within.sum() < _LEAST_RUNS or between.sum() < _LEAST_JUMPS:
        return prior
    amplitude = np.concatenate(prior.applied(signals))[runs]
    # The rate needs no offset, so it shows whether the slices did follow each other with no pause.
    before, _, after = np.diff(amplitude).T
    across, inside = (correlation(before[some], after[some]) for some in (between, within))
    if across < _UNBROKEN * inside - 1 / np.sqrt(between.sum()):
        return prior
    z = np.concatenate(signals)[runs[between]]
    design, jumps = _design(z, owners[between], _JUMP, len(signals)).toarray(), amplitude @ _JUMP
    noise, nothing = (jumps[within].var() + _JUMP_SD**2) * np.eye(len(z)), np.zeros(len(z))

    # End-exhale wanders in some people, and then the jumps are greater than the prior expects.
    turn = np.argsort(np.argsort([own[0] for own in timeline.split(timeline.tick)]))
    quick, slow = (wandering(turn, 1, memory) for memory in _MEMORIES)
    priors = (
        prior.with_offsets_varying(one**2 * quick + other**2 * slow)
        for one, other in product(_WANDER_SDS, repeat=2)
    )
    prior = min(priors, key=lambda one: one.surprise(design, nothing, noise))
    expected = np.sqrt(np.diag(design @ prior.covariance @ design.T + noise))
    excess = np.maximum(np.abs(jumps[between]) / expected - _MOST_SURPRISE, 0)
    return prior.observed(design, nothing, noise * (1 + excess * _OUTLIER_INFLATION))


def _design(z: np.ndarray, owners: np.ndarray, taps: np.ndarray, slices: int) -> sparse.csr_array:
    """(run, slice x 2): what each gain and offset adds to a filter over each run's amplitudes."""
    values = np.stack([z * taps, np.ones_like(z) * taps], axis=-1)
    rows = np.repeat(np.arange(len(z)), 2 * len(taps))
    cols = 2 * owners[..., None] + [0, 1]
    return sparse.csr_array((values.ravel(), (rows, cols.ravel())), shape=(len(z), 2 * slices))
