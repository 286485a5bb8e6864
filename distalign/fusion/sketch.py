"""All of a subject's patches, on a grid coarse enough to hold at once."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from distalign.data.patches import Patch, bounds

_MOST_VALUES = 40_000_000
MOST_TRAINED_PIXELS = 2**17  # of the grid that the VAE is trained on
RESAMPLING_JITTER = 0.1  # pixels: about what registration and interpolation leave on the phantoms


@dataclass(frozen=True)
class Sketch:
    """Patches on the coarse grid. Values are zero outside the mask."""

    values: np.ndarray  # (patch, [depth,] row, col), float32
    mask: np.ndarray  # the same shape, bool
    factor: int  # full pixels along each side of a coarse one
    shape: tuple[int, ...]  # of the full grid
    jitter: float = 0.0  # coarse pixels by which patches that were resampled may miss each other

    @classmethod
    def of(
        cls,
        patches: Mapping[int, Patch],
        count: int,
        shape: tuple[int, ...],
        factor: int,
        jitter: float = 0.0,
    ) -> Sketch:
        """From coarse patches by their numbers. The rest of `count` are empty."""
        values = np.zeros((count, *coarse_shape(shape, factor)), np.float32)
        mask = np.zeros(values.shape, bool)
        for number, patch in patches.items():
            np.copyto(values[number][patch.box], patch.values, where=patch.mask)
            mask[number][patch.box] = patch.mask
        return cls(values, mask, factor, shape, jitter)


def coarse_shape(shape: tuple[int, ...], factor: int) -> tuple[int, ...]:
    return tuple(-(-side // factor) for side in shape)


def sketch_factor(patches: int, shape: tuple[int, ...], most: int = _MOST_VALUES) -> int:
    """The least factor at which the sketch has `most` values at most."""
    factor = 1
    while patches * math.prod(coarse_shape(shape, factor)) > most:
        factor += 1
    return factor


def coarse(values: np.ndarray, mask: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """One patch on the coarse grid: the mean of each cell that the patch covers whole.

    Part of a cell would be compared with another patch's other part, and seem to disagree.
    """
    if factor == 1:
        return np.where(mask, values, 0).astype(np.float32), mask
    means = np.zeros(coarse_shape(mask.shape, factor), np.float32)
    whole = np.zeros(means.shape, bool)
    box = bounds(mask)
    if box is None:
        return means, whole
    cells = tuple(slice(s.start // factor, -(-s.stop // factor)) for s in box)
    fine = tuple(slice(s.start * factor, s.stop * factor) for s in cells)
    total, missed = np.where(mask[fine], values[fine], 0).astype(np.float32), ~mask[fine]
    size = np.ones((), np.float32)
    for axis, length in enumerate(total.shape):
        starts = np.arange(0, length, factor)
        total = np.add.reduceat(total, starts, axis)
        missed = np.logical_or.reduceat(missed, starts, axis)
        size = np.multiply.outer(size, np.diff(starts, append=length))
    means[cells], whole[cells] = np.where(missed, 0, total / size), ~missed
    return means, whole


def coarse_patch(patch: Patch, shape: tuple[int, ...], factor: int) -> Patch:
    """Padded out to whole cells, a patch gives what it would on the whole grid of this shape."""
    margins = [
        (side.start % factor, min(-side.stop % factor, length - side.stop))
        for side, length in zip(patch.box, shape, strict=True)
    ]
    values, mask = coarse(np.pad(patch.values, margins), np.pad(patch.mask, margins), factor)
    return Patch(tuple(first // factor for first in patch.start), values, mask)


def thinned_patch(patch: Patch, step: int) -> Patch:
    """Its pixels on the grid of every so many. Unlike means of cells, they keep their noise."""
    some = tuple(slice(-first % step, None, step) for first in patch.start)
    start = coarse_shape(patch.start, step)
    return Patch(start, patch.values[some].copy(), patch.mask[some].copy())


def cells_of(region: tuple[slice, ...], factor: int) -> tuple[np.ndarray, ...]:
    """The index of the coarse cell that each pixel of a region lies in."""
    return np.ix_(*(np.arange(side.start, side.stop, side.step) // factor for side in region))
