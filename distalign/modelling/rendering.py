"""Displacement fields and pictures of any state, from a mid-position image and its motion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.modelling.forward import Motion
from distalign.modelling.grid import Grid


@dataclass(frozen=True)
class Deformation:
    """One state's (z, y, x, 3) displacements in mm, both ways.

    The grid is twice as fine as the motion's, which the inverse needs where organs slide.
    """

    grid: Grid
    forward: np.ndarray  # from each point of the mid-position to where it goes
    backward: np.ndarray  # from each point of this state to where it came from

    @classmethod
    def of(cls, motion: Motion, coefficients: np.ndarray) -> Deformation:
        grid = cls.grid_for(motion)
        points = grid.points()
        forward = motion.grid.sampled(coefficients @ motion.modes, points)
        return cls(
            grid, forward, (motion.origins(points, coefficients) - points).astype(np.float32)
        )

    @staticmethod
    def grid_for(motion: Motion) -> Grid:
        """It reaches a cell beyond the motion's, since other programs take no motion outside."""
        own = motion.grid
        depth, rows, cols = (2 * side + 3 for side in own.shape)
        return Grid((depth, rows, cols), own.spacing / 2, own.origin - own.spacing)

    def rendered(
        self, grid: Grid, midposition: np.ndarray, shape: tuple[int, ...], affine: np.ndarray
    ) -> np.ndarray:
        """The (slice, row, col) volume of this state with that affine; 0 beyond the image."""
        volume = np.empty(shape, np.float32)
        first = voxel_centres((1, *shape[1:]), affine)[0]
        for number, picture in enumerate(volume):
            points = first + number * affine[2::-1, 2]
            origins = points + self.grid.sampled(self.backward, points)
            picture[:] = grid.sampled(midposition, origins) * grid.holds(origins)
        return volume


def voxel_centres(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """The (slice, row, col, 3) points of a volume with a `[col, row, slice, 1]` affine."""
    return np.moveaxis(np.indices(shape), 0, -1) @ affine[2::-1, 2::-1].T + affine[2::-1, 3]
