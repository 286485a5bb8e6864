"""Fitting the fields and every frame's state (after McClelland et al., Phys. Med. Biol. 62, 2017).

The signals have zero mean, so errors of the anatomy hardly mix with those of the fields, and the
two can be improved in the same pass. Here each stack has an anatomy of its own, so stacks that
differ in contrast or posture still agree on the motion.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distalign.data.digests import check_unchanged
from distalign.data.stack import Stack
from distalign.modelling.extent import finest_pixel_mm, level_grid, quick_grid
from distalign.modelling.level import Anatomy, Fields, Level, Slice, Solver, slices_of
from distalign.modelling.offsets import even_out_offsets
from distalign.modelling.refinement import refine_coefficients, refined_fields
from distalign.modelling.shots import Shots, single_shots
from distalign.modelling.start import starting_fields
from distalign.modelling.texture import texture
from distalign.motion.appearance import tissue_level

# Empirical, from development on phantoms, a real chest and real livers.
FINE_MM, _ROUNDS = 2.5, 8
# A smoothed anatomy would leave residuals that drag the fields.
FIRST, _LATER = Solver(0.015, 12), Solver(0.05, 6)
_CELL_PIXELS, _WIDEST_FINE_CELL_MM, _MOST_CELLS = 3, 7.5, 100_000  # of the fields
_BATCH_PIXELS, _LEAST_BATCH = 4_000_000, 24  # the second is in frames


@dataclass(frozen=True)
class MotionFit:
    """Lists have an entry for each stack."""

    fields: Fields
    coefficients: list[np.ndarray]  # (slice, frame, mode); NaN for a frame that was left out
    textures: list[Anatomy]  # as its slices see it
    units: list[float]  # the brightness of its tissue


def fit_motion(
    shots: Sequence[Sequence[Shots]], signals: Sequence[np.ndarray], stacks: Sequence[Stack]
) -> MotionFit:
    """Each stack has `shots` for every slice, and (slice, frame, mode) `signals`."""
    units = [tissue_level(np.abs([own.pixels[0] for own in stack])) for stack in shots]
    slices = slices_of(shots, signals, units)
    cell_mm = min(_CELL_PIXELS * finest_pixel_mm(stacks), _WIDEST_FINE_CELL_MM)
    fields = starting_fields(slices, stacks).on(quick_grid(stacks, cell_mm, _MOST_CELLS))
    by_stack = [[own for own in slices if own.stack == k] for k in range(len(stacks))]
    grid = level_grid(stacks, FINE_MM)
    levels = [Level(own, stacks, Anatomy.blank(grid), texture) for own in by_stack]
    fields = _improved(levels, fields)
    for level in levels:
        even_out_offsets(level, fields)
        level.improve(fields, _LATER)
    textures = [replace(own.anatomy, values=own.as_seen()[k]) for k, own in enumerate(levels)]
    return MotionFit(fields, list(map(_by_frame, by_stack, signals)), textures, units)


def _improved(levels: Sequence[Level], fields: Fields) -> Fields:
    """The first stack sets the scale of the signals."""
    for level in [*levels, *levels]:  # the second pass measures what a fitted anatomy leaves
        level.improve(fields, FIRST)
    for turn in range(_ROUNDS):
        if turn % 2:
            for number, level in enumerate(levels):
                refine_coefficients(level, fields, rescale=number > 0)
        fields = refined_fields(fields, [own.improve_with_fields(fields, _LATER) for own in levels])
    return fields


def _by_frame(slices: Sequence[Slice], signals: np.ndarray) -> np.ndarray:
    """Each frame's signals, changed as those of its shot were."""
    refined = signals.copy()
    for own, row in zip(slices, refined, strict=True):
        frames = own.shots.frames
        row[frames] += (own.coefficients - own.shots.averaged(row[frames]))[own.shots.shot_of]
    return refined


def refined_frames(
    pixels: np.ndarray, number: int, place: int, stack: Stack, fit: MotionFit, expected: int
) -> np.ndarray:
    """The (frame, mode) coefficients of slice `number` of stack `place`, by each frame's pixels."""
    check_unchanged(pixels, expected)
    coefficients = fit.coefficients[place][number].copy()
    usable = np.flatnonzero(np.isfinite(coefficients[:, 0]))
    batches = max(len(usable) // max(_BATCH_PIXELS // pixels[0].size, _LEAST_BATCH), 1)
    thin = replace(stack, thickness_mm=1e-3)  # the texture has been through the profile already
    for first in range(batches):
        frames = usable[first::batches]
        shots = single_shots(pixels, number, stack, frames)
        own = slices_of([[shots]], [coefficients[None]], [fit.units[place]])
        refine_coefficients(Level(own, [thin], fit.textures[place], texture), fit.fields)
        coefficients[frames] = own[0].coefficients
    return coefficients
