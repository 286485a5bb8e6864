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
_POINTS_OF_DOUBT = 4  # the other patches' misfit counts as so many of a patch's own points
_FAINT = 0.05  # of the median misfit: blocks that are blank are not believed beyond this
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
        apart = INDEPENDENT * level.width
        count = int(np.clip(round(self.side / apart), 2, _MOST_POINTS[axes]))
        steps = (np.arange(count) - (count - 1) / 2) * self.side / count
        offsets = in_3d(np.array(list(product(steps, repeat=axes))))
        trust = (1 / np.maximum(misfit, 1)).astype(np.float32)
        values, gradients, patch, block = _sampled_blocks(
            (level.values, level.starts, level.shapes),
            level.maps(corrections),
            in_3d(self.centres + displaced),
            offsets,
            trust,
        )
        gradients = gradients[..., -axes:]
        varying = gradients - gradients.mean(axis=1, keepdims=True)
        directions = np.linalg.eigh(varying.mT @ varying)[1].mT
        sums = np.zeros((*misfit.shape, 2 + 2 * axes), np.float32)
        sums[patch, block] = _block_sums(values, gradients @ directions.mT, block)
        points, squares = sums[..., 0], sums[..., 1]
        pull, stiffness = np.split(sums[..., 2:], 2, axis=-1)

        usual = (trust * squares).sum(axis=0) / ((trust * points).sum(axis=0) + 1e-6)
        usual += _FAINT * np.median(usual[usual > 0]) if usual.any() else 1
        own = (_POINTS_OF_DOUBT * usual + squares) / (_POINTS_OF_DOUBT + points)
        worth = _TEMPER * min(1, self.side / count / apart) ** axes
        precision = worth * stiffness / own[..., None]
        shift = np.divide(-pull, stiffness, out=np.zeros_like(pull), where=precision > 1e-6)
        return Shifts(directions, shift, precision, own / usual, points / len(offsets), usual)


@compiled
def _sampled_blocks(
    level: tuple[np.ndarray, np.ndarray, np.ndarray],
    maps: np.ndarray,
    centres: np.ndarray,
    offsets: np.ndarray,
    trust: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """(pair, point) differences from the mean, its (block, point, 3) gradient, and each pair."""
    pixels, starts, shapes = level
    near = np.ones(trust.shape, np.bool_)
    for patch in range(len(maps)):
        for axis in range(3):
            reach = np.abs(maps[patch, axis, :3]).sum() * offsets.max()
            at = centres[patch] @ maps[patch, axis, :3].copy() + maps[patch, axis, 3]
            near[patch] &= (at >= -reach) & (at <= shapes[patch, axis] - 1 + reach)
    patches, blocks = np.nonzero(near)
    values = np.empty((len(patches), len(offsets)), np.float32)
    sums = np.zeros((trust.shape[1], len(offsets), 5), np.float32)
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
    sums[..., :4] /= sums[..., 4:] + np.float32(1e-20)
    for pair in range(len(patches)):
        block, own = blocks[pair], trust[patches[pair], blocks[pair]]
        for k in range(len(offsets)):
            alone = sums[block, k, 4] < own * 1.001
            values[pair, k] = np.nan if alone else values[pair, k] - sums[block, k, 3]
    return values, sums[..., :3], patches, blocks


@compiled
def _block_sums(values: np.ndarray, slopes: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """For each pair: its points, squared misfit, and each direction's normal equation.

    Each is taken about the block's own mean, so that a patch may be brighter than the rest.
    """
    axes = slopes.shape[2]
    sums = np.zeros((len(values), 2 + 2 * axes), np.float32)
    for pair in range(len(values)):
        for axis in range(axes):
            count = total = squares = rise = pull = stiffness = 0.0
            for k in range(values.shape[1]):
                value, slope = values[pair, k], slopes[blocks[pair], k, axis]
                if not np.isnan(value):
                    count, total, squares = count + 1, total + value, squares + value * value
                    rise, pull, stiffness = rise + slope, pull + slope * value, stiffness + slope**2
            if count > 2:
                sums[pair, 0], sums[pair, 1] = count, max(squares - total**2 / count, 0)
                sums[pair, 2 + axis] = pull - rise * total / count
                sums[pair, 2 + axes + axis] = max(stiffness - rise**2 / count, 0)
    return sums
