"""One dataset's own shape: its neighbour graph, its noise, and its landmarks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distalign.errors import DataError
from distalign.manifold.graphs import neighbor_graph, squared_distances
from distalign.settings import AlignSettings

LANDMARKS = 256


@dataclass(frozen=True)
class Shape:
    """All that alignment needs of a dataset. It is small beside the samples."""

    graph: sparse.csr_array  # Eq. 1
    noise: float  # the share of a typical squared distance that even nearest neighbours have
    landmarks: np.ndarray  # the samples that descriptors are matched on
    between_landmarks: np.ndarray  # their squared distances

    @property
    def size(self) -> int:
        return int(self.graph.shape[0])


def shape_of(samples: np.ndarray, settings: AlignSettings) -> Shape:
    """The shape of (sample, ...) values."""
    flat = samples.reshape(len(samples), -1).astype(np.float32)
    if not np.isfinite(flat).all():
        raise DataError("it holds NaN or infinite values")
    squared = squared_distances(flat)
    nearest = np.partition(squared, 1, axis=1)[:, 1]
    landmarks = np.sort(np.random.default_rng(0).permutation(len(flat))[:LANDMARKS])
    return Shape(
        neighbor_graph(squared, 1.0, settings.neighbors or 10),
        float(np.median(nearest) / np.median(squared)),
        landmarks,
        squared[np.ix_(landmarks, landmarks)],
    )
