"""Patches as a poor tracker places them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from distalign.data.patches import bounds


def misplaced(
    pictures: Sequence[np.ndarray] | np.ndarray,
    mask: np.ndarray,
    shift: float,
    degrees: float,
    rng: np.random.Generator,
    order: int = 3,
) -> tuple[np.ndarray, np.ndarray]:
    """What each (patch, [depth,] row, col) mask shows of its picture, shifted and turned.

    The errors are normal, with these deviations and a mean of 0. The (patch, 4, 4) transforms that
    come second take [col, row, depth, 1] of a patch to where it was seen. `order` is the spline's.
    """
    count, axes = len(mask), mask.ndim - 1
    errors = rng.normal(0, 1, (2, count, 3))
    shifts, turns = errors - errors.mean(axis=1, keepdims=True)
    if axes == 2:
        shifts[:, 2] = turns[:, :2] = 0
    transforms = np.tile(np.eye(4), (count, 1, 1))
    transforms[:, :3, :3] = Rotation.from_rotvec(degrees * turns, degrees=True).as_matrix()
    values, own = np.zeros(mask.shape, np.float32), list(range(axes))[::-1]
    for k, (picture, transform) in enumerate(zip(pictures, transforms, strict=True)):
        if (box := bounds(mask[k])) is None:
            continue
        centre = np.pad([(side.start + side.stop - 1) / 2 for side in box][::-1], (0, 3 - axes))
        transform[:3, 3] = centre + shift * shifts[k] - transform[:3, :3] @ centre
        turn, seen = transform[np.ix_(own, own)], picture[box]
        if shift or degrees:
            first = transform[own, 3] + turn @ [side.start for side in box]
            seen = ndimage.affine_transform(
                picture, turn, first, seen.shape, order=order, mode="nearest"
            )
        values[k][box] = seen * mask[k][box]
    return values, transforms
