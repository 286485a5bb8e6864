"""What modelling one subject will take, from its headers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from distalign.data.stack import Stack
from distalign.engine.graph import Needs
from distalign.modelling.grid import Grid
from distalign.modelling.shots import shots_in_a_slice
from distalign.verbs.stack.needs import stack_needs
from distalign.verbs.stack.settings import StackSettings

_FLOAT32 = 4
_COMPILER = 150 * 10**6  # Numba and its compiled code
_VOLUMES, _VOLUMES_FOR_A_STACK = 18, 6  # the solver's vectors and weights; a stack's sums


def model_needs(stacks: Sequence[Stack], grid: Grid) -> Needs:
    """The breathing states, two copies of the shots, and the volumes of the last solve."""
    stacking = [stack_needs(stack, StackSettings(bins=2)) for stack in stacks]
    states = sum(one.memory for one in stacking)
    shots = 0
    for stack in stacks:
        slices, _, rows, cols = stack.shape
        shots += _FLOAT32 * slices * shots_in_a_slice(stack) * rows * cols
    volume = _FLOAT32 * math.prod(grid.shape)
    solving = (_VOLUMES + _VOLUMES_FOR_A_STACK * len(stacks)) * volume
    return Needs(
        memory=_COMPILER + states + 2 * shots + solving,
        disk=2 * volume,
        kept=Needs.of_all(stacking).kept,
    )
