"""Weighted alignment (Eq. 9) in which each dataset's coordinates are linear in its features.

With y = u P for whitened features u, and orthonormal columns in P, a dataset keeps its own shape
and spread, and minimising the links' cost is maximising the sum of c_n c_m tr(P_n' K_nm P_m). A
coupling K_nm is the cross-moment of the features over linked samples. Unlike an eigenmap this
cannot collapse, it keeps distances, and it places samples that have no link of their own.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import sparse

# The (feature, feature) blocks K_nm of the pairs (n, m) that are coupled; each pair once.
Couplings = Mapping[tuple[int, int], np.ndarray]

# Empirical, from development on phantoms and cines.
_ITERATIONS = 25
_INERTIA = 0.2  # keeps neighbours from swapping places for ever


def joint_coupling(couplings: Couplings, weights: np.ndarray, features: int) -> sparse.bsr_array:
    """The symmetric matrix of all blocks c_n c_m K_nm."""
    size = len(weights) * features
    if not couplings:
        return sparse.bsr_array((size, size), blocksize=(features, features))
    first, second = np.array(list(couplings)).T
    blocks = np.array(list(couplings.values())) * (weights[first] * weights[second])[:, None, None]
    rows, cols = np.r_[first, second], np.r_[second, first]
    order = np.argsort(rows, kind="stable")
    data = np.concatenate([blocks, blocks.swapaxes(1, 2)])[order]
    starts = np.searchsorted(rows[order], np.arange(len(weights) + 1))
    return sparse.bsr_array((data, cols[order], starts), shape=(size, size))


def orthonormal(matrices: np.ndarray) -> np.ndarray:
    """The nearest matrices with orthonormal columns."""
    if matrices.shape[-1] == 1:
        return matrices / (np.linalg.norm(matrices, axis=-2, keepdims=True) + 1e-30)
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return left @ right


def procrustes_ascent(
    coupling: sparse.bsr_array,
    projections: np.ndarray,
    fixed: np.ndarray | None = None,
    anchor: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Climb from `projections` to the nearest maximum, staying orthogonal to `fixed`.

    Each step solves an orthogonal Procrustes problem for each dataset, with the others held. The
    first component's inner product with the (dataset, feature) `anchor` is added to the objective.
    """
    for _ in range(_ITERATIONS):
        gradient = (coupling @ projections.reshape(-1, projections.shape[2])).reshape(
            projections.shape
        )
        gradient[..., 0] += anchor
        wanted = _orthogonal_part(fixed, gradient)
        size = np.linalg.norm(wanted, axis=(1, 2), keepdims=True)
        inertia = _INERTIA * size / projections.shape[2]
        projections = orthonormal(wanted + (inertia + 1e-12) * projections)
    return projections


def append_components(fixed: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`fixed` with further components, as near to `wanted` as being orthogonal allows."""
    return np.concatenate([fixed, orthonormal(_orthogonal_part(fixed, wanted))], axis=2)


def next_component(coupling: sparse.bsr_array, fixed: np.ndarray) -> np.ndarray:
    """The (dataset, feature, 1) direction orthogonal to `fixed` that the datasets agree on most.

    It is handed on from the best-coupled dataset outwards. The leading eigenvector would not do:
    along a chain it fades to noise, and the datasets far away get random signs.
    """
    datasets = len(fixed)
    free = np.eye(fixed.shape[1]) - fixed @ fixed.swapaxes(1, 2)
    rows = np.repeat(np.arange(datasets), np.diff(coupling.indptr))
    blocks = free[rows] @ coupling.data @ free[coupling.indices]
    strength = np.zeros_like(free)
    np.add.at(strength, rows, blocks @ blocks.swapaxes(1, 2))
    values, vectors = np.linalg.eigh(strength)
    direction, gradient = np.zeros((2, *fixed.shape[:2]))
    waiting = np.ones(datasets, bool)
    current = int(values[:, -1].argmax())
    gradient[current] = vectors[current, :, -1]
    for _ in range(datasets):
        direction[current] = gradient[current] / (np.linalg.norm(gradient[current]) + 1e-30)
        waiting[current] = False
        own = slice(*coupling.indptr[current : current + 2])
        np.add.at(gradient, coupling.indices[own], direction[current] @ blocks[own])
        current = int(np.where(waiting, (gradient**2).sum(axis=1), -1).argmax())
    return procrustes_ascent(coupling, direction[..., None], fixed)


def _orthogonal_part(fixed: np.ndarray | None, vectors: np.ndarray) -> np.ndarray:
    return vectors if fixed is None else vectors - fixed @ (fixed.swapaxes(1, 2) @ vectors)
