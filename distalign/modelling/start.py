"""The fields that the fit starts from: a search between the two ends of the breath."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from distalign.data.geometry import spacing
from distalign.data.stack import Stack
from distalign.modelling.extent import finest_pixel_mm, quick_grid
from distalign.modelling.grid import Grid
from distalign.modelling.level import Fields, Slice
from distalign.modelling.matching import BLOCK, matched
from distalign.motion.appearance import blurred

# Empirical, from development on phantoms, a real chest and real livers.
_ENDS, _END_WIDTH = (0.1, 0.9), 0.25  # quantiles of the first signal; in its SDs
_FINEST_MM, _MOST_VOXELS = 2.8, 1_500_000
_ANTIALIAS = 0.4  # the SD of a Gaussian, in the voxels that it prepares for
_REACH_MM = np.array([50, 22, 16])  # of the first, coarse search
_OUTLYING = 0.005  # the share of its steps on each side that the second search leaves out


def starting_fields(slices: Sequence[Slice], stacks: Sequence[Stack]) -> Fields:
    """Fields on a grid of their own, in which only the first mode moves."""
    grid = quick_grid(stacks, max(_FINEST_MM, finest_pixel_mm(stacks)), _MOST_VOXELS)
    ends = np.quantile(np.concatenate([own.signals[:, 0] for own in slices]), _ENDS)
    exhale, inhale = (_volume_at(end, slices, stacks, grid) for end in ends)

    reach = np.ceil(_REACH_MM / (2 * grid.spacing)).astype(int)
    rough = 2 * matched(_halved(exhale), _halved(inhale), -reach, reach).reshape(-1, 3)
    low, high = np.quantile(rough, (_OUTLYING, 1 - _OUTLYING), axis=0, method="nearest")
    steps = matched(exhale, inhale, low - 1, high + 1)

    blocks = Grid(steps.shape[:3], BLOCK * grid.spacing, grid.origin + grid.spacing * (BLOCK // 2))
    fields = np.zeros((*blocks.shape, 3 * slices[0].signals.shape[1]), np.float32)
    fields[..., :3] = steps * (-grid.spacing / max(np.ptp(ends), _END_WIDTH))
    return Fields(blocks, fields)


def _halved(volume: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(volume, 2 * _ANTIALIAS)[::2, ::2, ::2]


def _volume_at(
    signal: float, slices: Sequence[Slice], stacks: Sequence[Stack], grid: Grid
) -> np.ndarray:
    """The shots nearest a value of the first signal, from every stack that covers each voxel."""
    total, count = np.zeros((2, *grid.shape), np.float32)
    for number, stack in enumerate(stacks):
        pictures = np.array([_picture_at(signal, own) for own in slices if own.stack == number])
        excess = (grid.spacing / spacing(stack.affine)[1:].mean()) ** 2 - 1
        pictures = blurred(pictures, _ANTIALIAS * np.sqrt(max(excess, 0.1)))
        to_index = (np.linalg.inv(stack.affine) @ grid.affine)[np.ix_([2, 1, 0], [2, 1, 0, 3])]
        index = np.ogrid[tuple(map(slice, grid.shape))]
        across = sum(step * own for step, own in zip(to_index[0], [*index, 1], strict=True))
        # Beyond its outer slices a stack counts only where no other does.
        weight = np.where(np.abs(across - (len(pictures) - 1) / 2) <= len(pictures) / 2, 1, 1e-3)
        total += weight * ndimage.affine_transform(
            pictures, to_index, output_shape=grid.shape, order=1, mode="nearest"
        )
        count += weight
    return total / count


def _picture_at(signal: float, own: Slice) -> np.ndarray:
    fitted = ~own.shots.held_out
    squares = ((own.signals[fitted, 0] - signal) / _END_WIDTH) ** 2
    weights = own.shots.counts[fitted] * np.exp((squares.min() - squares) / 2)
    weights *= own.gains[fitted] / weights.sum()
    return np.nan_to_num(np.tensordot(weights.astype(np.float32), own.shots.pixels[fitted], 1))
