"""Fitting the model, from coarse to fine (after McClelland et al., Phys. Med. Biol. 62, 2017).

The signals have zero mean, so errors of the anatomy hardly mix with those of the fields, and the
two can be improved in the same pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distalign.data.stack import Stack
from distalign.modelling.extent import corners, finest_pixel_mm
from distalign.modelling.forward import Motion, forward_motion
from distalign.modelling.grid import Grid
from distalign.modelling.held_out import HeldOut, held_out_misfit
from distalign.modelling.level import Estimate, Level, Slice, Solver
from distalign.modelling.shots import Shots

CELL_MM = 7.5  # between the points of the fields
# Empirical, from development on phantoms, a real chest and real livers.
_ROUNDS = {10.0: 12, 5.0: 10, 2.5: 4}  # at each resolution in mm
_COEFFICIENTS_FROM_MM, _SIGMA = 7.0, 0.8  # the second smooths the pictures, in their pixels
# While the motion is fitted, a smoothed anatomy would leave residuals that drag the fields.
_FIRST, _FOR_MOTION, _FOR_THE_IMAGE = Solver(0.015, 16), Solver(0.015, 8), Solver(0.3, 20)
_FINAL_ROUNDS = 3
_AIR_QUANTILE, _AIR_SHARE, _MOST_AIR = 0.1, 0.8, 0.3


@dataclass(frozen=True)
class Model:
    """A subject's anatomy at its time-averaged position, and how it moves."""

    grid: Grid
    midposition: np.ndarray  # in the unit of the first stack's pixels
    motion: Motion
    coefficients: list[np.ndarray]  # for each stack (slice, frame, mode); NaN if left out
    held_out: HeldOut


def fit_model(
    shots: Sequence[Sequence[Shots]],
    signals: Sequence[np.ndarray],
    stacks: Sequence[Stack],
    grid: Grid,
) -> Model:
    """Each stack has `shots` for every slice, and (slice, frame, mode) `signals`."""
    units, slices = list(map(_tissue_level, shots)), []
    for number, own_shots in enumerate(shots):
        for own, signal in zip(own_shots, signals[number], strict=True):
            start = own.averaged(signal[own.frames])
            slices.append(Slice(number, own, start, start, np.full(len(start), 1 / units[number])))

    level = _fit_motion(slices, stacks)
    held_out, estimate = held_out_misfit(level), level.estimate
    del level
    refined = _by_frame(slices, signals)
    motion, coefficients, shift = forward_motion(estimate.field_grid, estimate.fields, refined)

    # One more mode, the same in every shot, takes the anatomy to its time-averaged position.
    slices = [replace(s, coefficients=np.c_[s.coefficients, np.ones(len(s.gains))]) for s in slices]
    fields = np.concatenate([estimate.fields, shift], axis=-1)
    anatomy = estimate.grid.resampled(estimate.anatomy, grid)
    level = Level(slices, stacks, replace(estimate, grid=grid, anatomy=anatomy, fields=fields), 0)
    for _ in range(_FINAL_ROUNDS):
        level.improve(_FOR_THE_IMAGE, held_out=True)
    midposition = _without_noise_floor(level.estimate.anatomy) * np.float32(units[0])
    return Model(grid, midposition, motion, coefficients, held_out)


def _fit_motion(slices: Sequence[Slice], stacks: Sequence[Stack]) -> Level:
    points, pixel, estimate = corners(stacks), finest_pixel_mm(stacks), None
    voxels = {pixel * max(round(mm / pixel), 1): rounds for mm, rounds in _ROUNDS.items()}
    for voxel, rounds in voxels.items():
        grid, cells = Grid.covering(points, voxel), Grid.covering(points, max(voxel, CELL_MM))
        if estimate is None:
            shape = (*cells.shape, 3 * slices[0].signals.shape[1])
            anatomy, fields = np.zeros(grid.shape, np.float32), np.zeros(shape, np.float32)
        else:
            anatomy = estimate.grid.resampled(estimate.anatomy, grid)
            fields = estimate.field_grid.resampled(estimate.fields, cells)
        first, estimate = estimate is None, Estimate(grid, anatomy, cells, fields)
        level = Level(slices, stacks, estimate, _SIGMA)
        for _ in range(1 + first):
            level.improve(_FIRST)
        for turn in range(rounds):
            if turn % 2:
                level.improve_shots(coefficients=voxel < _COEFFICIENTS_FROM_MM)
            level.improve(_FOR_MOTION, fields=True)
    return level


def _tissue_level(shots: Sequence[Shots]) -> float:
    """The mean brightness weighted by itself, which does not depend on how much air is in view."""
    sample = np.abs(np.concatenate([own.pixels[0].ravel() for own in shots]), dtype=float)
    return float(np.nansum(sample**2) / np.nansum(sample))


def _by_frame(slices: Sequence[Slice], signals: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each frame's signals, changed as those of its shot were."""
    refined = [own.copy() for own in signals]
    for own, row in zip(slices, (row for stack in refined for row in stack), strict=True):
        row[own.shots.frames] += (own.coefficients - own.signals)[own.shots.shot_of]
    return refined


def _without_noise_floor(anatomy: np.ndarray) -> np.ndarray:
    """Noise brightens the air of a magnitude image, and no mean of frames removes that."""
    floor = np.quantile(anatomy[::2, ::2, ::2], _AIR_QUANTILE)
    if not 0 < floor < _MOST_AIR:
        return anatomy
    return np.sqrt(np.maximum(np.maximum(anatomy, 0) ** 2 - (_AIR_SHARE * floor) ** 2, 0))
