"""The grid that holds all of a subject's stacks, and the limit on its size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from distalign.data.geometry import spacing
from distalign.data.stack import Stack
from distalign.errors import DataError
from distalign.modelling.grid import Grid, transformed

MAX_VOXELS, MAX_EXTENT_MM = 64_000_000, 1000
_USUAL_VOXELS = 6_000_000  # unless a spacing is asked for


def corners(stacks: Sequence[Stack]) -> np.ndarray:
    """(point, 3) around all pixels, and half a step beyond the outer slices."""
    points = []
    for stack in stacks:
        slices, _, rows, cols = stack.shape
        ends = product((0, cols - 1), (0, rows - 1), (-0.5, slices - 0.5), (1,))
        points += [stack.affine[2::-1] @ index for index in ends]
    return np.array(points)


def scanned(stacks: Sequence[Stack], points: np.ndarray, margin_mm: float) -> np.ndarray:
    """Whether each of (..., 3) points lies in any of the stacks, or this near to one."""
    found = np.zeros(points.shape[:-1], bool)
    for stack in stacks:
        index = transformed(np.linalg.inv(stack.affine), points)
        size = np.delete(stack.shape, 1)
        reach = size / 2 + margin_mm / spacing(stack.affine)
        found |= (np.abs(index - (size - 1) / 2) <= reach).all(axis=-1)
    return found


def finest_pixel_mm(stacks: Sequence[Stack]) -> float:
    return float(min(spacing(stack.affine)[1:].mean() for stack in stacks))


def level_grid(stacks: Sequence[Stack], mm: float) -> Grid:
    """One whose voxels are a whole number of pixels, and about this wide."""
    pixel = finest_pixel_mm(stacks)
    return Grid.covering(corners(stacks), pixel * max(round(mm / pixel), 1))


def quick_grid(stacks: Sequence[Stack], finest_mm: float, most: int) -> Grid:
    """One of this spacing, or wider if it would have over about `most` voxels."""
    points = corners(stacks)
    affordable_mm = float(np.cbrt(np.ptp(points, axis=0).prod() / most))
    return Grid.covering(points, max(finest_mm, affordable_mm))


def model_grid(stacks: Sequence[Stack], spacing_mm: float | None) -> Grid:
    """By default its spacing is that of the finest pixels, or as near as is quick."""
    points = corners(stacks)
    extent = np.ptp(points, axis=0)
    if extent.max() > MAX_EXTENT_MM:
        raise DataError(
            f"its slices span {extent.max():,.0f} mm, which is past the limit of "
            f"{MAX_EXTENT_MM:,}; check their geometry"
        )
    usual = quick_grid(stacks, finest_pixel_mm(stacks), _USUAL_VOXELS)
    grid = Grid.covering(points, spacing_mm) if spacing_mm else usual
    if (voxels := math.prod(grid.shape)) > MAX_VOXELS:
        raise DataError(
            f"a grid of {voxels:,} voxels is past the limit of {MAX_VOXELS:,}; use a wider spacing"
        )
    return grid
