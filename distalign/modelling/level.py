"""The fit at one resolution: Gauss-Newton steps on the anatomy, the fields and the shots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from distalign.data.geometry import spacing
from distalign.data.stack import Stack
from distalign.modelling.grid import Grid
from distalign.modelling.profile import profile_kernel, thickness_mm, through_profile
from distalign.modelling.projection import project
from distalign.modelling.shots import Shots
from distalign.modelling.variation import add_laplacian, degree, solved, stiffness
from distalign.motion.appearance import blurred, shrunk

_NOTHING = np.zeros((0, 0), np.float32)
# Empirical, from development on phantoms, a real chest and real livers. Tissue is about 1 bright.
_CAUCHY_SDS, _LEAST_SD = 15, 0.005
_IMAGE_ROUNDING = 0.03
_FIELD_VARIATION, _FIELD_ROUNDING, _FIELD_STEPS = 0.8, 0.005, 25  # the second is a strain
_INDEPENDENT_SHARE = 0.05  # of a picture's pixels, since errors of the model are smooth
_COEFFICIENT_SDS, _GAIN_SD = (0.2, 0.3), 1.0  # about the signals, whose own SDs are 1


@dataclass
class Slice:
    """A slice's shots, and what is fitted of each."""

    stack: int
    shots: Shots
    signals: np.ndarray  # (shot, mode)
    coefficients: np.ndarray  # the same, refined
    gains: np.ndarray  # (shot,), which take its pixels to the anatomy's unit


@dataclass
class Estimate:
    """Pixel x of a shot shows `anatomy` at `x + coefficients @ fields(x)`."""

    grid: Grid
    anatomy: np.ndarray
    field_grid: Grid
    fields: np.ndarray  # (z, y, x, mode x 3) mm
    sd: float = 1.0  # of the residuals


@dataclass(frozen=True)
class Solver:
    """How the anatomy is solved for after a pass."""

    variation: float  # the weight of its total variation, in SDs of the residuals
    steps: int


class Level:
    """All slices' pictures at about the resolution of the estimate's grid. It changes both."""

    def __init__(
        self, slices: Sequence[Slice], stacks: Sequence[Stack], estimate: Estimate, sigma: float
    ) -> None:
        self.slices, self.estimate, voxel = slices, estimate, estimate.grid.spacing
        self.kernels = [profile_kernel(stack, voxel) for stack in stacks]
        self.pictures, self._places, self._weights = [], [], []
        for own in slices:
            stack, pixels = stacks[own.stack], own.shots.pixels
            steps = spacing(stack.affine)[1:]
            factor = int(np.clip(voxel / steps.mean() + 0.3, 1, min(pixels.shape[1:])))
            pixels = shrunk(pixels, factor) if factor > 1 else pixels
            pixels = blurred(pixels, sigma) if sigma else pixels
            self.pictures.append(np.ascontiguousarray(pixels.transpose(1, 2, 0)))
            middle = (factor - 1) / 2
            self._places.append(
                own.shots.place @ [[factor, 0, middle], [0, factor, middle], [0, 0, 1]]
            )
            # A voxel that one stack covers gets a total weight of 1.
            voxels = thickness_mm(stack) * steps.prod() * factor**2 / voxel**3
            self._weights.append(voxels * own.shots.counts / len(own.shots.frames))

    def improve(self, solver: Solver, fields: bool = False, held_out: bool = False) -> None:
        """One pass for the anatomy, and perhaps for the `fields`."""
        estimate, unknowns = self.estimate, self.estimate.fields.shape[-1]
        sums = [np.zeros((estimate.anatomy.size, 2), np.float32) for _ in self.kernels]
        cells = estimate.fields.size // unknowns * fields
        for_fields = np.zeros((cells, unknowns * (unknowns + 3) // 2), np.float32)
        sizes = [np.abs(own[::2, ::2]).mean() for own, _ in self._pass(held_out, sums, for_fields)]
        estimate.sd = max(float(np.sqrt(np.pi / 2) * np.mean(sizes)), _LEAST_SD)
        if fields:
            self._improve_fields(*_unpacked(for_fields, unknowns))
        self._improve_anatomy(sums, solver)

    def improve_shots(self, coefficients: bool) -> None:
        """One pass for each shot's gain, and perhaps its `coefficients`."""
        sds = np.r_[np.array(_COEFFICIENT_SDS) * (1 if coefficients else 1e-4), _GAIN_SD]
        changes = []
        for own, weights, (_, sums) in zip(
            self.slices, self._weights, self._pass(True, for_frames=True), strict=True
        ):
            share = _INDEPENDENT_SHARE / self.estimate.sd**2 / weights
            matrix, rhs = _unpacked(sums * share[:, None], len(sds))
            rhs[:, :-1] += (own.signals - own.coefficients) / sds[:-1] ** 2
            step = np.linalg.solve(matrix + np.diag(sds**-2), rhs[..., None])[..., 0]
            # A slice's gain and offset trade against its own part of the fields and the anatomy,
            # so they stay as the breathing state calibrated them.
            change = own.coefficients + step[:, :-1] - own.signals
            line = np.c_[np.ones(len(change)), own.signals[:, 0]]
            own.coefficients = own.signals + change - line @ np.linalg.lstsq(line, change)[0]
            changes.append(-np.clip(step[:, -1], -0.5, 0.5))
        # So does its brightness. That of a further stack is set by the first.
        stacks = np.array([own.stack for own in self.slices])
        shared = np.bincount(stacks, [one.mean() for one in changes]) / np.bincount(stacks)
        for own, change in zip(self.slices, changes, strict=True):
            own.gains = own.gains * np.exp(change - change.mean() + shared[own.stack] - shared[0])

    def residuals(self) -> Iterator[np.ndarray]:
        """Each slice's (row, col, shot) pictures less their predictions; 0 outside a mask."""
        return (residuals for residuals, _ in self._pass(True))

    def _pass(
        self,
        held_out: bool,
        for_anatomy: Sequence[np.ndarray] = (),
        for_fields: np.ndarray = _NOTHING,
        for_frames: bool = False,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        estimate, f32 = self.estimate, np.float32
        blurs = [through_profile(estimate.anatomy, kernel) for kernel in self.kernels]
        fields = estimate.fields / f32(estimate.grid.spacing)
        for own, pixels, place, weights in zip(
            self.slices, self.pictures, self._places, self._weights, strict=True
        ):
            shots, modes = own.coefficients.shape
            sums = np.zeros((shots * for_frames, (modes + 1) * (modes + 4) // 2), f32)
            residuals = np.zeros_like(pixels)
            project(
                pixels,
                own.coefficients.astype(f32),
                own.gains.astype(f32),
                (weights * (held_out | ~own.shots.held_out)).astype(f32),
                f32(_CAUCHY_SDS * estimate.sd),
                estimate.grid.indexing(place),
                blurs[own.stack],
                estimate.field_grid.indexing(place),
                fields,
                for_anatomy[own.stack] if for_anatomy else _NOTHING,
                for_fields,
                sums,
                residuals,
            )
            yield residuals, sums

    def _improve_anatomy(self, sums: Sequence[np.ndarray], solver: Solver) -> None:
        """The weights stand in for the normal matrix, which they bound, so no pass is needed."""
        estimate = self.estimate
        anatomy = estimate.anatomy[..., None]
        residuals, weights = (
            [own[:, k].reshape(estimate.anatomy.shape).copy() for own in sums] for k in (0, 1)
        )

        def gathered(volumes: Sequence[np.ndarray]) -> np.ndarray:
            first, *others = map(through_profile, volumes, self.kernels)
            return sum(others, first)[..., None]

        def matrix(step: np.ndarray) -> np.ndarray:
            pairs = zip(weights, self.kernels, strict=True)
            seen = [own * through_profile(step[..., 0], kernel) for own, kernel in pairs]
            return add_laplacian(step, links, gathered(seen))

        links = stiffness(anatomy, solver.variation * estimate.sd, _IMAGE_ROUNDING)
        diagonal = gathered(weights) + degree(links)
        rhs = add_laplacian(-anatomy, links, gathered(residuals))
        estimate.anatomy = (anatomy + solved(matrix, rhs, diagonal, solver.steps))[..., 0]

    def _improve_fields(self, blocks: np.ndarray, rhs: np.ndarray) -> None:
        estimate, fields = self.estimate, self.estimate.fields
        voxel, cell = estimate.grid.spacing, estimate.field_grid.spacing
        # From sums over voxels, in voxels, to means over a cell, in mm.
        scale = np.float32((voxel / cell) ** 3 / estimate.sd**2 / voxel)
        blocks, rhs = blocks * (scale / np.float32(voxel)), (rhs * scale).reshape(fields.shape)
        links = stiffness(fields, _FIELD_VARIATION / cell, _FIELD_ROUNDING * cell)

        def matrix(step: np.ndarray) -> np.ndarray:
            seen = np.einsum("nij,nj->ni", blocks, step.reshape(len(blocks), -1))
            return add_laplacian(step, links, seen.reshape(step.shape))

        diagonal = np.einsum("nii->ni", blocks).reshape(fields.shape) + degree(links)
        step = solved(matrix, add_laplacian(-fields, links, rhs), diagonal, _FIELD_STEPS)
        estimate.fields = fields + step


def _unpacked(sums: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrices and right-hand sides of normal equations as `project` packs them."""
    rows, cols = np.tril_indices(size)
    matrices = np.empty((len(sums), size, size), sums.dtype)
    matrices[:, rows, cols] = matrices[:, cols, rows] = sums[:, : len(rows)]
    return matrices, sums[:, len(rows) :].copy()
