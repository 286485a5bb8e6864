"""Patches at one level of smoothing, in a form that compiled loops can sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage

from distalign.compiled import compiled
from distalign.data.patches import Patch
from distalign.fusion.registration.rigid import applied, translation

# Where more of a Gaussian than this falls outside the mask, its mean is that of another place.
_OUTSIDE = 0.1
_LEAST_WIDTH = 1.5  # of the Gaussian, in the pixels that are kept: a smooth picture needs fewer
_MOST_POINTS = 800  # of a patch
INDEPENDENT = 1.4  # points this many widths apart have noise of their own


@dataclass(frozen=True)
class Level:
    """Smoothed patches, end to end. A 2D patch is a volume of one slice."""

    width: float  # of the Gaussian
    values: np.ndarray  # float32, NaN where there is no sound value
    starts: np.ndarray  # (patch + 1,) in `values`
    shapes: np.ndarray  # (patch, 3)
    to_pixels: np.ndarray  # (patch, axis + 1, axis + 1): from the frame, before any correction
    _points: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, patches: Sequence[Patch], frames: np.ndarray, width: float) -> Level:
        """`frames` take each patch's grid to the frame."""
        widths = width / np.linalg.norm(frames[0, :-1, :-1], axis=0)
        steps = np.maximum(widths / _LEAST_WIDTH, 1).astype(int)
        pictures = [smoothed(patch, widths, steps) for patch in patches]
        return cls(
            width,
            np.concatenate([picture.ravel() for picture in pictures]),
            np.cumsum([0, *(picture.size for picture in pictures)]),
            np.array([(1, *picture.shape)[-3:] for picture in pictures]),
            np.linalg.inv(frames @ to_grids(patches, steps)),
        )

    def maps(self, corrections: np.ndarray) -> np.ndarray:
        """(patch, 3, 4) from the frame to the pixels, under corrections given as matrices."""
        return as_3d_maps(self.to_pixels @ np.linalg.inv(corrections))

    def patch(self, number: int) -> Patch:
        """One of them, on its own pixels."""
        shape = self.shapes[number, 4 - self.to_pixels.shape[1] :]
        values = self.values[self.starts[number] : self.starts[number + 1]].reshape(shape)
        return Patch((0,) * values.ndim, values, np.isfinite(values))

    def points(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Some (point, axis) places in the frame, before any correction, and a patch's values."""
        if number not in self._points:
            self._points[number] = self._chosen_points(number)
        return self._points[number]

    def _chosen_points(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        patch, to_frame = self.patch(number), np.linalg.inv(self.to_pixels[number])
        pixel = abs(np.linalg.det(to_frame))
        independent = patch.mask.sum() * pixel / (INDEPENDENT * self.width) ** patch.mask.ndim
        index = np.argwhere(patch.mask)
        index = np.random.default_rng(0).permutation(index)[: min(_MOST_POINTS, int(independent))]
        return applied(to_frame, index), patch.values[tuple(index.T)]


def smoothed(patch: Patch, widths: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A Gaussian mean of the pixels in the mask, at every few; NaN near the mask's edge."""
    both = np.stack([np.where(patch.mask, patch.values, 0), patch.mask], dtype=np.float32)
    for axis, (width, step) in enumerate(zip(widths, steps, strict=True), 1):
        both = ndimage.gaussian_filter1d(both, width, axis, mode="constant", truncate=3)
        both = both[(slice(None),) * axis + (slice(None, None, step),)]
    total, weight = both
    return total / np.where(weight > 1 - _OUTSIDE, weight, np.float32(np.nan))


def to_grids(patches: Sequence[Patch], steps: np.ndarray) -> np.ndarray:
    """(patch, axis + 1, axis + 1): from the pixels that `smoothed` gives to each patch's grid."""
    return translation(np.array([patch.start for patch in patches], float)) @ np.diag([*steps, 1])


def in_3d(points: np.ndarray) -> np.ndarray:
    """(..., 3) float32: 2D points get a depth of 0."""
    whole = np.zeros((*points.shape[:-1], 3), np.float32)
    whole[..., -points.shape[-1] :] = points
    return whole


def as_3d_maps(matrices: np.ndarray) -> np.ndarray:
    """(..., 3, 4) float32 from homogeneous matrices: those of 2D leave the depth at 0."""
    maps, axes = np.zeros((*matrices.shape[:-2], 3, 4), np.float32), matrices.shape[-1] - 1
    maps[..., -axes:, -axes - 1 :] = matrices[..., :-1, :]
    return maps


@compiled
def mapped(matrix: np.ndarray, z: Any, y: Any, x: Any) -> tuple[Any, Any, Any]:
    """A point through a (3, 4) map."""
    return (
        matrix[0, 0] * z + matrix[0, 1] * y + matrix[0, 2] * x + matrix[0, 3],
        matrix[1, 0] * z + matrix[1, 1] * y + matrix[1, 2] * x + matrix[1, 3],
        matrix[2, 0] * z + matrix[2, 1] * y + matrix[2, 2] * x + matrix[2, 3],
    )


@compiled
def sampled(
    values: np.ndarray, start: int, shape: tuple[int, int, int], point: tuple[Any, Any, Any]
) -> tuple[Any, Any, Any, Any]:
    """A picture's linear interpolant and its gradient along each axis; NaN outside."""
    (z, y, x), (depth, rows, cols), zero = point, shape, np.float32(0)
    if not (0 <= y < rows - 1 and 0 <= x < cols - 1 and (depth == 1 or 0 <= z < depth - 1)):
        return np.float32(np.nan), zero, zero, zero
    k, j, i = int(z) if depth > 1 else 0, int(y), int(x)
    z, y, x = z - np.float32(k), y - np.float32(j), x - np.float32(i)
    first = start + (k * rows + j) * cols + i
    value, down, across = _bilinear(values, first, cols, y, x)
    if depth == 1:
        return value, zero, down, across
    behind = _bilinear(values, first + rows * cols, cols, y, x)
    deeper = behind[0] - value
    return (
        value + z * deeper,
        deeper,
        down + z * (behind[1] - down),
        across + z * (behind[2] - across),
    )


@compiled
def _bilinear(values: np.ndarray, first: int, cols: int, y: Any, x: Any) -> tuple[Any, Any, Any]:
    above, below = values[np.uint64(first)], values[np.uint64(first + cols)]
    along_above = values[np.uint64(first + 1)] - above
    along_below = values[np.uint64(first + cols + 1)] - below
    above, below = above + x * along_above, below + x * along_below
    return above + y * (below - above), below - above, along_above + y * (along_below - along_above)
