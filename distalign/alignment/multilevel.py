"""The eigenmap of a graph of any size, by LOBPCG with a multigrid preconditioner.

On a long thin manifold the wanted eigenvalues are about 1e-7 apart, so Lanczos iteration stalls;
on a noisy one, or a cohort, a sparse factorisation fills in. Coarser graphs serve in both cases.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from distalign.errors import DataError

_MOST_DENSE = 300  # nodes
_SPARE = 2  # further vectors, so that a tie for the last place does not slow the others
_ROUNDS = 500
_TOLERANCE = 1e-6  # of an eigenvalue, relative


def eigenmap(adjacency: sparse.csr_array, components: int) -> np.ndarray:
    """As `manifold.embedding.eigenmap`, for a connected graph."""
    degree = adjacency.sum(axis=1)
    level = _Level(adjacency, degree)
    vectors = level.start(components + _SPARE)
    if level.coarser:
        vectors = _improved(level, vectors, components)
    vectors = vectors[:, :components]
    return vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1)


class _Level:
    """The problem L y = E D y on a graph, and on ever coarser ones."""

    def __init__(self, adjacency: sparse.csr_array, mass: np.ndarray) -> None:
        edges = sparse.csr_array(adjacency - sparse.diags_array(adjacency.diagonal()))
        edges.eliminate_zeros()
        degree = np.maximum(edges.sum(axis=1), 1e-14 * mass)
        self.laplacian = sparse.csr_array(sparse.diags_array(degree) - edges)
        self.mass, self.step = mass[:, None], 0.7 / degree[:, None]
        self.coarser = None
        if len(mass) > _MOST_DENSE:
            self.spread = _groups(edges, degree)
            self.gather = self.spread.T.tocsr()
            self.coarser = _Level(self.gather @ edges @ self.spread, self.gather @ mass)
        else:
            root = np.sqrt(self.mass)
            # The constant is moved to the far end, as rounding could mix it with a slow mode.
            constant = root / np.linalg.norm(root)
            scaled = self.laplacian.toarray() / root / root.T + 3 * constant * constant.T
            energies, modes = linalg.eigh(scaled, driver="evd")
            self.energies, self.modes = np.maximum(energies[:-1], 1e-14), modes[:, :-1] / root

    def start(self, count: int) -> np.ndarray:
        """The slowest modes of the coarsest graph."""
        return self.spread @ self.coarser.start(count) if self.coarser else self.modes[:, :count]

    def solved(self, wanted: np.ndarray) -> np.ndarray:
        """Roughly the y for which L y is `wanted`: one V-cycle."""
        if not self.coarser:
            return self.modes @ (self.modes.T @ wanted / self.energies[:, None])
        guess = self.step * wanted
        rest = self.gather @ (wanted - self.laplacian @ guess)
        # Steps between groups make a coarse graph too stiff, so its correction falls short.
        guess += 1.6 * (self.spread @ self.coarser.solved(rest))
        return guess + self.step * (wanted - self.laplacian @ guess)


def _groups(edges: sparse.csr_array, degree: np.ndarray) -> sparse.csr_array:
    """(node, group) membership, when every node joins its strongest neighbour."""
    nodes = np.arange(len(degree))
    rows, cols = np.repeat(nodes, np.diff(edges.indptr)), edges.indices
    # With ties left unbroken, a regular chain would become one group.
    lot, root = np.random.default_rng(0).random(len(nodes)), np.sqrt(degree)
    strength = edges.data / root[rows] / root[cols] * (1 + (lot[rows] + lot[cols]) % 1 / 2)
    greatest = np.zeros(len(nodes))
    np.maximum.at(greatest, rows, strength)
    best = strength == greatest[rows]
    joins = sparse.csr_array((np.ones(best.sum()), (rows[best], cols[best])), shape=edges.shape)
    return sparse.csr_array((np.ones(len(nodes)), (nodes, connected_components(joins)[1])))


def _improved(level: _Level, start: np.ndarray, components: int) -> np.ndarray:
    """LOBPCG (Knyazev, 2001): the best vectors among the last ones, their errors and their step."""
    count, mass = components + _SPARE, level.mass
    # A graph may coarsen to fewer nodes than there are vectors to find.
    filler = np.random.default_rng(0).standard_normal((len(mass), count - start.shape[1]))
    basis = np.hstack([start, filler])
    for _ in range(_ROUNDS):
        basis -= mass.T @ basis / mass.sum()
        gram, pushed = basis.T @ (mass * basis), level.laplacian @ basis
        scale = 1 / np.sqrt(np.diag(gram) + 1e-300)
        sizes, axes = np.linalg.eigh(gram * scale * scale[:, None])
        whiten = scale[:, None] * axes[:, sizes > 1e-10] / np.sqrt(sizes[sizes > 1e-10])
        energies, mix = np.linalg.eigh(whiten.T @ (basis.T @ pushed) @ whiten)
        energies, mix = energies[:count], whiten @ mix[:, :count]
        vectors = basis @ mix
        residual = pushed @ mix - mass * vectors * energies
        error = level.solved(residual)
        excess = np.einsum("ij,ij->j", residual, error)
        if (excess < _TOLERANCE * np.abs(energies) + 1e-15)[:components].all():
            return vectors
        basis = np.hstack([vectors, error, basis[:, count:] @ mix[count:]])
    if (excess < 1e-2 * energies)[:components].all():  # slow only because modes nearly tie
        return vectors
    raise DataError("the joint embedding does not converge; raise neighbors, or leave mu unset")
