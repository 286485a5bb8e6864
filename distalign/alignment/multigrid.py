"""The eigenmap of a graph of any size, by LOBPCG with an algebraic multigrid preconditioner.

On a long thin manifold the wanted eigenvalues are about 1e-7 apart, so Lanczos iteration stalls;
on a noisy one, or a cohort, a sparse factorisation fills in. Coarser graphs serve in both cases.
"""

from __future__ import annotations

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, lobpcg

from distalign.errors import DataError
from distalign.manifold.signs import skewness_sign

_MOST_DENSE = 300  # nodes
_SPARE = 1  # a further vector, so that a tie for the last place does not slow the others
_ROUNDS, _STEPS = 80, 6  # of LOBPCG, between which convergence is judged
_TOLERANCE = 1e-6  # of an eigenvalue, relative
_LAST_TOLERANCE = 1e-2  # after the last round: it is then slow only because modes nearly tie


def multigrid_eigenmap(adjacency: sparse.csr_array, components: int) -> np.ndarray:
    """As `manifold.embedding.eigenmap`, for a connected graph."""
    # With neighbours close together in memory, the solver's sweeps stay in the processor's cache.
    order = reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    adjacency = adjacency[order][:, order]
    degree = adjacency.sum(axis=1)
    laplacian = sparse.csr_array(sparse.diags_array(degree) - adjacency)
    solve = _by_lobpcg if len(degree) > _MOST_DENSE else _densely
    vectors = solve(laplacian, degree, components)[np.argsort(order)]
    return vectors * skewness_sign(vectors)


def _densely(laplacian: sparse.csr_array, degree: np.ndarray, components: int) -> np.ndarray:
    root = np.sqrt(degree)[:, None]
    # The constant is moved to the far end, as rounding could mix it with a slow mode.
    scaled = laplacian.toarray() / root / root.T + 3 * root * root.T / degree.sum()
    return np.linalg.eigh(scaled)[1][:, :components] / root


def _by_lobpcg(laplacian: sparse.csr_array, degree: np.ndarray, components: int) -> np.ndarray:
    """SciPy's tolerance is absolute, and eigenvalues span 12 decades, so it is judged here."""
    mass, constant = sparse.diags_array(degree), np.ones((len(degree), 1))
    inverse = _v_cycle(laplacian + 1e-13 * mass)  # the Laplacian alone is singular
    vectors = np.random.default_rng(0).standard_normal((len(degree), components + _SPARE))
    for _ in range(_ROUNDS):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of that tolerance
            energies, vectors = lobpcg(
                laplacian, vectors, mass, inverse, constant, 1e-30, _STEPS, largest=False
            )
        energies, wanted = np.abs(energies[:components]), vectors[:, :components]
        residual = laplacian @ wanted - mass @ wanted * energies
        excess = np.einsum("ij,ij->j", residual, inverse @ residual)
        if (excess < _TOLERANCE * energies + 1e-15).all():
            return wanted
    if (excess < _LAST_TOLERANCE * energies).all():
        return wanted
    raise DataError("the joint embedding does not converge; raise neighbors, or leave mu unset")


def _v_cycle(matrix: sparse.csr_array) -> LinearOperator:
    """A rough inverse, by smoothed aggregation."""
    import pyamg  # slow to import, and small graphs do not need it

    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return pyamg.smoothed_aggregation_solver(
        matrix,
        # Links and edges differ greatly in weight, and only the strong ones may join nodes.
        strength=("classical", {"theta": 0.5}),
        # Smoothing the finest level would make the coarser ones of a noisy graph dense.
        # The default weighting starts from a random vector, so results would not repeat.
        smooth=[None, ("jacobi", {"weighting": "local", "filter_entries": True})],
        presmoother=("gauss_seidel", {"sweep": "forward"}),
        postsmoother=("gauss_seidel", {"sweep": "backward"}),
        improve_candidates=None,
        max_coarse=100,
    ).aspreconditioner()
