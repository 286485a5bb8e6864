"""Cross-validated regression on scores, at a cost in line with the number of samples.

Samples that are close in time are alike, so whole stretches are held out (blocked k-fold).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from distalign.alignment.ridge import unexplained
from distalign.manifold.sampling import evenly_spaced, farthest_point_sample

STRETCHES = 24  # with half as many, a state that passes only once leaves too wide a hole to bridge
FEWEST_PAIRS = 8  # with fewer, some shuffle of them always predicts as well
MOST_TESTED = 20_000  # pairs; more would tell nothing more
# Empirical, from development on phantoms, cines and COIL-20.
_PENALTIES = np.array([1e-5, 1e-3, 0.03, 0.3, 3.0])  # of the features' mean sum of squares
_LANDMARKS, _MOST_CANDIDATES = 40, 2000
_SHARPNESSES = (1.0, 8.0)  # of the Gaussian kernels, in inverse mean squared distances
NEGLIGIBLE = 0.01  # an error so low that nothing is gained by searching on
_SHUFFLES = 500
_CLEARLY = 0.9  # the share of a simpler kernel's error that another must get below


def held_out(scores: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Predictions of a (sample,) or (sample, component) target, each without its own stretch."""
    wanted = target.reshape(len(target), -1)
    best, least = wanted, np.inf
    for features in feature_sets(scores):
        found = _ridge(features, wanted)
        errors = ((found - wanted) ** 2).sum(axis=(1, 2))
        if errors.min() < _CLEARLY * least:
            best, least = found[errors.argmin()], errors.min()
        if least < NEGLIGIBLE * len(wanted) * wanted.var(axis=0).sum():
            break
    return best.reshape(target.shape)


def held_out_error(scores: np.ndarray, target: np.ndarray) -> float | None:
    """The error of a (sample,) target as a share of chance's, or None if samples are too few."""
    if len(target) < FEWEST_PAIRS:
        return None
    some = evenly_spaced(len(target), MOST_TESTED)
    return unexplained(target[some], held_out(scores[some], target[some]))


def luckiest_error(scores: np.ndarray, target: np.ndarray) -> float:
    """A permutation test: the least held-out error that any of many shuffled targets gets."""
    shuffled = np.random.default_rng(0).permuted(np.tile(target, (_SHUFFLES, 1)), axis=1).T
    misses = ((_ridge(features, shuffled) - shuffled) ** 2 for features in feature_sets(scores))
    return float(min(own.mean(axis=1).min() for own in misses) / (target.var() or 1))


def feature_sets(scores: np.ndarray) -> Iterator[np.ndarray]:
    """(sample, feature) values for a linear kernel, and then Gaussian ones (Nystrom's method)."""
    scores = scores - scores.mean(axis=0, dtype=float)
    yield scores
    candidates = slice(None, None, 1 + len(scores) // _MOST_CANDIDATES)
    chosen = farthest_point_sample(scores[candidates], _LANDMARKS)
    scores = scores / (np.sqrt(2 * scores.var(axis=0).sum()) or 1)
    landmarks = scores[candidates][chosen]
    apart, between = (cdist(own, landmarks, "sqeuclidean") for own in (scores, landmarks))
    for sharpness in _SHARPNESSES:
        values, vectors = np.linalg.eigh(np.exp(-sharpness * between))
        kept = values > 1e-8 * values[-1]
        yield np.exp(-sharpness * apart) @ (vectors[:, kept] / np.sqrt(values[kept]))


def stretch_starts(count: int) -> np.ndarray:
    """Where each held-out stretch of `count` samples starts."""
    return np.unique(np.arange(STRETCHES) * count // STRETCHES)


def _ridge(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(penalty, sample, component) held-out predictions."""
    centred = features - features.mean(axis=0)
    design = np.c_[centred, np.ones(len(features))]
    starts = stretch_starts(len(design))[1:]
    parts, wanted = np.split(design, starts), np.split(target, starts)
    grams = np.array([own.T @ own for own in parts])
    moments = np.array([own.T @ values for own, values in zip(parts, wanted, strict=True)])
    scale = float((centred**2).sum()) / centred.shape[1] or 1.0
    ridges = scale * _PENALTIES[:, None, None] * np.diag(np.r_[np.ones(centred.shape[1]), 0])
    slopes = np.linalg.solve(
        (grams.sum(axis=0) - grams)[:, None] + ridges, (moments.sum(axis=0) - moments)[:, None]
    )
    found = np.concatenate([own @ slope for own, slope in zip(parts, slopes, strict=True)], axis=1)
    return np.clip(found, target.min(axis=0), target.max(axis=0))
