"""One dataset's distances and neighbour graph (Eqs. 1 and 4)."""

from __future__ import annotations

import numpy as np
from scipy import sparse


def squared_distances(samples: np.ndarray) -> np.ndarray:
    """(sample, sample) squared Euclidean distances from one Gram matrix of (sample, feature)."""
    centred = samples - samples.mean(axis=0)  # a common offset would swamp float32
    gram = (centred @ centred.T).astype(np.float64)
    norms = np.diag(gram)
    squared = norms[:, None] + norms - 2 * gram
    squared[squared < 10 * np.finfo(centred.dtype).eps * norms.max()] = 0  # rounding, not distance
    return squared


def median_distance(squared: np.ndarray) -> float:
    """The scale of a dataset. Repeated samples do not count, so it is never zero."""
    apart = squared[squared > 0]
    return float(np.sqrt(np.median(apart))) if apart.size else 1.0


def gaussian(squared: np.ndarray, sigma: float) -> np.ndarray:
    """The kernel of Eqs. 1, 11 and 14, of squared distances."""
    return np.exp(-squared / (2 * sigma**2))


def adjacency(squared: np.ndarray, sigma: float, neighbors: int | None = None) -> np.ndarray:
    """Eq. 1, symmetrised: (sample, sample) edge weights; a complete graph if `neighbors` is None.

    Samples that tie for the last place are all neighbours, so their order cannot matter.
    """
    apart = squared.copy()
    np.fill_diagonal(apart, np.inf)
    weights = gaussian(apart, sigma)
    if neighbors is not None and neighbors < len(apart) - 1:
        reach = np.partition(apart, neighbors - 1, axis=1)[:, neighbors - 1]
        weights[apart > reach[:, None]] = 0
    return (weights + weights.T) / 2


def neighbor_graph(squared: np.ndarray, width: float, neighbors: int) -> sparse.csr_array:
    """Eq. 1 as a sparse matrix, with sigma as `width` times the median distance."""
    return sparse.csr_array(adjacency(squared, width * median_distance(squared), neighbors))


def laplacian(weights: np.ndarray) -> np.ndarray:
    """Eq. 4: L = D - W."""
    return np.diag(weights.sum(axis=1)) - weights
