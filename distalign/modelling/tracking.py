"""Where a point or a mask goes, and the volume that a mask sweeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distalign.data.stack import Stack
from distalign.data.structure import Structure
from distalign.errors import DataError
from distalign.manifold.sampling import evenly_spaced, farthest_point_sample
from distalign.modelling.extent import scanned
from distalign.modelling.forward import Motion
from distalign.modelling.grid import Grid, transformed
from distalign.modelling.trilinear import interpolated

_SAMPLES, _PROBES = 20_000, 12  # of a mask's voxels: for its mean motion; to tell states apart
_SWEPT_STATES = 80  # far-apart frames, which stand for all
_MOST_OUTSIDE = 0.02  # of a mask

Box = tuple[slice, slice, slice]


@dataclass(frozen=True)
class Tracked:
    """A structure in a model."""

    structure: Structure
    motion: Motion
    drawn_at: np.ndarray  # the (mode,) coefficients of the picture that it was drawn on
    points: np.ndarray  # (point, 3), an even sample of it in the mid-position

    @classmethod
    def of(
        cls, structure: Structure, motion: Motion, drawn_at: np.ndarray, stacks: Sequence[Stack]
    ) -> Tracked:
        """It must lie in the `stacks` that were modelled."""
        index = np.zeros((1, 3)) if structure.mask is None else np.argwhere(structure.mask)
        index = np.random.default_rng(0).permutation(index)[:_SAMPLES]
        drawn = transformed(structure.affine, index)
        if (~scanned(stacks, drawn, motion.grid.spacing / 2)).mean() > _MOST_OUTSIDE:
            place = ", ".join(f"{mm:.0f}" for mm in drawn.mean(axis=0)[::-1])
            raise DataError(
                f"{structure.name!r}, at LPS {place} mm, lies outside its slices, or partly so"
            )
        return cls(structure, motion, drawn_at, motion.origins(drawn, drawn_at))

    def modes(self) -> np.ndarray:
        """(point, mode, 3)"""
        return self.motion.grid.sampled(self.motion.modes, self.points)

    def path(self, coefficients: np.ndarray) -> np.ndarray:
        """The (state, 3) places of its centre."""
        return self.points.mean(axis=0) + coefficients @ self.modes().mean(axis=0, dtype=float)

    def extreme_states(self, coefficients: np.ndarray) -> np.ndarray:
        """Those of (frame, mode) coefficients that take it farthest apart."""
        probes = self.modes()[evenly_spaced(len(self.points), _PROBES)]
        moved = np.einsum("fm,pma->fpa", coefficients, probes).reshape(len(coefficients), -1)
        return coefficients[farthest_point_sample(moved, _SWEPT_STATES)]

    def masks(self, states: np.ndarray, grid: Grid) -> tuple[Box, np.ndarray]:
        """A box of the grid, and the (state, z, y, x) masks in it of (state, mode) coefficients."""
        mask, affine = self.structure.mask, self.structure.affine
        assert mask is not None
        box, part = self._box(states, grid)
        cells = Grid.covering(part.corners(), self.motion.grid.spacing / 2)
        nodes, voxels, to_index = cells.points(), part.points(), np.linalg.inv(affine)
        values, drawing = mask.astype(np.float32)[..., None], self.motion.field(self.drawn_at)
        modes = self.modes()
        found = np.empty((len(states), *part.shape), bool)
        for own, state in zip(found, states, strict=True):
            origins = self.motion.origins(nodes, state)
            drawn = origins + self.motion.grid.sampled(drawing, origins)
            index = cells.sampled(transformed(to_index, drawn), voxels)
            own[:] = (interpolated(values, index.reshape(-1, 3)) >= 0.5).reshape(own.shape)
            # Parts that are thinner than a voxel must not fall between the voxels' centres.
            moved = self.points + state @ modes
            lost = np.rint((moved[part.sampled(own, moved) == 0] - part.origin) / part.spacing)
            own[tuple(lost.clip(0, np.subtract(part.shape, 1)).astype(int).T)] = True
        return box, found

    def _box(self, states: np.ndarray, grid: Grid) -> tuple[Box, Grid]:
        """It reaches past the sample by what the sample may have missed."""
        mask, affine = self.structure.mask, self.structure.affine
        assert mask is not None
        ends = np.moveaxis(np.indices((2, 2, 2)), 0, -1).reshape(-1, 3) * (np.array(mask.shape) - 1)
        drawn = transformed(affine, ends)
        moves = np.einsum("sm,pma->spa", states - self.drawn_at, self.modes()).reshape(-1, 3)
        margin = self.motion.grid.spacing
        low = drawn.min(axis=0) + moves.min(axis=0) - margin
        high = drawn.max(axis=0) + moves.max(axis=0) + margin
        first, last = (((end - grid.origin) // grid.spacing).astype(int) for end in (low, high))
        first = np.clip(first, 0, np.subtract(grid.shape, 2))
        last = np.clip(last + 2, first + 2, grid.shape)
        z, y, x = map(slice, first, last)
        shape = tuple((last - first).tolist())
        return (z, y, x), Grid(shape, grid.spacing, grid.origin + grid.spacing * first)

    def strain(self) -> np.ndarray:
        """(point,) the most that an ordinary breath's motion changes along a mm."""
        motion = self.motion
        breath = motion.field(motion.extremes[1] - motion.extremes[0])
        steps = motion.grid.spacing / 2 * np.eye(3)
        more, less = (
            motion.grid.sampled(breath, self.points[:, None] + s) for s in (steps, -steps)
        )
        return np.linalg.norm((more - less) / motion.grid.spacing, 2, axis=(1, 2))
