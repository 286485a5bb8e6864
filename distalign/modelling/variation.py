"""Least squares under total variation, which keeps edges: of organs, and of sliding motion.

It is solved by reweighted least squares (Vogel and Oman, 1996), with conjugate gradients.
Arrays are (channel, z, y, x) float32.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from distalign.compiled import compiled

_ISOTROPY = 0.25  # how far an edge across one axis also frees the steps along the others

Operator = Callable[[np.ndarray], np.ndarray]


@compiled
def diffusivity(values: np.ndarray, strength: float, rounding: float) -> np.ndarray:
    """The (axis, z, y, x) weight of each step to the next voxel, in the Charbonnier penalty."""
    channels, depth, rows, cols = values.shape
    weights, squares = np.empty((3, depth, rows, cols), np.float32), np.empty((3, cols), np.float32)
    least, share, full = np.float32(rounding**2), np.float32(_ISOTROPY), np.float32(strength)
    for k, j in np.ndindex(depth, rows):
        squares[:] = 0
        for n in range(channels):
            here = values[n, k, j]
            up, back = values[n, min(k + 1, depth - 1), j], values[n, k, min(j + 1, rows - 1)]
            for i in range(cols):
                squares[0, i] += (up[i] - here[i]) ** 2
                squares[1, i] += (back[i] - here[i]) ** 2
            for i in range(cols - 1):
                squares[2, i] += (here[i + 1] - here[i]) ** 2
        for axis in range(3):
            for i in range(cols):
                floor = least + share * (squares[0, i] + squares[1, i] + squares[2, i])
                weights[axis, k, j, i] = full / np.sqrt(squares[axis, i] + floor)
    weights[0, -1] = weights[1, :, -1] = weights[2, :, :, -1] = 0
    return weights


@compiled
def add_laplacian(values: np.ndarray, weights: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Add the penalty's gradient to `total`, a plane at a time so that it stays in the cache."""
    channels, depth, rows, cols = values.shape
    plane, links = rows * cols, weights.reshape(3, -1)
    flow = np.empty(plane, np.float32)
    for channel, k in np.ndindex(channels, depth):
        here, sums = values[channel].ravel()[k * plane :], total[channel].ravel()[k * plane :]
        for axis, step in enumerate((plane, cols, 1)):
            count = min(plane, len(here) - step)
            link, ahead, beyond = links[axis, k * plane :], here[step:], sums[step:]
            for n in range(count):
                flow[n] = link[n] * (ahead[n] - here[n])
                sums[n] -= flow[n]
            for n in range(count):
                beyond[n] += flow[n]
    return total


def degree(weights: np.ndarray) -> np.ndarray:
    """(z, y, x) the diagonal of that Laplacian."""
    total = weights.sum(axis=0)
    total[1:] += weights[0, :-1]
    total[:, 1:] += weights[1, :, :-1]
    total[:, :, 1:] += weights[2, :, :, :-1]
    return total


def conjugate_gradients(
    matrix: Operator, rhs: np.ndarray, diagonal: np.ndarray, steps: int
) -> np.ndarray:
    """A few steps of conjugate gradients from zero, preconditioned by about the diagonal."""

    def flat(operator: Operator) -> LinearOperator:
        return LinearOperator(
            (rhs.size, rhs.size), lambda x: operator(x.reshape(rhs.shape)).ravel(), dtype=np.float32
        )

    inverse = flat(lambda values: values / diagonal)
    return cg(flat(matrix), rhs.ravel(), M=inverse, maxiter=steps)[0].reshape(rhs.shape)
