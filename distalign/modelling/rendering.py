"""Displacement fields and pictures of any state, from a mid-position image and its motion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.modelling.forward import Motion
from distalign.modelling.grid import Grid, transformed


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
        # It reaches a cell beyond the motion's, since other programs take no motion outside.
        cells = motion.grid
        depth, rows, cols = (2 * side + 3 for side in cells.shape)
        grid = Grid((depth, rows, cols), cells.spacing / 2, cells.origin - cells.spacing)
        points = grid.points()
        forward = motion.grid.sampled(coefficients @ motion.modes, points)
        backward = motion.origins(points, coefficients) - points
        return cls(grid, forward, backward.astype(np.float32))

    def rendered(
        self, grid: Grid, midposition: np.ndarray, shape: tuple[int, ...], affine: np.ndarray
    ) -> np.ndarray:
        """The (slice, row, col) volume of this state with that affine; 0 beyond the image."""
        volume = np.empty(shape, np.float32)
        first = transformed(affine, np.dstack([np.zeros(shape[1:]), *np.indices(shape[1:])]))
        for number, picture in enumerate(volume):
            points = first + number * affine[2::-1, 2]
            origins = points + self.grid.sampled(self.backward, points)
            picture[:] = grid.sampled(midposition, origins) * grid.holds(origins)
        return volume
