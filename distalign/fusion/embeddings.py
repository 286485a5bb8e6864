"""The paper's two classical embeddings of (patch, patch) distances."""

from __future__ import annotations

import numpy as np

from distalign.manifold.embedding import eigenmap
from distalign.manifold.graphs import neighbor_graph

_GRAPH_NEIGHBORS = 20


def mds(distances: np.ndarray, components: int) -> np.ndarray:
    """Classical multidimensional scaling: (patch, at most `components`)."""
    centred = distances**2 - (distances**2).mean(axis=0)
    energies, vectors = np.linalg.eigh(-0.5 * (centred - centred.mean(axis=1, keepdims=True)))
    places = (vectors * np.sqrt(np.maximum(energies, 0)))[:, ::-1][:, :components]
    return places * np.where((places**3).sum(axis=0) < 0, -1, 1)


def lem(distances: np.ndarray, components: int) -> np.ndarray:
    """Laplacian eigenmaps: (patch, at most `components`), scaled to an RMS of 1."""
    if len(distances) < 3 or not distances.any():  # no graph to speak of
        return mds(distances, components)
    places = eigenmap(neighbor_graph(distances**2, 1.0, _GRAPH_NEIGHBORS), components)
    return places / np.sqrt(np.mean(places**2))
