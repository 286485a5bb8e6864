"""Nearest neighbours of many samples, with no (sample, sample) matrix."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from distalign.manifold.graphs import gaussian
from distalign.manifold.nearest import nearest_by_blocks, row_blocks
from distalign.manifold.pca import principal_axes

_TREE_DIMENSIONS = 10
_MOST_EXACT = 8192  # samples; beyond it, comparing all with all is too slow
_CACHED_VALUES = 2**17  # what stays in the processor's cache


def leading_scores(centred: np.ndarray) -> np.ndarray:
    """(sample, at most 10) principal components."""
    if centred.shape[1] <= _TREE_DIMENSIONS:
        return centred
    return centred @ principal_axes(centred, _TREE_DIMENSIONS).T


def nearest(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(sample, count) numbers of each sample's nearest others, and their squared distances.

    They are approximate only where there are both many samples and many features.
    """
    size, features = centred.shape
    if features > _TREE_DIMENSIONS and size <= _MOST_EXACT:
        half_norms = np.einsum("ij,ij->i", centred, centred) / 2
        _, candidates = nearest_by_blocks(
            lambda rows: half_norms - centred[rows] @ centred.T, size, size, count + 1
        )
    else:
        scores, exact = leading_scores(centred), features <= _TREE_DIMENSIONS
        wanted = count + 1 if exact else 2 * count + 1
        candidates = KDTree(scores).query(scores, wanted, eps=0 if exact else 1)[1]
    squared = np.empty(candidates.shape)
    for rows in row_blocks(size, candidates.shape[1] * features, _CACHED_VALUES):
        apart = centred[candidates[rows]]
        apart -= centred[rows, None]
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
