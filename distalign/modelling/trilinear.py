"""Trilinear interpolation, as pieces that compiled loops share."""

from __future__ import annotations

from typing import Any

import numpy as np

from distalign.compiled import compiled

ONE = np.float32(1)
_INVERSION_ROUNDS, _DAMPING, _CONVERGED = 16, np.float32(0.7), 0.003  # the last is in voxels

Cell = tuple[int, Any, Any, Any]  # the flat index of its first corner, and a point's place in it


@compiled
def cell_of(z: Any, y: Any, x: Any, shape: tuple[int, ...]) -> Cell:
    """The cell that holds a point, or else the nearest point."""
    k = min(max(int(z), 0), shape[0] - 2)
    j = min(max(int(y), 0), shape[1] - 2)
    i = min(max(int(x), 0), shape[2] - 2)
    zero = np.float32(0)
    return (
        (k * shape[1] + j) * shape[2] + i,
        min(max(np.float32(z - np.float32(k)), zero), ONE),
        min(max(np.float32(y - np.float32(j)), zero), ONE),
        min(max(np.float32(x - np.float32(i)), zero), ONE),
    )


@compiled
def corner_of(corner: int, cell: Cell, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The flat index and trilinear weight of one of a cell's eight corners."""
    first, z, y, x = cell
    up, back, left = corner >> 2, (corner >> 1) & 1, corner & 1
    weight = (z if up else ONE - z) * (y if back else ONE - y) * (x if left else ONE - x)
    return np.uint64(first + (up * shape[1] + back) * shape[2] + left), weight


@compiled
def interpolated(values: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """(z, y, x, channel) values at (point, 3) indexes; beyond the edge, those of the edge."""
    flat, shape = values.reshape(-1, values.shape[3]), values.shape[:3]
    found = np.zeros((len(indexes), flat.shape[1]), np.float32)
    for point in range(len(indexes)):
        cell = cell_of(indexes[point, 0], indexes[point, 1], indexes[point, 2], shape)
        for corner in range(8):
            index, share = corner_of(corner, cell, shape)
            for channel in range(flat.shape[1]):
                found[point, channel] += share * flat[index, channel]
    return found


@compiled
def inverse_steps(field: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """The step from each of (point, 3) indexes to the p that `p + field(p)` takes there.

    It is found by fixed-point iteration. The (z, y, x, 3) field is in its own voxels.
    """
    flat, shape, steps = field.reshape(-1, 3), field.shape[:3], np.empty_like(indexes)
    for point in range(len(indexes)):
        z = y = x = np.float32(0)
        for turn in range(_INVERSION_ROUNDS):
            at = indexes[point]
            cell, dz, dy, dx = cell_of(at[0] + z, at[1] + y, at[2] + x, shape), z, y, x
            for corner in range(8):
                index, share = corner_of(corner, cell, shape)
                dz += share * flat[index, 0]
                dy += share * flat[index, 1]
                dx += share * flat[index, 2]
            rate = _DAMPING if turn > 1 else ONE
            z, y, x = z - rate * dz, y - rate * dy, x - rate * dx
            if abs(dz) + abs(dy) + abs(dx) < _CONVERGED:
                break
        steps[point, 0], steps[point, 1], steps[point, 2] = z, y, x
    return steps
