"""How far apart two patches are, judged only where they overlap (section 2.1)."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

_SLIVER = 0.1  # of the smaller patch: less overlap than this says too little
BLOCK_PIXELS = 8192  # pixels at a time, so that float64 costs little memory


def resemblance(values: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R: the (patch, patch) mean square error in the overlap, NaN if none; and the overlap's size.

    `values` and `mask` are (patch, pixel).
    """
    error, overlap = np.zeros((2, len(values), len(values)))
    for start in range(0, values.shape[1], BLOCK_PIXELS):
        seen = mask[:, start : start + BLOCK_PIXELS].astype(float)
        image = values[:, start : start + BLOCK_PIXELS] * seen
        energy = image**2 @ seen.T
        error += energy + energy.T - 2 * (image @ image.T)
        overlap += seen @ seen.T
    return np.maximum(error, 0) / np.where(overlap > 0, overlap, np.nan), overlap


def distances(values: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The RMS distances among the patches that overlap another, and a (patch,) flag for those.

    Pairs that share a sliver or less get their shortest path through other patches. Groups with
    no path between them are set as far apart as the farthest pair.
    """
    error, overlap = resemblance(values, mask)
    sizes = np.diag(overlap)
    known = (overlap > 0) & (overlap >= _SLIVER * np.minimum.outer(sizes, sizes))
    placed = known.sum(axis=1) > 1
    direct = np.where(known, np.sqrt(error), np.inf)[np.ix_(placed, placed)]
    if not placed.any():
        return direct, placed
    np.fill_diagonal(direct, 0)
    paths = shortest_path(csgraph_from_dense(direct, null_value=np.inf), directed=False)
    filled = np.where(np.isfinite(direct), direct, paths)
    return np.minimum(filled, filled[np.isfinite(filled)].max()), placed
