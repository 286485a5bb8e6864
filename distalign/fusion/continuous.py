"""Continuous motion: each pixel is linear in a few hidden coordinates of its patch.

The model is fitted to the pixels that were seen, by variational Bayes, which allows for how little
a patch or a pixel may have shown. Patches that come in order of time also steady each other,
through an autoregression that falls to nothing if they do not.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from distalign.fusion.latent import (
    autoregression,
    chain_posterior,
    first_guess,
    second_moments,
    whitened,
)
from distalign.fusion.model import Fusion, Pictures
from distalign.fusion.moments import weighted_moments
from distalign.fusion.places import evidence, ward_clusters

_ROUNDS = 20
_SOLVED_AT_ONCE = 8192
_FEWEST_COMPONENTS, _COMPONENTS = 5, 16
_BUDGET, _BUDGET_POWER = 6000, 0.45  # components: the first, over the pixels to this power
_FREE = 1e-3  # the precision of a pixel's mean, which the patches are to decide
_WIDEST = 3  # standard deviations of what was seen at a pixel
_REACH = 0.75  # this quantile of the patches' distances from their poses is the radius of one
_TEMPER = 0.3  # neighbouring pixels err together, so each is worth less than one look


@dataclass(frozen=True)
class _Renderer:
    embedding: np.ndarray  # (patch, component)
    moments: np.ndarray  # (patch, 1 + component, 1 + component), of 1 and the coordinates
    ridge: np.ndarray  # (1 + component,) squared
    reach: float  # patches nearer than this are of one pose

    def __call__(
        self, places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
    ) -> Pictures:
        seen = mask.astype(np.float32)
        _, centre, deviation = weighted_moments(np.ones((1, len(mask))), values, seen)
        fused = np.zeros((len(places), seen.shape[1]), np.float32)
        for start in range(0, seen.shape[1], _SOLVED_AT_ONCE):
            part = slice(start, start + _SOLVED_AT_ONCE)
            looked = np.flatnonzero(mask[:, part].any(axis=1))
            own = seen[looked, part]
            normal = np.tensordot(own.T, self.moments[looked], 1) + self.ridge
            projected = ((values[looked, part] - centre[:, part]) * own).T @ self.moments[looked, 0]
            loadings = np.linalg.solve(normal, projected[..., None])[..., 0]
            fused[:, part] = loadings[:, 0] + places.astype(np.float32) @ loadings[:, 1:].T
        # Nothing is invented: no pixel leaves the span of what was seen there.
        fused = centre + np.clip(fused, -_WIDEST * deviation, _WIDEST * deviation)
        apart = cdist(places, self.embedding)
        near = apart <= np.maximum(self.reach, apart.min(axis=1, keepdims=True))
        coverage, disagreement = evidence(near, values, seen, fused)
        return Pictures(fused, coverage, np.where(coverage > 0, disagreement, deviation))


def continuous_motion(
    shape: tuple[int, ...], change: np.ndarray, seen: np.ndarray
) -> tuple[Fusion, float] | None:
    """The manifold, and the share of the patches' variance that it leaves in a held-out pixel."""
    # A large grid affords fewer components, since each of its pixels needs a solve.
    affordable = int(
        np.clip(_BUDGET / np.prod(shape) ** _BUDGET_POWER, _FEWEST_COMPONENTS, _COMPONENTS)
    )
    components = min(affordable, int(np.median(seen.sum(axis=0)) / 2) if seen.size else 0)
    if components < 1 or not change.any():
        return None
    mean, moments, prior, noise, left = _variational_pca(change, seen, components)

    # Turned and scaled so that distance is change in the picture.
    power, axes = np.linalg.eigh(prior)
    turn = np.eye(1 + components)
    turn[1:, 1:] = (axes * np.sqrt(np.maximum(power, 1e-9)))[:, ::-1]
    embedding = mean @ turn[1:, 1:]
    moments = (turn.T @ moments @ turn).astype(np.float32)
    poses, pose_of = ward_clusters(embedding)
    reach = float(np.quantile(np.linalg.norm(embedding - poses[pose_of], axis=1), _REACH))
    ridge = np.diag([_FREE, *[2 * noise] * components]).astype(np.float32)
    render = _Renderer(embedding, moments, ridge, reach)
    return Fusion(embedding, poses, pose_of, render, "continuous motion"), left


def _variational_pca(
    change: np.ndarray, seen: np.ndarray, components: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """The coordinates and their moments with 1; the loadings' covariance; noise; held-out error."""
    patches, own = len(change), np.eye(components)
    mean = first_guess(change, seen, components)
    covariance = np.broadcast_to(0.1 * own, (patches, components, components))
    prior, noise, step = own / components, 0.3, 0 * own
    for _ in range(_ROUNDS):
        terms = np.c_[np.ones(patches), mean].astype(np.float32)
        moments = second_moments(terms, covariance)
        ridge = np.diag([_FREE] * (1 + components))
        ridge[1:, 1:] = noise * np.linalg.inv(prior + 1e-6 * own)
        inverse = np.linalg.inv(np.tensordot(seen.T, moments, 1) + ridge.astype(np.float32))
        loadings = (inverse @ (change.T @ terms)[..., None])[..., 0]
        second = loadings[:, :, None] * loadings[:, None] + np.float32(noise) * inverse
        prior = second[:, 1:, 1:].mean(axis=0, dtype=float)
        summed, projected = np.tensordot(seen, second, 1).astype(float), change @ loadings
        noise = max(
            float(1 - (2 * (projected * terms).sum() - (summed * moments).sum()) / seen.sum()), 1e-3
        )
        fitted = (terms, loadings, inverse)
        mean, covariance = chain_posterior(
            _TEMPER * summed[:, 1:, 1:] / noise,
            _TEMPER * (projected[:, 1:] - summed[:, 1:, 0]) / noise,
            step,
        )
        mean, covariance, root = whitened(mean, covariance)
        prior = root.T @ prior @ root
        step = autoregression(mean)
    moments = second_moments(np.c_[np.ones(patches), mean], covariance)
    return mean, moments, prior, noise, _held_out_error(change, seen, *fitted)


def _held_out_error(
    change: np.ndarray,
    seen: np.ndarray,
    terms: np.ndarray,
    loadings: np.ndarray,
    inverse: np.ndarray,
) -> float:
    """The share of variance left when each value is predicted without it."""
    outer = terms[:, :, None] * terms[:, None]
    leverage = outer.reshape(len(terms), -1) @ inverse.reshape(len(inverse), -1).T
    missed = seen * (change - terms @ loadings.T) / np.maximum(1 - leverage, 0.1)
    return float((missed**2).sum() / (change**2).sum())
