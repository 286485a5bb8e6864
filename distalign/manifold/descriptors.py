"""Graph descriptors, which compare samples of datasets that look nothing alike (Eqs. 11 to 14)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from distalign.manifold.graphs import gaussian, laplacian

GRID_POINTS = 32


@dataclass(frozen=True)
class Spectrum:
    """All eigenpairs but the first of a graph's unnormalised Laplacian.

    Energies, and each squared vector, are scaled to a mean of 1, so that graphs of different
    sizes and densities compare.
    """

    energies: np.ndarray  # (node - 1,), ascending
    squared_vectors: np.ndarray  # (node, node - 1)


def spectrum(weights: np.ndarray) -> Spectrum:
    """The spectrum of a dense (node, node) adjacency matrix."""
    energies, vectors = np.linalg.eigh(laplacian(weights))
    # A lone outlier has an energy near zero, whose logarithm would stretch the common grid.
    energies = np.maximum(energies[1:], 1e-4 * energies[-1] + np.finfo(float).tiny)
    squared = len(weights) * vectors[:, 1:] ** 2
    return Spectrum(energies / energies.mean(), squared.astype(np.float32))


def _energy_range(spectra: Sequence[Spectrum]) -> tuple[float, float]:
    return min(s.energies[0] for s in spectra), max(s.energies[-1] for s in spectra)


def wave_grid(spectra: Sequence[Spectrum], sigma: float) -> np.ndarray:
    """The log-energies z at which every dataset's WKS is taken."""
    least, greatest = np.log(_energy_range(spectra))
    return np.linspace(least - 2 * sigma, greatest + 2 * sigma, GRID_POINTS)


def adaptive_sigma(first: Spectrum, second: Spectrum) -> float:
    """The adaptive WKS, of our own design after section 4: a sigma in log-energy.

    A band must be wider than the shift between two spectra, or it holds different modes in each.
    The shift is the root mean square over the 8 slowest modes, which carry the shape.
    """
    modes = min(8, len(first.energies), len(second.energies))
    shift = np.log(first.energies[:modes] / second.energies[:modes])
    return float(np.clip(2 * np.sqrt(np.mean(shift**2)), 0.4, 2))


def heat_grid(spectra: Sequence[Spectrum]) -> np.ndarray:
    """The times z of every dataset's HKS: from the fastest mode's lifetime to the slowest's."""
    least, greatest = _energy_range(spectra)
    return np.geomspace(1 / greatest, 1 / least, GRID_POINTS)


def _filtered(spectrum: Spectrum, exponents: np.ndarray) -> np.ndarray:
    """Eqs. 11 and 12 for any (eigenvalue, z) exponents."""
    filters = np.exp(exponents - exponents.max(axis=0))  # the shift cancels in B(z)
    return spectrum.squared_vectors @ (filters / filters.sum(axis=0))


def wave_kernel_signature(spectrum: Spectrum, grid: np.ndarray, sigma: float) -> np.ndarray:
    """Eq. 11: (node, z). The exponent of Eq. 12 is squared, as in Eq. 11."""
    return _filtered(spectrum, -((grid - np.log(spectrum.energies)[:, None]) ** 2) / (2 * sigma**2))


def heat_kernel_signature(spectrum: Spectrum, grid: np.ndarray) -> np.ndarray:
    """Section 3.2: Eq. 11 with exp(-E z) as its filter; (node, z)."""
    return _filtered(spectrum, -spectrum.energies[:, None] * grid)


def random_walk_signature(weights: np.ndarray, squared: np.ndarray, steps: int) -> np.ndarray:
    """Section 3.2: (node, r), the chance that a walk ends within the node's r nearest nodes.

    r runs over fixed shares of the graph, so that graphs of different sizes compare.
    """
    nodes = len(weights)
    degree = weights.sum(axis=1, keepdims=True)
    step = np.divide(weights, degree, out=np.eye(nodes), where=degree > 0)
    ends = np.linalg.matrix_power(step, steps)
    within = np.take_along_axis(ends, np.argsort(squared, axis=1), axis=1).cumsum(axis=1)
    return within[:, np.linspace(0, nodes - 1, GRID_POINTS).round().astype(int)]


def signature_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Eq. 13 between every two nodes: the sum of absolute differences over the sum of sums."""
    return cdist(first, second, "cityblock") / (first.sum(axis=1)[:, None] + second.sum(axis=1))


def similarity(distance: np.ndarray, sigma: float) -> np.ndarray:
    """Eq. 14: the kernel U."""
    return gaussian(distance**2, sigma)
