"""Least squares under total variation, which keeps edges: of organs, and of sliding motion.

It is solved by reweighted least squares (Vogel and Oman, 1996), with conjugate gradients.
Arrays are (z, y, x, channel) float32.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from distalign.modelling.compiled import compiled

_ISOTROPY = 0.25  # how far an edge across one axis also frees the steps along the others

Operator = Callable[[np.ndarray], np.ndarray]


@compiled
def stiffness(values: np.ndarray, strength: float, rounding: float) -> np.ndarray:
    """The (z, y, x, axis) weight of each step to the next voxel, in the Charbonnier penalty."""
    depth, rows, cols, channels = values.shape
    weights = np.zeros((depth, rows, cols, 3), np.float32)
    for k in range(depth):
        for j in range(rows):
            for i in range(cols):
                up, back, left = min(k + 1, depth - 1), min(j + 1, rows - 1), min(i + 1, cols - 1)
                z = y = x = np.float32(0)
                for n in range(channels):
                    here = values[k, j, i, n]
                    z += (values[up, j, i, n] - here) ** 2
                    y += (values[k, back, i, n] - here) ** 2
                    x += (values[k, j, left, n] - here) ** 2
                floor = np.float32(rounding * rounding + _ISOTROPY * (z + y + x))
                weights[k, j, i, 0] = (up - k) * strength / np.sqrt(z + floor)
                weights[k, j, i, 1] = (back - j) * strength / np.sqrt(y + floor)
                weights[k, j, i, 2] = (left - i) * strength / np.sqrt(x + floor)
    return weights


@compiled
def add_laplacian(values: np.ndarray, weights: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Add the penalty's gradient to `total`."""
    channels = values.shape[3]
    flat, sums, links = values.ravel(), total.ravel(), weights.reshape(-1, 3)
    steps = values.shape[1] * values.shape[2], values.shape[2], 1
    count = len(links)
    flow = np.zeros(len(flat) + steps[0] * channels, np.float32)
    for axis in range(3):
        step = steps[axis] * channels
        ahead, stored = flat[step:], flow[step:]
        flow[:step] = 0
        if channels == 1:
            for n in range(len(ahead)):
                stored[n] = links[n, axis] * (ahead[n] - flat[n])
        else:
            for voxel in range(count - steps[axis]):
                for n in range(voxel * channels, (voxel + 1) * channels):
                    stored[n] = links[voxel, axis] * (ahead[n] - flat[n])
        stored[len(ahead) : len(flat)] = 0
        for n in range(len(flat)):
            sums[n] += flow[n] - stored[n]
    return total


def degree(weights: np.ndarray) -> np.ndarray:
    """(z, y, x, 1) the diagonal of that Laplacian."""
    total = weights[..., 0] + weights[..., 1] + weights[..., 2]
    total[1:] += weights[:-1, :, :, 0]
    total[:, 1:] += weights[:, :-1, :, 1]
    total[:, :, 1:] += weights[:, :, :-1, 2]
    return total[..., None]


def solved(matrix: Operator, rhs: np.ndarray, diagonal: np.ndarray, steps: int) -> np.ndarray:
    """A few steps of conjugate gradients from zero, preconditioned by about the diagonal."""

    def flat(operator: Operator) -> LinearOperator:
        return LinearOperator(
            (rhs.size, rhs.size), lambda x: operator(x.reshape(rhs.shape)).ravel(), dtype=np.float32
        )

    inverse = flat(lambda values: values / diagonal)
    return cg(flat(matrix), rhs.ravel(), M=inverse, maxiter=steps)[0].reshape(rhs.shape)
