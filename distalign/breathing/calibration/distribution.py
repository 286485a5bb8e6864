"""The amplitudes at which breathing dwells, above all end-exhale, repeat from slice to slice."""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from distalign.breathing.calibration.gains import Gains
from distalign.breathing.signals import PerSlice

# Empirical, from development on phantoms and cines. The grid is in standard deviations.
_QUANTILES = (np.arange(32) + 0.5) / 32
_GAINS, _OFFSETS = np.linspace(-2.5, 2.5, 11), np.linspace(-1, 1, 41)
_AXIS = np.linspace(-6, 8, 561)
_BANDWIDTHS, _DENSITY_FLOOR, _GRID_SD = (0.2, 0.12, 0.08), 0.01, 0.02
_OFFSET_SAMPLES = 6  # the fewest samples that a slice's offset is credited with
_LEAST_PRECISION = 0.01


def by_distribution(
    prior: Gains, signals: PerSlice, weight: np.ndarray, samples: np.ndarray
) -> Gains:
    """The belief if each slice is drawn from a kernel density estimate of all the others.

    Each slice's posterior is found on a grid. What that adds to its own prior is then added to the
    joint one, as in a step of expectation propagation (Minka, 2001).
    """
    mean, covariance = _own_posteriors(prior, signals, weight, samples)
    known = np.linalg.inv(prior.own_covariances)
    values, axes = np.linalg.eigh(np.linalg.inv(covariance) - known)
    added = (axes * np.maximum(values, _LEAST_PRECISION)[:, None]) @ axes.mT
    noise = np.linalg.inv(added)
    seen = mean + (noise @ known @ (mean - prior.mean)[..., None])[..., 0]
    return prior.observed(np.eye(mean.size), seen.ravel(), block_diag(*noise))


def _own_posteriors(
    prior: Gains, signals: PerSlice, weight: np.ndarray, samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    z = np.array([np.quantile(own, _QUANTILES) for own in signals])
    mean = prior.mean.copy()
    gains = mean[:, :1] * np.exp(np.sqrt(prior.own_covariances[:, :1, 0]) / mean[:, :1] * _GAINS)
    cells = _cell((gains[..., None] * z[:, None])[:, :, None] + _OFFSETS[:, None])
    grid = np.stack(np.broadcast_arrays(gains[..., None], _OFFSETS), axis=-1).reshape(len(z), -1, 2)
    rows = np.arange(len(z))[:, None]
    for bandwidth in _BANDWIDTHS:
        counts = np.zeros((len(z), len(_AXIS)))
        np.add.at(counts, (rows, _cell(mean[:, :1] * z + mean[:, 1:])), weight[:, None])
        others = gaussian_filter1d(counts.sum(axis=0) - counts, bandwidth / (_AXIS[1] - _AXIS[0]))
        density = np.log(others / others.max(axis=1, keepdims=True) + _DENSITY_FLOOR)
        likelihood = density[rows[..., None, None], cells].mean(axis=-1) + np.log(gains)[..., None]
        score = samples[:, None, None] * likelihood - _GAINS[:, None] ** 2 / 2
        # A slice that saw few breaths says little of its gain, but still shows where they end.
        sharper = np.maximum(_OFFSET_SAMPLES - samples, 0)[:, None, None] * likelihood
        score += sharper - sharper.max(axis=2, keepdims=True)
        posterior = softmax(score.reshape(len(z), -1, 1), axis=1)
        # With few slices each is measured against the other, and a full step would overshoot.
        best = (posterior * grid).sum(axis=1)
        mean += (best - mean) * (1 - 1 / len(z))
    deviation = grid - best[:, None]
    return mean, deviation.mT @ (posterior * deviation) + _GRID_SD**2 * np.eye(2)


def _cell(amplitude: np.ndarray) -> np.ndarray:
    cell = (amplitude - _AXIS[0]) / (_AXIS[1] - _AXIS[0]) + 0.5
    return np.clip(cell, 0, len(_AXIS) - 1).astype(np.int16)
