"""How far a choice of frames is from the best one that the scan allows."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist


def squared_differences(wanted: np.ndarray, acquired: np.ndarray) -> np.ndarray:
    """The (wanted, acquired) mean squared differences between two series of pictures."""
    mean = acquired.mean(axis=0)  # removed first, or float32 would lose the motion in the anatomy
    a, b = ((series - mean).reshape(len(series), -1) for series in (wanted, acquired))
    squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * (a @ b.T)
    return np.maximum(squares, 0) / a.shape[1]


def excess_error(state: np.ndarray, references: np.ndarray, costs: np.ndarray) -> float:
    """Score nearest-state stacking: 0 for the best choice of frames, 1 for a random one.

    `state` is (slice, frame, component), and the other slices are stacked on each of `references`.
    `costs` is (reference, slice, i, j), of putting the slice's frame j beside the reference's i.
    A frame whose state holds NaN is neither stacked on nor chosen, though it may be the best
    choice. A slice with no other frames scores as a random choice does.
    """
    kept = ~np.isnan(state).any(axis=2)
    if not kept[references].any():
        raise ValueError("state is NaN in every frame of the reference slices")
    excess = chance = 0.0
    for reference, against in zip(references, costs, strict=True):
        wanted = state[reference, kept[reference]]
        for other in np.delete(np.arange(len(state)), reference):
            cost = against[other, kept[reference]]
            regret = cost - cost.min(axis=1, keepdims=True)
            random = float(regret.mean(axis=1).sum())
            chance += random
            if kept[other].any():
                nearest = cdist(wanted, state[other, kept[other]], "sqeuclidean").argmin(axis=1)
                excess += float(regret[:, kept[other]][np.arange(len(wanted)), nearest].sum())
            else:
                excess += random
    if chance == 0:
        raise ValueError("every choice of frames is equally good, so there is nothing to score")
    return excess / chance


def balls(
    shape: tuple[int, ...], affine: np.ndarray, centres: np.ndarray, radius: float
) -> np.ndarray:
    """The (slice, row, col) voxels within `radius` of any of the (centre, 3) LPS points."""
    points = np.indices(shape).T @ affine[:3, 2::-1].T + affine[:3, 3]
    return (KDTree(centres).query(points, distance_upper_bound=radius)[0] <= radius).T


def dice(one: np.ndarray, other: np.ndarray) -> float:
    """The overlap of two masks, from 0 to 1."""
    return float(
        2 * np.logical_and(one, other).sum() / (np.count_nonzero(one) + np.count_nonzero(other))
    )
