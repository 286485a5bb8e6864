"""An isotropic grid along the patient's axes.

In this package, points and vectors are LPS mm in the order of the arrays' axes: (z, y, x).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.modelling.trilinear import interpolated, inverse_steps


def transformed(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 3) points or indexes in this order, under a 4 x 4 matrix for `[x, y, z, 1]`."""
    return points @ affine[2::-1, 2::-1].T + affine[2::-1, 3]


@dataclass(frozen=True)
class Grid:
    """Voxel (k, j, i) is centred at `origin + spacing * (k, j, i)`."""

    shape: tuple[int, int, int]
    spacing: float
    origin: np.ndarray

    @classmethod
    def covering(cls, points: np.ndarray, spacing: float) -> Grid:
        """The smallest grid around (point, 3) points."""
        low, high = points.min(axis=0), points.max(axis=0)
        shape = np.maximum(np.ceil((high - low) / spacing - 1e-6), 1).astype(int) + 1
        return cls(tuple(shape.tolist()), spacing, (low + high - spacing * (shape - 1)) / 2)

    @classmethod
    def of(cls, shape: tuple[int, ...], affine: np.ndarray) -> Grid:
        """The one with this `affine`."""
        depth, rows, cols = shape
        return cls((depth, rows, cols), float(affine[0][0]), np.array(affine)[2::-1, 3])

    @property
    def affine(self) -> np.ndarray:
        """Takes `[x, y, z, 1]` indexes to LPS mm."""
        affine = np.diag([self.spacing] * 3 + [1.0])
        affine[:3, 3] = self.origin[::-1]
        return affine

    def corners(self) -> np.ndarray:
        """The (2, 3) centres of its first and last voxels."""
        return self.origin + self.spacing * np.outer([0, 1], np.subtract(self.shape, 1))

    def points(self) -> np.ndarray:
        """The (z, y, x, 3) centres of the voxels."""
        return self.origin + self.spacing * np.moveaxis(np.indices(self.shape), 0, -1)

    def indexing(self, place: np.ndarray) -> np.ndarray:
        """From a matrix that takes (..., col, 1) to a point, the one that takes it to an index."""
        shift = np.outer(self.origin, np.eye(place.shape[1])[-1])
        return np.ascontiguousarray((place - shift) / self.spacing, np.float32)

    def sampled(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(z, y, x, ...) values on this grid, interpolated linearly at (..., 3) points."""
        channels = np.ascontiguousarray(values, np.float32).reshape(*self.shape, -1)
        found = interpolated(channels, self._indexes(points))
        return found.reshape(*points.shape[:-1], *values.shape[3:])

    def inverted(self, field: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The p for which `p + field(p)` is each of these points."""
        return points + self.inverse_at(field, points)

    def inverse_at(self, field: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The float32 step from each of these points to that p."""
        in_voxels = np.ascontiguousarray(field / self.spacing, np.float32)
        steps = inverse_steps(in_voxels, self._indexes(points))
        return np.float32(self.spacing) * steps.reshape(points.shape)

    def _indexes(self, points: np.ndarray) -> np.ndarray:
        indexes = np.subtract(points, self.origin, dtype=np.float32, order="C")
        return indexes.reshape(-1, 3) / np.float32(self.spacing)

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (..., 3) points lies in one of its voxels."""
        middle = (np.array(self.shape, np.float32) - 1) / 2
        z, y, x = (np.abs(self._indexes(points) - middle) <= middle + 0.5).T
        return (z & y & x).reshape(points.shape[:-1])

    def resampled(self, values: np.ndarray, onto: Grid) -> np.ndarray:
        """Values interpolated at every voxel of another grid, one axis at a time."""
        for axis, (own, other) in enumerate(zip(self.shape, onto.shape, strict=True)):
            places = onto.origin[axis] - self.origin[axis] + onto.spacing * np.arange(other)
            index = np.clip(places / self.spacing, 0, own - 1)
            below = np.minimum(index.astype(int), own - 2)
            share = (index - below).astype(values.dtype)
            share = share.reshape(-1, *[1] * (values.ndim - axis - 1))
            values = values.take(below, axis) * (1 - share) + values.take(below + 1, axis) * share
        return values
