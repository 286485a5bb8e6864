"""Slices' pictures at one resolution, the anatomy that they show, and passes over their pixels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from distalign.data.geometry import from_coarse, spacing
from distalign.data.stack import Stack
from distalign.modelling.grid import Grid
from distalign.modelling.profile import profile_kernel, thickness_mm, through_profile
from distalign.modelling.projection import project
from distalign.modelling.shots import Shots
from distalign.modelling.variation import add_laplacian, conjugate_gradients, degree, diffusivity
from distalign.motion.appearance import shrunk

_NOTHING = np.zeros((0, 0), np.float32)
# Empirical, from development on phantoms, a real chest and real livers. Tissue is about 1 bright.
_CAUCHY_SDS, _LEAST_SD = (15, 1), 0.005
_IMAGE_ROUNDING = 0.03

Equations = tuple[np.ndarray, np.ndarray]  # (n, n, system) matrices, (n, system) right-hand sides


@dataclass
class Slice:
    """A slice's shots, and what is fitted of each."""

    stack: int
    shots: Shots
    signals: np.ndarray  # (shot, mode)
    coefficients: np.ndarray  # the same, refined
    gains: np.ndarray  # (shot,), which take its pixels to the anatomy's unit


def slices_of(
    shots: Sequence[Sequence[Shots]], signals: Sequence[np.ndarray], units: Sequence[float]
) -> list[Slice]:
    """Those of all stacks, from each one's (slice, frame, mode) signals and tissue's brightness."""
    slices = []
    for number, unit in enumerate(units):
        for own, by_frame in zip(shots[number], signals[number], strict=True):
            start = own.averaged(by_frame[own.frames])
            slices.append(Slice(number, own, start, start.copy(), np.full(len(start), 1 / unit)))
    return slices


@dataclass
class Fields:
    """Pixel x of a shot shows the anatomy at `x + coefficients @ values(x)`."""

    grid: Grid
    values: np.ndarray  # (z, y, x, mode x 3) mm

    def on(self, grid: Grid) -> Fields:
        return Fields(grid, self.grid.resampled(self.values, grid))

    def with_modes(self, values: np.ndarray) -> Fields:
        """With further modes, which may be given for one point and are then uniform."""
        more = np.broadcast_to(values.astype(np.float32), (*self.grid.shape, values.shape[-1]))
        return Fields(self.grid, np.concatenate([self.values, more], axis=-1))


@dataclass
class Anatomy:
    grid: Grid
    values: np.ndarray  # (z, y, x)
    sd: float = 1.0  # of the residuals that it leaves

    @classmethod
    def blank(cls, grid: Grid) -> Anatomy:
        return cls(grid, np.zeros(grid.shape, np.float32))

    def on(self, grid: Grid) -> Anatomy:
        return Anatomy(grid, self.grid.resampled(self.values, grid), self.sd)


@dataclass(frozen=True)
class Solver:
    """How the anatomy is solved for after a pass."""

    variation: float  # the weight of its total variation, in SDs of the residuals
    steps: int


class Level:
    """The pictures of slices that show one `anatomy`, at about its resolution. It changes that.

    `filtered` is applied to each slice's (shot, row, col) pictures.
    """

    def __init__(
        self,
        slices: Sequence[Slice],
        stacks: Sequence[Stack],
        anatomy: Anatomy,
        filtered: Callable[[np.ndarray, Stack], np.ndarray] | None = None,
    ) -> None:
        self.slices, self.anatomy, voxel = slices, anatomy, anatomy.grid.spacing
        self._kernels = {k: profile_kernel(stacks[k], voxel) for k in {s.stack for s in slices}}
        self.pictures, self._shrinking, self._weights = [], [], []
        for own in slices:
            stack, pixels = stacks[own.stack], own.shots.pixels
            steps = spacing(stack.affine)[1:]
            factor = int(np.clip(voxel / steps.mean() + 0.3, 1, min(pixels.shape[1:])))
            pixels = shrunk(pixels, factor) if factor > 1 else pixels
            pixels = pixels * own.gains.astype(np.float32)[:, None, None]
            pixels = filtered(pixels, stack) if filtered else pixels
            self.pictures.append(np.ascontiguousarray(pixels.transpose(1, 2, 0)))
            self._shrinking.append(from_coarse(factor, factor))
            # A voxel that one stack covers gets a total weight of 1.
            voxels = thickness_mm(stack) * steps.prod() * factor**2 / voxel**3
            self._weights.append(voxels * own.shots.counts / len(own.shots.frames))

    @property
    def places(self) -> list[np.ndarray]:
        """For each slice, the matrix that takes (row, col, 1) of its pictures to a point."""
        return [s.shots.place @ m for s, m in zip(self.slices, self._shrinking, strict=True)]

    def as_seen(self) -> dict[int, np.ndarray]:
        """The anatomy through each stack's slice profile."""
        return {k: through_profile(self.anatomy.values, one) for k, one in self._kernels.items()}

    def improve(self, fields: Fields, solver: Solver, held_out: bool = False) -> None:
        """One pass for the anatomy."""
        self._improve(fields, solver, held_out, _NOTHING)

    def improve_with_fields(self, fields: Fields, solver: Solver) -> Equations:
        """The same, and from that pass the normal equations of a step in mm of each cell's fields.

        They are means over the cell, in units of the residuals' variance.
        """
        unknowns, voxel = fields.values.shape[-1], self.anatomy.grid.spacing
        sums = np.zeros((fields.values.size // unknowns, _entries(unknowns)), np.float32)
        self._improve(fields, solver, False, sums)
        sums *= np.float32((voxel / fields.grid.spacing) ** 3 / self.anatomy.sd**2 / voxel)
        matrices, rhs = _unpacked(sums, unknowns)
        return matrices / np.float32(voxel), rhs

    def shot_equations(self, fields: Fields) -> Iterator[Equations]:
        """For each slice, those of each shot's coefficients and brightness, shots first."""
        passed = self._pass(fields, True, for_frames=True)
        for own, weights, (_, sums) in zip(self.slices, self._weights, passed, strict=True):
            scaled = sums / self.anatomy.sd**2 / weights[:, None]
            matrices, rhs = _unpacked(scaled, own.coefficients.shape[1] + 1)
            yield matrices.T, rhs.T

    def brighten(self, factors: Sequence[np.ndarray]) -> None:
        """Multiply each slice's (shot,) gains."""
        for own, pictures, factor in zip(self.slices, self.pictures, factors, strict=True):
            own.gains = own.gains * factor
            pictures *= factor.astype(np.float32)

    def residuals(self, fields: Fields) -> Iterator[np.ndarray]:
        """Each slice's (row, col, shot) pictures less their predictions; 0 outside a mask."""
        return (residuals for residuals, _ in self._pass(fields, True))

    def _improve(
        self, fields: Fields, solver: Solver, held_out: bool, for_fields: np.ndarray
    ) -> None:
        sums = {k: np.zeros((self.anatomy.values.size, 2), np.float32) for k in self._kernels}
        total, count = 0.0, 1
        for residuals, _ in self._pass(fields, held_out, sums, for_fields):
            sample = np.abs(residuals[::2, ::2])
            total += float(sample.sum())
            count += int(np.count_nonzero(sample[..., 0])) * sample.shape[-1]
        self.anatomy.sd = max(np.sqrt(np.pi / 2) * total / count, _LEAST_SD)
        self._solve(list(sums.values()), solver)

    def _pass(
        self,
        fields: Fields,
        held_out: bool,
        for_anatomy: dict[int, np.ndarray] | None = None,
        for_fields: np.ndarray = _NOTHING,
        for_frames: bool = False,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        anatomy, seen, f32 = self.anatomy, self.as_seen(), np.float32
        in_voxels = fields.values / f32(anatomy.grid.spacing)
        for own, pixels, place, weights in zip(
            self.slices, self.pictures, self.places, self._weights, strict=True
        ):
            shots, modes = own.coefficients.shape
            sums = np.zeros((shots * for_frames, _entries(modes + 1)), f32)
            residuals = np.zeros(pixels.shape, f32)
            project(
                pixels,
                np.ascontiguousarray(own.coefficients.T, f32),
                (weights * (held_out | ~own.shots.held_out)).astype(f32),
                np.multiply(_CAUCHY_SDS, anatomy.sd, dtype=f32),
                anatomy.grid.indexing(place),
                seen[own.stack],
                fields.grid.indexing(place),
                in_voxels,
                for_anatomy[own.stack] if for_anatomy else _NOTHING,
                for_fields,
                sums,
                residuals,
            )
            yield residuals, sums

    def _solve(self, sums: Sequence[np.ndarray], solver: Solver) -> None:
        """The weights stand in for the normal matrix, which they bound, so no pass is needed."""
        values, kernels = self.anatomy.values[None], self._kernels.values()
        residuals, weights = (
            [own[:, k].reshape(values.shape[1:]).copy() for own in sums] for k in (0, 1)
        )

        def gathered(volumes: Sequence[np.ndarray]) -> np.ndarray:
            first, *others = map(through_profile, volumes, kernels)
            return sum(others, first)[None]

        def matrix(step: np.ndarray) -> np.ndarray:
            pairs = zip(weights, kernels, strict=True)
            seen = [own * through_profile(step[0], kernel) for own, kernel in pairs]
            return add_laplacian(step, links, gathered(seen))

        links = diffusivity(values, solver.variation * self.anatomy.sd, _IMAGE_ROUNDING)
        diagonal = gathered(weights) + degree(links)
        rhs = add_laplacian(-values, links, gathered(residuals))
        step = conjugate_gradients(matrix, rhs, diagonal, solver.steps)
        self.anatomy.values = (values + step)[0]


def _entries(unknowns: int) -> int:
    """The length of normal equations as `project` packs them."""
    return unknowns * (unknowns + 3) // 2


def _unpacked(sums: np.ndarray, size: int) -> Equations:
    entry, (rows, cols) = np.empty((size, size), int), np.tril_indices(size)
    entry[rows, cols] = entry[cols, rows] = range(len(rows))
    entries = np.ascontiguousarray(sums.T)
    return entries[entry], entries[len(rows) :]
