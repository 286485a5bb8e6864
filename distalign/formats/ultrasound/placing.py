"""A grid that holds every patch, and the two ways of putting pixels on it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from distalign.data.patches import MAX_GRID, Footprint, Patch, Plane, bounds
from distalign.errors import DataError
from distalign.fusion.registration.resampling import resampled

SAME_PLACE = 0.01  # pixels: headers round their geometry


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]  # ([depth,] row, col)
    affine: np.ndarray  # [col, row, depth, 1] -> mm


def corners(shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
    """The (corner, 3) places to which an affine takes an image's outermost pixels."""
    size = (*shape[::-1], 1)[:3]
    return np.array(list(product(*((0, n - 1) for n in size)))) @ affine[:3, :3].T + affine[:3, 3]


def grid_around(points: np.ndarray, lattice: np.ndarray, axes: int) -> Grid:
    """The box of a lattice (an affine) that holds the nearest pixel to each (point, 3) in mm."""
    index = np.rint(np.linalg.solve(lattice[:3, :3], (points - lattice[:3, 3]).T))[:axes]
    size = np.ptp(index, axis=1) + 1
    if not (size < 1e15).all():
        raise DataError("the patches lie impossibly far apart: check the transforms and spacing")
    if size.prod() > MAX_GRID:
        extent = size * np.linalg.norm(lattice[:3, :axes], axis=0)
        fits = (extent.prod() / MAX_GRID) ** (1 / axes)
        while (extent / float(f"{fits:.2g}") + 2).prod() > MAX_GRID:
            fits *= 1.02
        raise DataError(
            f"a grid of {' x '.join(f'{n:.0f}' for n in size)} pixels "
            f"({' x '.join(f'{n:.0f}' for n in extent)} mm) is past the limit of {MAX_GRID:,}: "
            f"a spacing of {fits:.2g} mm or more fits; check the transforms if this is a surprise"
        )
    affine = lattice.copy()
    affine[:3, 3] += lattice[:3, :axes] @ index.min(axis=1)
    return Grid(tuple(int(n) for n in size[::-1]), affine)


def footprint(
    images: Iterable[tuple[Sequence[int], np.ndarray]], grid: Grid, reading: int
) -> Footprint:
    """The most that any image, given as its shape and affine, takes up on the grid."""
    box = covered = 1.0
    for shape, affine in images:
        to_grid = np.linalg.solve(grid.affine, affine)
        steps = to_grid[:3, : len(shape)]
        box = max(box, (np.ptp(corners(shape, to_grid), axis=0) + 1).prod())
        covered = max(covered, math.prod(shape) * np.sqrt(abs(np.linalg.det(steps.T @ steps))))
    return Footprint(int(box), int(min(covered, box)), reading)


def shift_onto(grid: Grid, shape: Sequence[int], affine: np.ndarray) -> tuple[int, ...] | None:
    """Where an image starts, if its pixels are the grid's own."""
    placed = corners(shape, np.linalg.solve(grid.affine, affine))
    start = np.rint(placed[0])
    if np.abs(placed - start - corners(shape, np.eye(4))).max() > SAME_PLACE:
        return None
    return tuple(int(n) for n in start[: len(shape)][::-1])


def on_grid(values: np.ndarray, mask: np.ndarray, affine: np.ndarray, grid: Grid) -> Patch:
    """An image on a grid of as many axes, interpolated only if its pixels are not the grid's."""
    box = bounds(mask) or (slice(0, 0),) * mask.ndim
    inside = np.where(mask[box], values[box], 0).astype(np.float32)
    patch = Patch(tuple(side.start for side in box), inside, mask[box].copy())
    if not patch.mask.size:
        return patch
    if (shift := shift_onto(grid, mask.shape, affine)) is not None:
        return Patch(tuple(np.add(shift, patch.start).tolist()), patch.values, patch.mask)
    order = [*reversed(range(mask.ndim)), 3]
    return resampled(patch, np.linalg.solve(grid.affine, affine)[np.ix_(order, order)], grid.shape)


def compounded(values: np.ndarray, mask: np.ndarray, affine: np.ndarray, grid: Grid) -> Plane:
    """A 2D frame on a 3D grid: each voxel is the mean of the pixels nearest to it."""
    rows, cols = np.nonzero(mask & np.isfinite(values))
    to_grid = np.linalg.solve(grid.affine, affine)[2::-1]
    index = np.rint(to_grid[:, :1] * cols + to_grid[:, 1:2] * rows + to_grid[:, 3:]).astype(int)
    flat = np.ravel_multi_index(tuple(index), grid.shape, "clip")  # ties at the grid's edge
    hit, voxel = np.unique(flat, return_inverse=True)
    means = np.bincount(voxel, values[rows, cols]) / np.bincount(voxel)
    voxels = np.stack(np.unravel_index(hit, grid.shape), axis=1, dtype=np.int32)
    return Plane(voxels, means.astype(np.float32))
