"""The displacement between two volumes by a search, which large or sliding motion cannot trap.

Blocks are compared by their normalised gradient fields (Haber and Modersitzki, 2006), and the costs
are aggregated by semi-global matching (Hirschmüller, 2008). Displacements are whole voxels.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from distalign.compiled import compiled

BLOCK = 3  # voxels along each side
# Empirical, from development on phantoms, a real chest and real livers. Tissue is about 1 bright.
_FAINT_EDGE = 0.03  # a step in brightness between voxels
_NEIGHBOUR_COST, _TRAVEL_COST = 0.05, 0.0015  # for each voxel that a block differs by, or moves
_LEVELS = 60  # that a gradient's unit is stored in, so that costs are small integers


def matched(first: np.ndarray, second: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The (z, y, x, 3) voxels from `first` to `second`, for blocks that lie halfway between them.

    They are sought from the (3,) `low` to `high`.
    """
    steps = np.moveaxis(np.indices(tuple(high - low + 1)), 0, -1) + low
    listed, margin = steps.reshape(-1, 3), int(np.abs(steps).max() + 1) // 2
    one, other = (_normalised_gradients(volume, margin) for volume in (first, second))
    unit = 3 * BLOCK**3 * _LEVELS
    travel = np.rint(_TRAVEL_COST * unit * np.linalg.norm(listed, axis=1)).astype(np.int32)
    costs = _costs(one, other, listed, margin, travel)
    step_cost = np.int16(_NEIGHBOUR_COST * unit)
    return listed[_semi_global(costs.reshape(-1, *steps.shape[:3], *costs.shape[2:]), step_cost)]


def _normalised_gradients(volume: np.ndarray, margin: int) -> np.ndarray:
    """(z, y, x x 3), padded to whole blocks and by the margin."""
    pads = [(margin, margin + -side % BLOCK) for side in volume.shape]
    gradient = np.stack(np.gradient(np.pad(volume, pads, "edge")), axis=-1)
    size = np.sqrt(np.einsum("...a,...a", gradient, gradient) + _FAINT_EDGE**2)
    padded = np.rint(gradient * (_LEVELS / size)[..., None]).astype(np.int8)
    return padded.reshape(*padded.shape[:2], -1)


@compiled
def _costs(
    first: np.ndarray, second: np.ndarray, steps: np.ndarray, margin: int, travel: np.ndarray
) -> np.ndarray:
    """The (z, step, y, x) sums of truncated absolute differences over each block."""
    depth, rows = (len(first) - 2 * margin) // BLOCK, (first.shape[1] - 2 * margin) // BLOCK
    cols = (first.shape[2] // 3 - 2 * margin) // BLOCK
    costs, sums = np.empty((depth, len(steps), rows, cols), np.int16), np.empty(9 * cols, np.int16)
    for k, step, j in np.ndindex(depth, len(steps), rows):
        z, y, x = steps[step, 0], steps[step, 1], steps[step, 2]
        sums[:] = 0
        for up in range(margin + BLOCK * k - z // 2, margin + BLOCK * (k + 1) - z // 2):
            for back in range(margin + BLOCK * j - y // 2, margin + BLOCK * (j + 1) - y // 2):
                one = first[up, back, 3 * (margin - x // 2) :]
                other = second[up + z, back + y, 3 * (margin - x // 2 + x) :]
                for n in range(len(sums)):
                    sums[n] += min(np.int16(abs(one[n] - other[n])), np.int16(_LEVELS))
        for i in range(cols):
            total = travel[step]
            for n in range(3 * BLOCK):
                total += sums[3 * BLOCK * i + n]
            costs[k, step, j, i] = total
    return costs


def _semi_global(costs: np.ndarray, step_cost: np.int16) -> np.ndarray:
    """The flat index of each block's best step, from (z, *step, y, x) costs."""
    costs = np.moveaxis(costs, 0, 3)
    total = costs.astype(np.int32)
    for axis in (3, 4, 5):
        planes = np.ascontiguousarray(np.moveaxis(costs, axis, 0))
        sums = np.moveaxis(total, axis, 0)
        passed = np.zeros_like(planes)
        for order in (slice(None), slice(None, None, -1)):
            message = np.zeros_like(planes[0])
            for plane, received in zip(planes[order], passed[order], strict=True):
                received += message
                message = _lower_envelope(plane + message, step_cost)
        sums += passed
    return total.reshape(-1, *total.shape[3:]).argmin(axis=0)


def _lower_envelope(costs: np.ndarray, step_cost: np.int16) -> np.ndarray:
    """What each step costs a neighbour, who pays for the L1 distance to the best one near it."""
    costs -= costs.min(axis=(0, 1, 2))
    for axis in range(3):
        along = np.moveaxis(costs, axis, 0)
        for line in (along, along[::-1]):
            for before, own in pairwise(line):
                np.minimum(own, before + step_cost, out=own)
    return costs
