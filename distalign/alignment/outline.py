"""A dataset's landmarks, and all that matching needs of them, worked out once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from distalign.alignment.neighbors import leading_scores
from distalign.manifold import descriptors, graphs

LANDMARKS = 192
_WIDTH = 0.35  # of the descriptor graph's kernel, in median distances
_WALK_STEPS = 3
_RANK_WIDTHS = 20  # widths of the chart's kernel in all the ranks
_ONE_SIDED = 1e-2  # the weight of an edge to a neighbour that does not have this one for its own


@dataclass(frozen=True)
class Outline:
    landmarks: np.ndarray  # sample numbers; any evenly spaced subset keeps the density too
    cells: np.ndarray  # (sample,), the place among the landmarks of the nearest
    spectrum: descriptors.Spectrum
    walk: np.ndarray  # (landmark, r), the random walk descriptor
    chart: np.ndarray  # (landmark, 2), much the same in any view, but for a turn or a mirror


def outline_of(centred: np.ndarray) -> Outline:
    """The outline of (sample, feature) values."""
    scores = leading_scores(centred)
    landmarks = np.array(_median_cut(scores, np.arange(len(scores)), min(LANDMARKS, len(scores))))
    cells = KDTree(scores[landmarks]).query(scores)[1]
    cells[landmarks] = np.arange(len(landmarks))
    squared = graphs.squared_distances(centred[landmarks])
    weights = graphs.adjacency(squared, _WIDTH * graphs.median_distance(squared))
    walk = descriptors.random_walk_signature(weights, squared, _WALK_STEPS)
    return Outline(landmarks, cells, descriptors.spectrum(weights), walk, _chart(squared))


def _median_cut(scores: np.ndarray, members: np.ndarray, count: int) -> list[int]:
    """The middle sample of each of `count` compact cells that hold equally many."""
    if count == len(members) or len(members) == 2:  # nothing to choose
        return list(members[:count])
    own = scores[members]
    if count == 1:
        return [members[((own - own.mean(axis=0)) ** 2).sum(axis=1).argmin()]]
    members = members[np.argsort(own[:, np.ptp(own, axis=0).argmax()], kind="stable")]
    half = count // 2
    cut = len(members) * half // count
    lower = _median_cut(scores, members[:cut], half)
    return lower + _median_cut(scores, members[cut:], count - half)


def _chart(squared: np.ndarray) -> np.ndarray:
    """An eigenmap of the ranks of distances, which a change of view disturbs least."""
    ranks = squared.argsort(axis=1).argsort(axis=1).astype(float)
    width = max(2, len(ranks) / _RANK_WIDTHS)
    weights = graphs.adjacency(np.maximum(ranks, ranks.T) ** 2, width)
    weights += _ONE_SIDED * graphs.adjacency(ranks**2, width) + 1e-6
    energies, vectors = linalg.eigh(
        graphs.laplacian(weights), np.diag(weights.sum(axis=1)), subset_by_index=(1, 2)
    )
    chart = vectors / np.sqrt(energies)
    return chart / np.sqrt(chart.var(axis=0).sum())
