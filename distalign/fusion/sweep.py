"""The volume of a sweep, whose patches are planes that hardly meet.

A voxel between frames is interpolated along the shortest line that has a measured voxel at each
end, so nothing is extrapolated. It is the "stick" method of the PLUS Toolkit's hole filling.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy import ndimage

from distalign.compiled import compiled
from distalign.data.patches import Plane
from distalign.fusion.held_out import DISPLACED, Errors, patch_errors
from distalign.fusion.model import Pictures
from distalign.fusion.sketch import cells_of, coarse_shape
from distalign.fusion.variance import noise_variance

_TESTED = 1500  # voxels of a frame
_JUMP_MM, _JUMP = 5, 10  # a step is a jump if it is this long, and so many times the usual one
_LINES = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


class Sweep:
    """The count, sum and sum of squares of the frames at each voxel."""

    def __init__(
        self, frames: Mapping[int, Plane], shape: tuple[int, ...], basis: np.ndarray, gap: float
    ) -> None:
        """The columns of `basis` are the grid's steps, and `gap` is the longest line, in mm."""
        self._frames, self._basis, self._gap = frames, basis, gap
        self._lengths = np.linalg.norm(_LINES @ basis.T, axis=1)
        # Sums are taken about one level, or float32 would lose a small spread on a bright picture.
        self._level = np.float32(np.mean([frame.values.mean() for frame in frames.values()]))
        self._total, self._squares = np.zeros((2, *shape), np.float32)
        self._count = np.zeros(shape, np.int16)
        self._cell = int(gap / 2 / self._lengths.min()) + 1
        cells = np.zeros(coarse_shape(shape, self._cell), bool)
        for frame in frames.values():
            self._add(frame, 1)
            cells[tuple(frame.voxels.T // self._cell)] = True
        self._near = ndimage.maximum_filter(cells, 3)  # all of a gap is within half its width

    def pictures(self, region: tuple[slice, ...]) -> Pictures:
        """The mean, with its gaps filled. Each is in the region's own shape."""
        count = self._count[region].astype(np.float32)
        mean, squares = (
            sums[region] / np.maximum(count, 1) for sums in (self._total, self._squares)
        )
        spread = np.sqrt(np.maximum(squares - mean**2, 0)) * (count > 1)
        fused = (mean + self._level) * (count > 0)
        gaps = (count == 0) & self._near[cells_of(region, self._cell)]
        points = np.argwhere(gaps) + [side.start for side in region]
        fused[gaps] = np.nan_to_num(self._at(points, self._gap))
        return Pictures(fused, count, spread)

    def held_out_errors(self, count: int) -> Errors:
        """Each frame beside what the others give there. The fusion is the plain average."""
        rows = {}
        for number, frame in self._frames.items():
            where = tuple(frame.voxels.T)
            exact = self._total[where], self._squares[where], self._count[where]
            self._add(frame, -1)
            rows[number] = self._frame_errors(frame)
            self._total[where], self._squares[where], self._count[where] = exact
        return Errors.of(rows, count)

    def doubts(self) -> tuple[str, ...]:
        """A jump spoils only the frames beside it, so held-out errors hardly show one."""
        numbers, frames = list(self._frames), list(self._frames.values())
        steps = np.diff([frame.voxels.mean(axis=0) for frame in frames], axis=0)
        normals = np.array([_normal(frame) for frame in frames])[1:]
        sideways = steps - (steps * normals).sum(axis=1, keepdims=True) * normals
        mm = np.linalg.norm(sideways @ self._basis.T, axis=1)
        if not len(mm) or mm.max() <= max(_JUMP_MM, _JUMP * np.median(mm)):
            return ()
        return (f"the probe jumps {mm.max():.3g} mm sideways at patch {numbers[mm.argmax() + 1]}",)

    def noise(self) -> float:
        """Its variance, within the frames."""
        return float(np.mean([noise_variance(_face_on(frame)) for frame in self._frames.values()]))

    def _frame_errors(self, frame: Plane) -> tuple[float, ...]:
        steps = max(DISPLACED * len(frame.values) ** 0.5, 2)
        across = np.rint(steps * _normal(frame)).astype(int)
        some = np.random.default_rng(0).permutation(len(frame.values))[:_TESTED]
        reach = 2 * max(self._gap, 2 * self._lengths.max())  # without it, its gap is twice as wide
        points = frame.voxels[some].astype(int)
        predicted = self._at(points, reach)
        known = np.isfinite(predicted)
        own, predicted = frame.values[some[known]], predicted[known]
        moved = np.array([self._at(points[known] + way, reach) for way in (across, -across)])
        return patch_errors(own, predicted, predicted, moved, known[known])

    def _add(self, frame: Plane, sign: int) -> None:
        where, values = tuple(frame.voxels.T), frame.values - self._level
        self._count[where] += sign
        self._total[where] += sign * values
        self._squares[where] += sign * values**2

    def _at(self, points: np.ndarray, longest: float) -> np.ndarray:
        # One layout and one type of each argument, or Numba would compile the loop for each.
        points, found = np.ascontiguousarray(points), np.full(len(points), np.nan, np.float32)
        _interpolate(found, self._total, self._count, points, _LINES, self._lengths, float(longest))
        return found + self._level


def _normal(frame: Plane) -> np.ndarray:
    return np.linalg.eigh(np.cov(frame.voxels.T, bias=True))[1][:, 0]


def _face_on(frame: Plane) -> np.ndarray:
    """The frame as it is seen along the nearest axis to its normal; NaN where it is not."""
    flat = np.delete(frame.voxels - frame.voxels.min(axis=0), np.abs(_normal(frame)).argmax(), 1)
    picture = np.full(flat.max(axis=0) + 1, np.nan, np.float32)
    picture[tuple(flat.T)] = frame.values
    return picture


@compiled
def _interpolate(
    values: np.ndarray,
    total: np.ndarray,
    count: np.ndarray,
    points: np.ndarray,
    lines: np.ndarray,
    lengths: np.ndarray,
    longest: float,
) -> None:
    """Set the mean at each (point, 3), or else its value along the shortest line, if it has one."""
    for k in range(len(points)):
        point, shortest = (points[k, 0], points[k, 1], points[k, 2]), longest * 1.0001
        if not _inside(point, count.shape):
            continue
        if count[point]:
            values[k] = total[point] / count[point]
            continue
        for line in range(len(lines)):
            most = int(shortest / lengths[line])
            dz, dy, dx = lines[line, 0], lines[line, 1], lines[line, 2]
            ahead, there = _first_seen(count, point, (dz, dy, dx), most - 1)
            if not ahead:
                continue
            behind, here = _first_seen(count, point, (-dz, -dy, -dx), most - ahead)
            if behind:
                shortest = (ahead + behind) * lengths[line] * 0.9999
                ends = behind * total[there] / count[there] + ahead * total[here] / count[here]
                values[k] = ends / (ahead + behind)


_Voxel = tuple[int, int, int]


@compiled
def _first_seen(count: np.ndarray, point: _Voxel, step: _Voxel, most: int) -> tuple[int, _Voxel]:
    """The steps to the first measured voxel along a line, and that voxel; 0 steps if none."""
    for steps in range(1, most + 1):
        point = point[0] + step[0], point[1] + step[1], point[2] + step[2]
        if not _inside(point, count.shape):
            break
        if count[point]:
            return steps, point
    return 0, point


@compiled
def _inside(point: _Voxel, shape: tuple[int, ...]) -> bool:
    return 0 <= point[0] < shape[0] and 0 <= point[1] < shape[1] and 0 <= point[2] < shape[2]
