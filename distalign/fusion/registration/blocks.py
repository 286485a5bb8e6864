"""How far each small block of each patch lies from the same block of the others.

This is Lucas and Kanade's step against the mean of all patches, block by block. A shift is given
along the principal axes of the block's gradients, since an edge shows only the shift across it.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from distalign.compiled import compiled
from distalign.fusion.registration.smoothing import INDEPENDENT, Level, in_3d, mapped, sampled

_MOST_POINTS = {2: 7, 3: 4}  # along a block's side
_PRIOR_POINTS = 4  # the other patches' misfit counts as so many of a patch's own points
_FAINT = 0.05  # of the median misfit: blocks that are blank are not believed beyond this
_COMMON = 0.75  # of a block's points: fewer would match by chance
_TEMPER = 0.3  # what is not noise errs alike in neighbouring points


class Shifts(NamedTuple):
    """A direction is one principal axis of one block."""

    directions: np.ndarray  # (block, direction, axis), unit vectors
    shift: np.ndarray  # (patch, block, direction), beyond the displacement already assumed
    precision: np.ndarray  # the same shape; 0 where the patch has no part of the block
    misfit: np.ndarray  # (patch, block): its variance about the mean, over the other patches'
    seen: np.ndarray  # (patch, block): the share of the block that it has
    variance: np.ndarray  # (block,): of the patches about their mean


@dataclass(frozen=True)
class Blocks:
    """Cubes of one size in the frame."""

    centres: np.ndarray  # (block, axis)
    side: float

    def shifts(
        self, level: Level, corrections: np.ndarray, displaced: np.ndarray, misfit: np.ndarray
    ) -> Shifts:
        """`displaced` is (patch, block, axis). The last `misfit` lowers a patch's weight."""
        axes = self.centres.shape[1]
        offsets = self._offsets(level)
        trust = (1 / np.maximum(misfit, 1)).astype(np.float32)
        values, gradients, patch, block = _sampled_blocks(
            level, level.maps(corrections), in_3d(self.centres + displaced), offsets, trust
        )
        gradients = gradients[..., -axes:]
        varying = gradients - gradients.mean(axis=1, keepdims=True)
        directions = np.linalg.eigh(varying.mT @ varying)[1].mT
        sums = np.zeros((*misfit.shape, 2 + 2 * axes), np.float32)
        _add_block_sums(sums, values, gradients @ directions.mT, patch, block)
        points, squares = sums[..., 0], sums[..., 1]
        rhs, normal = np.split(sums[..., 2:], 2, axis=-1)

        usual = (trust * squares).sum(axis=0) / ((trust * points).sum(axis=0) + 1e-6)
        usual += _FAINT * np.median(usual[usual > 0]) if usual.any() else 1
        own = (_PRIOR_POINTS * usual + squares) / (_PRIOR_POINTS + points)
        worth = _TEMPER * min(1, (self.side / (INDEPENDENT * level.width)) ** axes / len(offsets))
        precision = worth * normal / own[..., None]
        shift = np.divide(-rhs, normal, out=np.zeros_like(rhs), where=precision > 1e-6)
        return Shifts(directions, shift, precision, own / usual, points / len(offsets), usual)

    def nearest(self, level: Level, corrections: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """(chosen patch, block): its variance about the other that is most like it there.

        It is infinite where no other has most of the block's points in common with it.
        """
        offsets, shape = self._offsets(level), (len(corrections), len(self.centres))
        centres = in_3d(np.tile(self.centres, (len(corrections), 1, 1)))
        values, _, patch, block = _sampled_blocks(
            level, level.maps(corrections), centres, offsets, np.ones(shape, np.float32)
        )
        least, asked = np.full(shape, np.inf), np.isin(patch, chosen)
        for one in np.unique(block[asked]):
            pairs = np.flatnonzero(block == one)
            ours, seen = asked[pairs], np.isfinite(values[pairs]).astype(float)
            own = np.nan_to_num(values[pairs]).astype(float)
            count = (seen[ours] @ seen.T).clip(1)
            mean = (own[ours] @ seen.T - seen[ours] @ own.T) / count
            squares = own[ours] ** 2 @ seen.T + seen[ours] @ own.T**2 - 2 * own[ours] @ own.T
            usable = (count > _COMMON * len(offsets)) & (pairs[ours, None] != pairs)
            variance = np.where(usable, squares / count - mean**2, np.inf)
            least[patch[pairs[ours]], one] = variance.min(axis=1).clip(0)
        return least[chosen]

    def _offsets(self, level: Level) -> np.ndarray:
        """(point, 3): where a block is sampled, from its centre."""
        axes = self.centres.shape[1]
        count = int(np.clip(round(self.side / (INDEPENDENT * level.width)), 2, _MOST_POINTS[axes]))
        steps = (np.arange(count) - (count - 1) / 2) * self.side / count
        return in_3d(np.array(list(product(steps, repeat=axes))))


def _sampled_blocks(
    level: Level, maps: np.ndarray, centres: np.ndarray, offsets: np.ndarray, trust: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """(pair, point) differences from the mean, its (block, point, 3) gradient, and each pair.

    Whole arrays are handled here, since Numba takes many seconds to compile such operations.
    """
    near = np.empty(trust.shape, bool)
    _mark_near(near, maps, centres, level.shapes, np.abs(maps[..., :3]).sum(2) * offsets.max())
    patches, blocks = np.divmod(np.flatnonzero(near), trust.shape[1])
    values = np.empty((len(patches), len(offsets)), np.float32)
    sums = np.zeros((trust.shape[1], len(offsets), 5), np.float32)
    pictures = level.values, level.starts, level.shapes
    _sample(values, sums, pictures, maps, centres, offsets, trust, patches, blocks)
    sums[..., :4] /= sums[..., 4:] + np.float32(1e-20)
    _subtract_means(values, sums, trust[patches, blocks], blocks)
    return values, sums[..., :3], patches, blocks


@compiled
def _mark_near(
    near: np.ndarray, maps: np.ndarray, centres: np.ndarray, shapes: np.ndarray, reach: np.ndarray
) -> None:
    """Whether each block's centre is within a (patch, 3) `reach` of each patch's pixels."""
    for patch in range(near.shape[0]):
        matrix, own = maps[patch], centres[patch]
        for block in range(near.shape[1]):
            point, inside = mapped(matrix, own[block, 0], own[block, 1], own[block, 2]), True
            for axis, at in enumerate(point):
                margin = reach[patch, axis]
                inside &= -margin <= at <= shapes[patch, axis] - 1 + margin
            near[patch, block] = inside


@compiled
def _sample(
    values: np.ndarray,
    sums: np.ndarray,
    pictures: tuple[np.ndarray, np.ndarray, np.ndarray],
    maps: np.ndarray,
    centres: np.ndarray,
    offsets: np.ndarray,
    trust: np.ndarray,
    patches: np.ndarray,
    blocks: np.ndarray,
) -> None:
    """Fill the values, and add to each point's weighted gradient, weighted value and weight."""
    pixels, starts, shapes = pictures
    for pair in range(len(patches)):
        patch, block = patches[pair], blocks[pair]
        matrix, share, first = maps[patch], trust[patch, block], starts[patch]
        shape = shapes[patch, 0], shapes[patch, 1], shapes[patch, 2]
        z, y, x = centres[patch, block, 0], centres[patch, block, 1], centres[patch, block, 2]
        for k in range(len(offsets)):
            point = mapped(matrix, z + offsets[k, 0], y + offsets[k, 1], x + offsets[k, 2])
            value, deeper, down, across = sampled(pixels, first, shape, point)
            values[pair, k] = value
            if not np.isnan(value):
                for axis in range(3):
                    slope = matrix[0, axis] * deeper + matrix[1, axis] * down
                    sums[block, k, axis] += share * (slope + matrix[2, axis] * across)
                sums[block, k, 3] += share * value
                sums[block, k, 4] += share


@compiled
def _subtract_means(
    values: np.ndarray, sums: np.ndarray, trust: np.ndarray, blocks: np.ndarray
) -> None:
    """A value that has no other to be compared with becomes NaN."""
    for pair in range(len(values)):
        block = blocks[pair]
        for k in range(values.shape[1]):
            alone = sums[block, k, 4] < trust[pair] * 1.001
            values[pair, k] = np.nan if alone else values[pair, k] - sums[block, k, 3]


@compiled
def _add_block_sums(
    sums: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    patches: np.ndarray,
    blocks: np.ndarray,
) -> None:
    """For each patch and block: its points, squared misfit, and each direction's normal equation.

    Each is taken about the block's own mean, so that a patch may be brighter than the rest.
    """
    axes = slopes.shape[2]
    for pair in range(len(values)):
        patch, block = patches[pair], blocks[pair]
        for axis in range(axes):
            count = total = squares = rise = rhs = normal = 0.0
            for k in range(values.shape[1]):
                value, slope = values[pair, k], slopes[block, k, axis]
                if not np.isnan(value):
                    count, total, squares = count + 1, total + value, squares + value * value
                    rise, rhs, normal = rise + slope, rhs + slope * value, normal + slope**2
            if count > 2:
                sums[patch, block, 0] = count
                sums[patch, block, 1] = max(squares - total**2 / count, 0.0)
                sums[patch, block, 2 + axis] = rhs - rise * total / count
                sums[patch, block, 2 + axes + axis] = max(normal - rise**2 / count, 0.0)
