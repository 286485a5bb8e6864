"""How much of the frames that the motion was not fitted to it leaves unexplained."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from distalign.modelling.grid import Grid
from distalign.modelling.level import Fields, Level

_SQUARE_MEDIAN = 0.455  # of a standard normal
_MAP_CELLS = 0.7  # the SD of a Gaussian, which bridges the gaps between slices
TISSUE = 0.3  # of tissue's brightness


@dataclass(frozen=True)
class HeldOut:
    """Shares are of root mean squares, beyond the noise. None is for what could not be measured."""

    unexplained: float | None  # of how those frames differ from their slice's mean
    by_slice: list[float]  # the same, but of that difference in an average slice
    mismatch: float  # the slices' mean residual, as a share of tissue's brightness
    residual: np.ndarray  # (z, y, x) on the fields' grid, as a share of the same


def held_out_misfit(level: Level, fields: Fields) -> HeldOut:
    """Compare the model with one in which nothing moves."""
    rows, sums = [], np.zeros((2, *fields.grid.shape))
    for own, pictures, place, residuals in zip(
        level.slices, level.pictures, level.places, level.residuals(fields), strict=True
    ):
        held, pictures = own.shots.held_out, np.nan_to_num(pictures)
        weights = (own.shots.counts * ~held / own.shots.counts[~held].sum()).astype(np.float32)
        mean, lasting = pictures @ weights, residuals @ weights
        left = residuals[..., held] - lasting[..., None]
        change = pictures[..., held] - mean[..., None]
        tissue = np.abs(mean) > TISSUE
        powers = [0.0, 0.0]
        if held.any() and tissue.any():
            noise = np.median(left[tissue] ** 2) / _SQUARE_MEDIAN
            powers = [float((one[tissue] ** 2 - noise).sum()) for one in (left, change)]
            excess = (left[tissue] ** 2).mean(axis=1) - noise
            sums += _sums_by_cell(excess, np.argwhere(tissue), place, fields.grid)
        rows.append([*powers, (lasting[tissue] ** 2).sum(), tissue.sum()])
    missed, moved, mismatch, pixels = np.maximum(np.transpose(rows), 0)
    power, count = gaussian_filter(sums, _MAP_CELLS, axes=(1, 2, 3))
    return HeldOut(
        float(np.sqrt(missed.sum() / moved.sum())) if moved.any() else None,
        np.sqrt(missed / (moved.mean() + 1e-30)).round(3).tolist(),
        float(np.sqrt(mismatch.sum() / max(pixels.sum(), 1))),
        np.sqrt(np.maximum(power, 0) / (count + 1)).astype(np.float32),
    )


def _sums_by_cell(
    values: np.ndarray, pixels: np.ndarray, place: np.ndarray, grid: Grid
) -> np.ndarray:
    """(2, z, y, x): the sum and the count of the values whose (value, 2) pixels lie in a cell."""
    cells = np.rint(np.c_[pixels, np.ones(len(pixels))] @ grid.indexing(place).T).astype(int)
    flat = np.ravel_multi_index(tuple(cells.T), grid.shape, mode="clip")
    sums = [np.bincount(flat, weights, math.prod(grid.shape)) for weights in (values, None)]
    return np.reshape(sums, (2, *grid.shape))
