"""Nearest neighbours of many samples, with no (sample, sample) matrix."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from distalign.manifold.graphs import gaussian

_TREE_DIMENSIONS = 10
_MOST_EXACT = 8192  # samples; beyond it, comparing all with all is too slow
_BLOCK = 2**22  # values held at a time


def leading_scores(centred: np.ndarray) -> np.ndarray:
    """(sample, at most 10) principal components, by subspace iteration on 1,024 samples."""
    if centred.shape[1] <= _TREE_DIMENSIONS:
        return centred
    random = np.random.default_rng(0)
    some = centred[random.permutation(len(centred))[:1024]]
    scores = random.standard_normal((len(some), _TREE_DIMENSIONS)).astype(some.dtype)
    for _ in range(3):
        scores = some @ (axes := np.linalg.qr(some.T @ scores)[0])
    return centred @ axes


def nearest(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(sample, count) numbers of each sample's nearest others, and their squared distances.

    They are approximate only where there are both many samples and many features.
    """
    size, features = centred.shape
    if features > _TREE_DIMENSIONS and size <= _MOST_EXACT:
        candidates = _by_gram_blocks(centred, count + 1)
    else:
        scores, exact = leading_scores(centred), features <= _TREE_DIMENSIONS
        wanted = count + 1 if exact else 2 * count + 1
        candidates = KDTree(scores).query(scores, wanted, eps=0 if exact else 1)[1]
    squared = np.empty(candidates.shape)
    for rows in _blocks(size, candidates.shape[1] * features):
        apart = centred[candidates[rows]] - centred[rows, None]
        squared[rows] = np.einsum("ijk,ijk->ij", apart, apart)
    squared[candidates == np.arange(size)[:, None]] = np.inf
    best = np.argsort(squared, axis=1)[:, :count]
    return np.take_along_axis(candidates, best, 1), np.take_along_axis(squared, best, 1)


def graph_of(neighbors: np.ndarray, squared: np.ndarray, sigma: float) -> sparse.csr_array:
    """Eq. 1, symmetrised, from the result of `nearest`."""
    size, count = neighbors.shape
    directed = sparse.csr_array(
        (gaussian(squared, sigma).ravel(), neighbors.ravel(), count * np.arange(size + 1)),
        shape=(size, size),
    )
    return sparse.csr_array((directed + directed.T) / 2)


def _by_gram_blocks(centred: np.ndarray, count: int) -> np.ndarray:
    half_norms = np.einsum("ij,ij->i", centred, centred) / 2
    found = np.empty((len(centred), count), int)
    for rows in _blocks(len(centred), len(centred)):
        found[rows] = np.argpartition(half_norms - centred[rows] @ centred.T, count - 1)[:, :count]
    return found


def _blocks(rows: int, width: int) -> list[slice]:
    step = max(1, _BLOCK // width)
    return [slice(start, start + step) for start in range(0, rows, step)]
