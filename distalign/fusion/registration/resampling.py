"""A patch under a transform, interpolated from inside its mask alone.

The kernel is the cubic O-MOMS (Blu et al., 2001). It costs what cubic convolution does, and blurs
less than a cubic B-spline, which matters because blur is what fusion exists to avoid.
"""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from distalign.compiled import compiled
from distalign.data.patches import Patch
from distalign.fusion.registration import rigid
from distalign.fusion.registration.smoothing import as_3d_maps, mapped

_MARGIN = 3  # of NaN around the pixels, so that the loops need test no bound
_SIDE, _MIDDLE = np.float32(4 / 21), np.float32(13 / 21)  # the kernel at whole pixels
_WITHIN = 0.9  # of a linear interpolant's weight. Beyond it, a value would be that of another place


def reach(patch: Patch, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and stop of the box that a matrix takes a patch's box into."""
    corners = np.array(list(product(*((side.start - 0.5, side.stop - 0.5) for side in patch.box))))
    placed = rigid.applied(matrix, corners)
    return np.ceil(placed.min(axis=0)).astype(int), np.floor(placed.max(axis=0)).astype(int) + 1


def resampled(patch: Patch, matrix: np.ndarray, grid: tuple[int, ...] | None = None) -> Patch:
    """`matrix` takes the patch's grid to the new one. What falls outside `grid` is cut off."""
    start, stop = reach(patch, matrix)
    if grid:
        start, stop = np.minimum(np.maximum([start, stop], 0), grid)
    axes = patch.mask.ndim
    source = np.full([side + 2 * _MARGIN for side in patch.mask.shape], np.nan, np.float32)
    np.copyto(source[(slice(_MARGIN, -_MARGIN),) * axes], patch.values, where=patch.mask)
    first = np.subtract(patch.start, _MARGIN)
    back = rigid.translation(-first) @ np.linalg.inv(matrix) @ rigid.translation(start)
    values = np.empty(np.maximum(stop - start, 0), np.float32)
    volume = (None,) * (3 - axes)
    spline = source.copy()
    for axis, side in enumerate(source.shape):
        lines = spline.reshape(math.prod(source.shape[:axis]), side, -1)
        _prefilter(lines, np.zeros(lines.shape[1:], np.float32))
    _fill(values[volume], source[volume], spline.ravel(), as_3d_maps(back))
    return Patch(tuple(start.tolist()), values, np.isfinite(values))


@compiled
def _prefilter(values: np.ndarray, ratios: np.ndarray) -> None:
    """Turn each run of numbers along the middle axis into coefficients, by Thomas's algorithm.

    A run goes on straight past each end, for one more coefficient. `ratios` is zeroed workspace.
    """
    _, length, inner = values.shape
    for lines in values:
        for j in range(1, length - 1):
            for i in range(inner):
                ratios[j, i] = 0
                if not np.isnan(lines[j - 1, i] + lines[j, i] + lines[j + 1, i]):
                    share = np.float32(1) / (_MIDDLE - _SIDE * ratios[j - 1, i])
                    ratios[j, i] = _SIDE * share
                    lines[j, i] = (lines[j, i] - _SIDE * lines[j - 1, i]) * share
        for j in range(length - 2, 0, -1):
            for i in range(inner):
                if ratios[j, i]:
                    lines[j, i] -= ratios[j, i] * lines[j + 1, i]
        for j in range(2, length - 2):
            for i in range(inner):
                if ratios[j, i] and not ratios[j - 1, i] and np.isnan(lines[j - 2, i]):
                    lines[j - 2, i] = 2 * lines[j - 1, i] - lines[j, i]
                if ratios[j, i] and not ratios[j + 1, i] and np.isnan(lines[j + 2, i]):
                    lines[j + 2, i] = 2 * lines[j + 1, i] - lines[j, i]


@compiled
def _fill(target: np.ndarray, source: np.ndarray, pixels: np.ndarray, back: np.ndarray) -> None:
    """`pixels` holds the spline's coefficients, flat.

    Where the mask is ragged it is linear, and beyond the last pixels' centres NaN.
    """
    depth, rows, cols = source.shape
    flat, planes = depth == 1, 1 if depth == 1 else 4
    deep, down, across = np.empty(4, np.float32), np.empty(4, np.float32), np.empty(4, np.float32)
    deep[0] = 1  # the weight of a flat picture's only plane
    for a in range(target.shape[0]):
        for b in range(target.shape[1]):
            for c in range(target.shape[2]):
                z, y, x = mapped(back, np.float32(a), np.float32(b), np.float32(c))
                target[a, b, c] = np.nan
                if not (1 <= y < rows - 2 and 1 <= x < cols - 2 and (flat or 1 <= z < depth - 2)):
                    continue
                if np.isnan(source[int(z + 0.5), int(y + 0.5), int(x + 0.5)]):
                    continue
                k, j, i = int(z), int(y), int(x)
                if not flat:
                    _cubic_weights(z - np.float32(k), deep)
                _cubic_weights(y - np.float32(j), down)
                _cubic_weights(x - np.float32(i), across)
                first = ((0 if flat else k - 1) * rows + j - 1) * cols + i - 1
                s0 = s1 = s2 = s3 = np.float32(0)
                for plane in range(planes):
                    for row in range(4):
                        at = np.uint64(first + (plane * rows + row) * cols)
                        weight = deep[plane] * down[row]
                        s0 += weight * pixels[at]
                        s1 += weight * pixels[at + np.uint64(1)]
                        s2 += weight * pixels[at + np.uint64(2)]
                        s3 += weight * pixels[at + np.uint64(3)]
                value = s0 * across[0] + s1 * across[1] + s2 * across[2] + s3 * across[3]
                target[a, b, c] = _linear(source, z, y, x) if np.isnan(value) else value


@compiled
def _cubic_weights(t: np.float32, weights: np.ndarray) -> None:
    for near, far, x in ((1, 3, t), (2, 0, np.float32(1) - t)):
        weights[near] = (
            (np.float32(0.5) * x - np.float32(1)) * x + np.float32(1 / 14)
        ) * x + _MIDDLE
        weights[far] = (x * x * np.float32(1 / 6) + np.float32(1 / 42)) * x


@compiled
def _linear(source: np.ndarray, z: float, y: float, x: float) -> float:
    total = weight = 0.0
    for k in range(int(z), min(int(z) + 2, source.shape[0])):
        for j in range(int(y), int(y) + 2):
            for i in range(int(x), int(x) + 2):
                if not np.isnan(source[k, j, i]):
                    share = (1 - abs(z - k)) * (1 - abs(y - j)) * (1 - abs(x - i))
                    total, weight = total + share * source[k, j, i], weight + share
    return total / weight if weight > _WITHIN else np.nan
