"""Registering further stacks to the first: their posture, level of breath, and brightness."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from distalign.data.stack import Stack
from distalign.modelling.grid import Grid
from distalign.modelling.level import Anatomy, Fields, Level, Slice, Solver

_ROUNDS, _SOLVER = 8, Solver(0.3, 12)


def register_stacks(
    slices: Sequence[Slice], stacks: Sequence[Stack], fields: Fields, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Change the slices so that they show one anatomy, by Gauss-Newton steps on each stack.

    The values are the (stack,) offsets that the first coefficient got, and the (stack, 3) mm by
    which the slices were moved. Stacks that do not overlap stay as they are.
    """
    if len(stacks) == 1:
        return np.zeros(1), np.zeros((1, 3))
    modes = slices[0].coefficients.shape[1]
    free = [0, *range(modes, modes + 4)]  # the offset, three uniform modes, and the brightness
    widened = [replace(s, coefficients=np.pad(s.coefficients, [(0, 0), (0, 3)])) for s in slices]
    level = Level(widened, stacks, Anatomy.blank(grid))
    shifting = fields.with_modes(np.eye(3).ravel())
    total = np.zeros((len(stacks), len(free)))
    for _ in range(_ROUNDS):
        level.improve(shifting, _SOLVER)
        matrices, rhs = np.tile(np.eye(len(free)), (len(stacks), 1, 1)), np.zeros_like(total)
        for own, (matrix, right) in zip(slices, level.shot_equations(shifting), strict=True):
            matrices[own.stack] += matrix.sum(axis=0)[np.ix_(free, free)]
            rhs[own.stack] += right.sum(axis=0)[free]
        steps = np.linalg.solve(matrices, rhs[..., None])[..., 0]
        steps -= steps[0]
        total += steps
        level.brighten([np.exp(-steps[own.stack, -1:]) for own in slices])
        for own in widened:
            own.coefficients[:, free[:-1]] += steps[own.stack, :-1]
    for own, found in zip(slices, widened, strict=True):
        own.coefficients, own.gains = found.coefficients[:, :modes], found.gains
        moved = own.shots.place + np.outer(total[own.stack, 1:4], [0, 0, 1])
        own.shots = replace(own.shots, place=moved)
    return total[:, 0], total[:, 1:4]
