"""How well a fusion predicts pixels that it was not given, beside two yardsticks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from distalign.fusion.model import Fusion
from distalign.fusion.moments import plain_average
from distalign.fusion.sketch import Sketch

MOST_TESTED = 2**23  # of (patch, pixel)
DISPLACED = 0.1  # of a patch's side
_FOLDS = 5
_BULK = 0.7  # of a patch's pixels, so that a limb alone does not make it a misfit


class Errors(NamedTuple):
    """Each is (patch,). All but the first are squared errors, and 0 for a patch not tested."""

    pixels: np.ndarray  # how many were tested
    fusion: np.ndarray  # their mean
    average: np.ndarray  # the same, of the plain average of the other patches
    displaced: np.ndarray  # the same, of the fusion displaced by a tenth of a patch's side
    bulk: np.ndarray  # what most of the patch's pixels are within
    bulk_displaced: np.ndarray

    @classmethod
    def of(cls, rows: dict[int, tuple[float, ...]], count: int) -> Errors:
        """From `patch_errors`, by the patches' numbers."""
        return cls(*np.transpose([rows.get(k, (0.0,) * len(cls._fields)) for k in range(count)]))


def held_out_errors(fusion: Fusion, samples: Sketch) -> Errors:
    """Each fifth of the patches is compared with the pictures that the rest give at its places.

    `samples` holds thinned patches. Where several patches share a pose, a pixel that the pose had
    to borrow is not vouched for, since `coverage` already disowns it.
    """
    count, grid = len(samples.mask), samples.mask.shape[1:]
    values, mask = samples.values.reshape(count, -1), samples.mask.reshape(count, -1)
    region = tuple(slice(0, side, samples.factor) for side in samples.shape)
    sizes, rows = mask.sum(axis=1), {}
    side = np.median(sizes[sizes > 0]) ** (1 / len(grid)) if sizes.any() else 0
    places, place_of, sharing = np.unique(
        fusion.embedding, axis=0, return_inverse=True, return_counts=True
    )
    # Shuffled, since poses may come round in a regular order.
    for fold in np.array_split(np.random.default_rng(0).permutation(count), min(count, _FOLDS)):
        given, rest = values.copy(), mask.copy()
        given[fold], rest[fold] = 0, False
        wanted, which = np.unique(place_of[fold], return_inverse=True)
        fused, coverage, _ = fusion.render(places[wanted], given, rest, region)
        average, counts = plain_average(given, rest)
        fused[:, counts == 0] = np.nan
        for patch, picture in zip(fold, which, strict=True):
            seen = np.flatnonzero(mask[patch] & (counts > 0))
            moved = _displaced(fused[picture].reshape(grid), seen, max(round(DISPLACED * side), 1))
            vouched = (coverage[picture, seen] > 0) | (sharing[place_of[patch]] == 1)
            own, predicted = values[patch, seen], fused[picture, seen]
            rows[patch] = patch_errors(own, predicted, average[seen], moved, vouched)
    return Errors.of(rows, count)


def patch_errors(
    own: np.ndarray,
    predicted: np.ndarray,
    average: np.ndarray,
    displaced: np.ndarray,
    vouched: np.ndarray,
) -> tuple[float, ...]:
    """One patch's `Errors`, from (pixel,) arrays. `displaced` is (way, pixel), with NaNs."""
    own = own.astype(float)
    missed, apart = (own - predicted) ** 2, (own - displaced) ** 2
    known = np.isfinite(apart)
    if not (vouched := vouched & known.any(axis=0)).any():
        vouched = known.any(axis=0)
    if not vouched.any():
        return (0.0,) * len(Errors._fields)
    squares = missed, (own - average) ** 2, np.nansum(apart, 0) / np.maximum(known.sum(axis=0), 1)
    # A stranger makes all that it covers seem to move, so little of it is vouched for.
    judged = vouched | (vouched.mean() < 1 - _BULK)
    bulks = (np.quantile(one, _BULK) for one in (missed[judged], apart[known & judged]))
    return vouched.sum(), *(one[vouched].mean() for one in squares), *bulks


def _displaced(picture: np.ndarray, pixels: np.ndarray, steps: int) -> np.ndarray:
    """(axis, pixel) values so many steps along each axis; backwards where the grid ends first."""
    ways, index = [], np.unravel_index(pixels, picture.shape)
    for axis, (at, side) in enumerate(zip(index, picture.shape, strict=True)):
        moved = np.where(at + steps < side, at + steps, np.maximum(at - steps, 0))
        ways.append(picture[(*index[:axis], moved, *index[axis + 1 :])])
    return np.array(ways)
