"""From the fitted motion to the model: where each point goes, the image, and how well both fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distalign.data.stack import Stack
from distalign.modelling.extent import level_grid, scanned
from distalign.modelling.forward import Motion, forward_motion
from distalign.modelling.grid import Grid
from distalign.modelling.held_out import HeldOut, held_out_misfit
from distalign.modelling.level import Anatomy, Level, Solver, slices_of
from distalign.modelling.motion_fit import FINE_MM, FIRST, MotionFit
from distalign.modelling.refinement import refine_gains
from distalign.modelling.shots import Shots
from distalign.modelling.stack_registration import register_stacks

# Empirical, from development on phantoms, a real chest and real livers.
_FOR_THE_IMAGE, _FINAL_ROUNDS = Solver(0.3, 15), 2
_AIR_QUANTILE, _AIR_SHARE, _MOST_AIR = 0.1, 0.8, 0.3


@dataclass(frozen=True)
class Model:
    """A subject's anatomy at its time-averaged position, and how it moves."""

    grid: Grid
    midposition: np.ndarray  # in the unit of the first stack's pixels
    motion: Motion
    coefficients: list[np.ndarray]  # for each stack (slice, frame, mode); NaN if left out
    shifts: np.ndarray  # (stack, 3) mm, which take each to the posture of the first
    held_out: HeldOut


def completed_model(
    shots: Sequence[Sequence[Shots]],
    fit: MotionFit,
    refined: Sequence[Sequence[np.ndarray]],
    stacks: Sequence[Stack],
    grid: Grid,
) -> Model:
    """Each stack has `shots` and (frame, mode) `refined` coefficients for every slice."""
    by_frame, fields = [np.array(own) for own in refined], fit.fields
    slices = slices_of(shots, by_frame, fit.units)
    offsets, shifts = register_stacks(slices, stacks, fields, level_grid(stacks, 2 * FINE_MM))
    for own, offset in zip(by_frame, offsets, strict=True):
        own[..., 0] += offset
    motion, coefficients, to_middle = forward_motion(fields.grid, fields.values, by_frame)

    # One more mode, the same in every shot, takes the anatomy to its time-averaged position.
    slices = [replace(s, coefficients=np.c_[s.coefficients, np.ones(len(s.gains))]) for s in slices]
    fields = fields.with_modes(to_middle)
    level = Level(slices, stacks, Anatomy.blank(level_grid(stacks, FINE_MM)))
    level.improve(fields, FIRST)
    refine_gains(level, fields)
    level.improve(fields, FIRST)
    held_out, anatomy = held_out_misfit(level, fields), level.anatomy.on(grid)
    del level
    level = Level(slices, stacks, anatomy)
    for _ in range(_FINAL_ROUNDS):
        level.improve(fields, _FOR_THE_IMAGE, held_out=True)
    midposition = _without_noise_floor(anatomy.values) * np.float32(fit.units[0])
    # Beyond the stacks the solver has only continued their edges.
    plane = replace(grid, shape=(1, *grid.shape[1:])).points()[0]
    for number, picture in enumerate(midposition):
        picture *= scanned(stacks, plane + np.array([number * grid.spacing, 0, 0]), grid.spacing)
    return Model(grid, midposition, motion, coefficients, shifts, held_out)


def _without_noise_floor(anatomy: np.ndarray) -> np.ndarray:
    """Noise brightens the air of a magnitude image, and no mean of frames removes that."""
    floor = np.quantile(anatomy[::2, ::2, ::2], _AIR_QUANTILE)
    if not 0 < floor < _MOST_AIR:
        return anatomy
    return np.sqrt(np.maximum(np.maximum(anatomy, 0) ** 2 - (_AIR_SHARE * floor) ** 2, 0))
