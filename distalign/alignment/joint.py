"""All datasets in one space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distalign.alignment.shape import Shape
from distalign.manifold.embedding import aligned_embedding
from distalign.manifold.matching import Links
from distalign.settings import AlignSettings


@dataclass(frozen=True)
class Joint:
    """Lists have an entry for each dataset."""

    embeddings: list[np.ndarray]  # (sample, component)
    paired: list[np.ndarray]  # (sample,), true for those with a link to another dataset
    weights: np.ndarray
    doubts: list[list[str]]  # reasons, in plain words, not to trust a dataset's coordinates


def estimated_weights(shapes: Sequence[Shape]) -> np.ndarray:
    """Each dataset's ratio of signal to noise, the least being 1."""
    noise = np.clip([shape.noise for shape in shapes], 1e-3, 0.999)
    ratio = np.sqrt((1 - noise) / noise)
    return np.minimum(ratio / ratio.min(), 30)


def joint_embedding(
    shapes: Sequence[Shape], links: Sequence[Links], settings: AlignSettings
) -> Joint:
    """Minimise Eq. 9."""
    weights = np.array(settings.weights) if settings.weights else estimated_weights(shapes)
    graphs = [shape.graph for shape in shapes]
    embeddings = aligned_embedding(graphs, links, weights, settings.mu, settings.components)
    paired = [np.zeros(shape.size, bool) for shape in shapes]
    for link in links:
        paired[link.first][link.rows] = paired[link.second][link.cols] = True
    return Joint(embeddings, paired, weights, [[] for _ in shapes])
