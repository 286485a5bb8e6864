"""Displacement fields and pictures of any state, from a mid-position image and its motion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distalign.compiled import compiled
from distalign.modelling.forward import Motion
from distalign.modelling.grid import Grid
from distalign.modelling.trilinear import cell_of, corner_of


@dataclass(frozen=True)
class Deformation:
    """One state's (z, y, x, 3) displacements in mm, both ways."""

    motion: Motion
    coefficients: np.ndarray

    @cached_property
    def grid(self) -> Grid:
        """Twice as fine as the motion's, which the inverse needs where organs slide."""
        # It reaches a cell beyond the motion's, since other programs take no motion outside.
        cells = self.motion.grid
        depth, rows, cols = (2 * side + 3 for side in cells.shape)
        return Grid((depth, rows, cols), cells.spacing / 2, cells.origin - cells.spacing)

    def forward(self) -> np.ndarray:
        """From each point of the mid-position to where it goes."""
        return self.motion.grid.resampled(self.motion.field(self.coefficients), self.grid)

    def backward(self) -> np.ndarray:
        """From each point of this state to where it came from."""
        return self.motion.grid.inverse_at(self.motion.field(self.coefficients), self.grid.points())

    def rendered(
        self, grid: Grid, midposition: np.ndarray, shape: tuple[int, ...], affine: np.ndarray
    ) -> np.ndarray:
        """The (slice, row, col) volume of this state with that affine; 0 beyond the image."""
        volume, image = np.zeros(shape, np.float32), np.ascontiguousarray(midposition, np.float32)
        place = affine[2::-1][:, [2, 1, 0, 3]]
        steps = self.backward() / np.float32(grid.spacing)
        _pull_back(image, grid.indexing(place), steps, self.grid.indexing(place), volume)
        return volume


@compiled
def _pull_back(
    image: np.ndarray,
    to_image: np.ndarray,
    field: np.ndarray,
    to_field: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the image at each voxel's place plus the field, which is in its voxels.

    The (3, 4) matrices take a voxel's (slice, row, col, 1) to indexes of the image and the field.
    """
    values, steps, cells = image.reshape(-1), field.reshape(-1, 3), field.shape[:3]
    depth, rows, cols = image.shape
    for k, j, i in np.ndindex(out.shape):
        at = _index(to_field, k, j, i)
        cell, (z, y, x) = cell_of(at[0], at[1], at[2], cells), _index(to_image, k, j, i)
        for corner in range(8):
            index, share = corner_of(corner, cell, cells)
            z += share * steps[index, 0]
            y += share * steps[index, 1]
            x += share * steps[index, 2]
        if -0.5 <= z <= depth - 0.5 and -0.5 <= y <= rows - 0.5 and -0.5 <= x <= cols - 0.5:
            cell, value = cell_of(z, y, x, image.shape), np.float32(0)
            for corner in range(8):
                index, share = corner_of(corner, cell, image.shape)
                value += share * values[index]
            out[k, j, i] = value


@compiled
def _index(matrix: np.ndarray, k: int, j: int, i: int) -> tuple[float, float, float]:
    a, b, c = np.float32(k), np.float32(j), np.float32(i)
    return (
        matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3],
        matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3],
        matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3],
    )
