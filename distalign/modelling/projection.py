"""The one pass over a slice's pixels: predict them, and sum what their residuals ask for.

Pixel x of a frame shows the anatomy at `x + coefficients @ fields(x)`. The anatomy has already been
blurred by the slice's profile, which is exact where the motion is uniform across its thickness.

Rows are copied and scaled in loops, since Numba takes seconds to compile `a[i] = b[j]` for arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distalign.compiled import compiled
from distalign.modelling.trilinear import ONE, Cell, cell_of, corner_of


@compiled
def _value_and_gradient(flat: np.ndarray, cell: Cell, shape: tuple[int, ...]) -> tuple[Any, ...]:
    first, z, y, x = cell
    row, plane = np.uint64(shape[2]), np.uint64(shape[1] * shape[2])
    at, step = np.uint64(first), np.uint64(1)
    a, b, c, d = flat[at], flat[at + row], flat[at + plane], flat[at + plane + row]
    at += step
    da, db = flat[at] - a, flat[at + row] - b
    dc, dd = flat[at + plane] - c, flat[at + plane + row] - d
    a, b, c, d = a + x * da, b + x * db, c + x * dc, d + x * dd
    low, high = a + y * (b - a), c + y * (d - c)
    low_x, high_x = da + y * (db - da), dc + y * (dd - dc)
    along_y = (b - a) + z * ((d - c) - (b - a))
    return low + z * (high - low), high - low, along_y, low_x + z * (high_x - low_x)


@compiled
def project(
    pixels: np.ndarray,
    by_mode: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    place: np.ndarray,
    anatomy: np.ndarray,
    field_place: np.ndarray,
    fields: np.ndarray,
    for_anatomy: np.ndarray,
    for_fields: np.ndarray,
    for_frames: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Fill a slice's `residuals`, and add its part to each `for_` array that is not empty.

    `pixels` is (row, col, frame). Frames have (mode, frame) coefficients `by_mode`, and `weights`.
    `place` and `field_place` take (row, col, 1) to indexes of the (z, y, x) `anatomy` and the
    (z, y, x, mode x 3) `fields`, which are in the anatomy's voxels. The `scales` are of two Cauchy
    losses: on each residual, and for the frames' unknowns also on each pixel's root mean square,
    so that a beating heart is not taken for breathing.

    `for_anatomy` is (voxel, 2): weighted residuals, and weights. `for_fields` is (voxel, entry) and
    `for_frames` (frame, entry), of Gauss-Newton normal equations: the lower triangle, and then the
    right-hand side. A frame's unknowns are its coefficients and its gain.
    """
    rows, cols, frames = pixels.shape
    modes, unknowns = len(by_mode), fields.shape[3]
    flat, flat_fields, cells = anatomy.ravel(), fields.reshape(-1, unknowns), fields.shape[:3]
    vector, own = np.empty(unknowns, np.float32), np.empty(for_fields.shape[1], np.float32)
    # For each frame: its weight, residual, predicted value, and that value's gradient.
    seen = np.empty((6, frames), np.float32)
    jacobian = np.empty((max(unknowns, modes + 1) + 1, frames), np.float32)
    weighted = np.empty(frames, np.float32)
    sums = np.empty((for_frames.shape[1], frames), np.float32)
    sums[:] = 0
    at = np.empty((3, frames), np.float32)
    for row in range(rows):
        for col in range(cols):
            if np.isnan(pixels[row, col, 0]):
                continue
            field_cell = cell_of(
                field_place[0, 0] * row + field_place[0, 1] * col + field_place[0, 2],
                field_place[1, 0] * row + field_place[1, 1] * col + field_place[1, 2],
                field_place[2, 0] * row + field_place[2, 1] * col + field_place[2, 2],
                cells,
            )
            vector[:] = 0
            for corner in range(8):
                index, share = corner_of(corner, field_cell, cells)
                for n in range(unknowns):
                    vector[n] += share * flat_fields[index, n]
            for axis in range(3):
                at[axis] = place[axis, 0] * row + place[axis, 1] * col + place[axis, 2]
                for mode in range(modes):
                    for frame in range(frames):
                        at[axis, frame] += by_mode[mode, frame] * vector[3 * mode + axis]

            for frame in range(frames):
                cell = cell_of(at[0, frame], at[1, frame], at[2, frame], anatomy.shape)
                value, dz, dy, dx = _value_and_gradient(flat, cell, anatomy.shape)
                residual = pixels[row, col, frame] - value
                residuals[row, col, frame] = residual
                ratio = residual / scales[0]
                weight = weights[frame] / (ONE + ratio * ratio)
                seen[0, frame], seen[1, frame], seen[2, frame] = weight, residual, value
                seen[3, frame], seen[4, frame], seen[5, frame] = dz, dy, dx
                if for_anatomy.size:
                    for corner in range(8):
                        index, share = corner_of(corner, cell, anatomy.shape)
                        for_anatomy[index, 0] += share * weight * residual
                        for_anatomy[index, 1] += share * weight

            if for_fields.size:
                for n in range(unknowns):
                    for frame in range(frames):
                        jacobian[n, frame] = by_mode[n // 3, frame] * seen[3 + n % 3, frame]
                entry, last = 0, len(own) - unknowns
                for n in range(unknowns):
                    total = np.float32(0)
                    for frame in range(frames):
                        weighted[frame] = seen[0, frame] * jacobian[n, frame]
                        total += weighted[frame] * seen[1, frame]
                    own[last + n] = total
                    for m in range(n + 1):
                        total = np.float32(0)
                        for frame in range(frames):
                            total += weighted[frame] * jacobian[m, frame]
                        own[entry] = total
                        entry += 1
                for corner in range(8):
                    index, share = corner_of(corner, field_cell, cells)
                    for entry in range(len(own)):
                        for_fields[index, entry] += share * own[entry]

            if for_frames.size:
                for n in range(modes):
                    z, y, x = vector[3 * n], vector[3 * n + 1], vector[3 * n + 2]
                    for frame in range(frames):
                        jacobian[n, frame] = (
                            z * seen[3, frame] + y * seen[4, frame] + x * seen[5, frame]
                        )
                total = np.float32(0)
                for frame in range(frames):
                    total += seen[1, frame] * seen[1, frame]
                trust = ONE / (ONE + total / (frames * scales[1] * scales[1]))
                for frame in range(frames):
                    seen[0, frame] *= trust
                    jacobian[modes, frame] = seen[2, frame]
                entry, last = 0, len(sums) - modes - 1
                for n in range(modes + 1):
                    for frame in range(frames):
                        weighted[frame] = seen[0, frame] * jacobian[n, frame]
                        sums[last + n, frame] += weighted[frame] * seen[1, frame]
                    for m in range(n + 1):
                        for frame in range(frames):
                            sums[entry, frame] += weighted[frame] * jacobian[m, frame]
                        entry += 1
    for frame in range(len(for_frames)):
        for entry in range(len(sums)):
            for_frames[frame, entry] += sums[entry, frame]
