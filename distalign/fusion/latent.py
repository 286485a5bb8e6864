"""The hidden coordinates of patches, in a linear model of what they show.

Patches that come in order of time steady each other, through an autoregression that falls to
nothing if they do not. Coordinates are (patch, component).
"""

from __future__ import annotations

import numpy as np

from distalign.manifold.tridiagonal import chain_moments

_MOST_MEMORY = 0.98  # from one patch to the next; at 1 the chain would have no innovation


def first_guess(change: np.ndarray, seen: np.ndarray, components: int) -> np.ndarray:
    """Coordinates from the covariance of (patch, value) changes, where both patches saw them."""
    overlap = seen @ seen.T
    vectors = np.linalg.eigh(change @ change.T / (overlap + 0.3 * overlap.mean() + 1))[1]
    return vectors[:, ::-1][:, :components] * np.sqrt(len(change))


def second_moments(terms: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The expected outer product of each patch's terms, which are 1 and its coordinates."""
    moments = terms[:, :, None] * terms[:, None]
    moments[:, 1:, 1:] += covariance
    return moments


def whitened(mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coordinates of unit variance, their covariance, and the matrix that loadings must take on.

    Whitening changes no prediction, and speeds a fit many times.
    """
    mean = mean - mean.mean(axis=0)
    root = np.linalg.cholesky(mean.T @ mean / len(mean) + covariance.mean(axis=0))
    back = np.linalg.inv(root)
    return mean @ back.T, back @ covariance @ back.T, root


def autoregression(mean: np.ndarray) -> np.ndarray:
    """How one patch's coordinates predict the next's, less what chance would give."""
    left, strength, right = np.linalg.svd(mean[1:].T @ mean[:-1] / len(mean))
    chance = 2 * np.sqrt(mean.shape[1] / len(mean))
    return left * np.where(strength > chance, np.minimum(strength, _MOST_MEMORY), 0) @ right


def chain_posterior(
    precision: np.ndarray, projected: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and covariance of each patch's coordinates."""
    own = np.eye(len(step))
    innovation = np.linalg.inv(own - step @ step.T)  # its precision
    diagonal = precision.copy()
    diagonal[0] += own
    diagonal[1:] += innovation
    diagonal[:-1] += step.T @ innovation @ step
    upper = np.broadcast_to(-step.T @ innovation, (len(projected) - 1, *own.shape))
    mean, covariance, _ = chain_moments(diagonal, upper, projected[..., None])
    return mean[..., 0], covariance
