"""Neighbourhoods and representative places in a manifold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from distalign.fusion.moments import weighted_moments

_POSES = 8


@dataclass(frozen=True)
class Neighborhood:
    """The paper's Omega_q: the `size` patches nearest to a place, and any that tie with them."""

    embedding: np.ndarray  # (patch, component)
    placed: np.ndarray  # (patch,) bool; the others contradict no pose, so they belong to all
    size: int

    def around(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (place, patch) squared distances, and which patches are neighbours."""
        squared = cdist(places, self.embedding, "sqeuclidean")
        if not self.placed.any():
            return np.zeros_like(squared), np.ones(squared.shape, bool)
        reach = np.sort(squared[:, self.placed], axis=1)[:, : self.size][:, -1:]
        squared = np.where(self.placed, squared, reach)
        return squared, squared <= reach


def usual_size(patches: int) -> int:
    """A neighbourhood of one pose's share of the patches."""
    return max(-(-patches // _POSES), 2)


def evidence(
    near: np.ndarray, values: np.ndarray, seen: np.ndarray, fused: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many `near` (picture, patch) patches saw each pixel, and their RMS difference from it."""
    count, mean, spread = weighted_moments(near, values, seen)
    return count, np.hypot(spread, mean - fused) * (count > 0)


def ward_clusters(embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (pose, component) centres of a few Ward clusters, and each patch's cluster."""
    if len(embedding) < 2:
        return embedding, np.zeros(len(embedding), int)
    labels = fcluster(linkage(embedding, "ward"), _POSES, "maxclust")
    index = np.unique(labels, return_inverse=True)[1]
    return np.array([embedding[index == k].mean(axis=0) for k in range(index.max() + 1)]), index


def representatives(embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `ward_clusters`, the largest first."""
    centres, index = ward_clusters(embedding)
    order = np.argsort(-np.bincount(index), kind="stable")
    return centres[order], np.argsort(order)[index]
