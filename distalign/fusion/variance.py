"""Where patches differ by more than their noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from distalign.fusion.sketch import Sketch

FITTED_PIXELS = 2500  # that models of motion are fitted to
NOISE_PATCHES = 40  # that the noise is measured on
_MOSTLY_STILL = 0.3  # the greatest share of pixels that may move
# The rest are empirical. A pixel moves if its variance, over the noise's, is above a ratio by so
# many standard errors: by itself, or pooled with its neighbours.
_ALONE, _POOLED = (1.3, 9), (1.2, 6)
_QUIET, _NEAR_QUIET = 0.3, 1.6  # a quantile of that ratio; up to this multiple of it, all is noise
_LEAST_NOISE = 0.02  # at any brightness, as a share of the greatest
_BRIGHTNESSES = 8  # bins in which the noise is measured
_FEWEST_STEPS, _FEWEST_IN_A_BIN = 100, 12  # from one pixel to the next
_BULK, _EDGE = 0.7, 9  # a quantile of the steps' power; beyond this multiple of it are moving edges


@dataclass(frozen=True)
class VarianceMap:
    """Arrays are on the sketch's grid."""

    count: np.ndarray  # of the patches that saw each pixel
    mean: np.ndarray
    variance: np.ndarray  # 0 where fewer than two did
    moving: np.ndarray  # bool
    levels: np.ndarray  # rising brightnesses
    noises: np.ndarray  # the variance at each, where nothing moves

    @property
    def mostly_still(self) -> bool:
        """As when a limb moves, and unlike breathing or a heartbeat."""
        return bool(self.moving.sum() <= _MOSTLY_STILL * (self.count > 1).sum())

    def noise(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.levels, self.noises).astype(np.float32)


def noise_variance(picture: np.ndarray) -> float:
    """The variance of the noise within a patch, from its finest diagonal detail (Haar's).

    It is not measured between patches, so their faults cannot raise it. NaN is outside the mask.
    """
    if picture.ndim == 3:
        picture = picture[len(picture) // 2]
    detail = np.abs(np.diff(np.diff(picture, axis=0), axis=1)) / 2
    detail = detail[np.isfinite(detail)]
    return float(np.pi / 2 * detail.mean(dtype=float) ** 2) if len(detail) else 0.0


def edge_noise(values: np.ndarray, mask: np.ndarray, jitter: float) -> np.ndarray:
    """The variance that a shift of `jitter` pixels gives each pixel."""
    squares = np.zeros(values.shape, np.float32)
    for axis in range(values.ndim if jitter else 0):
        own, seen, total = (np.moveaxis(one, axis, 0) for one in (values, mask, squares))
        steps = (own[1:] - own[:-1]) ** 2 * seen[1:] * seen[:-1]
        total[1:] += steps
        total[:-1] += steps
    return squares * (jitter**2 / 2)


def variance_map(sketch: Sketch) -> VarianceMap:
    """Noise is taken to be what the quieter part of the picture shows."""
    count = sketch.mask.sum(axis=0)
    mean = (sketch.values.sum(axis=0, dtype=np.float64) / np.maximum(count, 1)).astype(np.float32)
    squares = np.zeros(mean.shape, np.float32)
    for values, mask in zip(sketch.values, sketch.mask, strict=True):
        squares += np.square(values - mean) * mask
    freedom = np.maximum(count - 1, 0).astype(np.float32)
    variance = squares / np.maximum(freedom, 1)
    floor = 1e-6 * float(mean[count > 0].var()) + 1e-30 if count.any() else 1e-30
    levels, noises = _noise_by_brightness(sketch, mean, count > 2)
    noises = np.maximum(noises, max(floor, _LEAST_NOISE * noises.max()))
    excess = variance / (
        np.interp(mean, levels, noises) + edge_noise(mean, count > 0, sketch.jitter)
    )
    pooled = ndimage.uniform_filter(freedom, 3) * 3**mean.ndim
    local = ndimage.uniform_filter(excess * freedom, 3) * 3**mean.ndim / np.maximum(pooled, 1)
    # That misses noise that neighbouring pixels have in common, which the quiet part shows.
    # Pixels that never vary are blank or saturated, and say nothing of it.
    usable, scale = (pooled > 4) & (variance > floor), 1.0
    if usable.sum() > _QUIET * (freedom > 0).sum():
        quiet = local <= _NEAR_QUIET * np.quantile(local[usable], _QUIET)
        scale = float(np.median(local[usable & quiet]))
    alone = excess > scale * _critical_ratio(freedom, *_ALONE)
    together = local > scale * _critical_ratio(pooled, *_POOLED)
    moving = (alone | together) & (freedom > 0)
    return VarianceMap(count, mean, variance, moving, levels, scale * noises)


def _critical_ratio(freedom: np.ndarray, ratio: float, standard_errors: float) -> np.ndarray:
    """For a variance with so many degrees of freedom, whose relative error is sqrt(2 / them)."""
    return ratio + standard_errors * np.sqrt(2 / np.maximum(freedom, 1))


def _noise_by_brightness(
    sketch: Sketch, mean: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Noise from pixel to pixel, by brightness: speckle grows with it, and black is clipped."""
    some = slice(None, None, 1 + len(sketch.values) // NOISE_PATCHES)
    values, mask = sketch.values[some], sketch.mask[some] & usable
    both = mask[..., 1:] & mask[..., :-1]
    if both.sum() < _FEWEST_STEPS:
        return np.zeros(1), np.zeros(1)
    power = np.diff(values - mean)[both] ** 2 / 2
    level = (values[..., 1:] + values[..., :-1])[both] / 2
    low, high = np.quantile(level, [0.001, 0.999])
    step = np.digitize(level, np.linspace(low, high, _BRIGHTNESSES + 1)[1:-1])
    found = []
    for own in (step == k for k in np.flatnonzero(np.bincount(step) >= _FEWEST_IN_A_BIN)):
        steady = power[own] <= _EDGE * np.quantile(power[own], _BULK)
        found.append((level[own].mean(), power[own][steady].mean()))
    levels, noises = np.transpose(found)
    return levels, noises


def informative_pixels(sketch: Sketch, pixels: VarianceMap) -> tuple[np.ndarray, np.ndarray]:
    """(patch, pixel) smoothed departures from the mean at a few pixels that vary, and the mask."""
    usable = np.flatnonzero(
        (pixels.count >= min(4, max(2, len(sketch.mask) // 2))) & (pixels.variance > 0)
    )
    odds = ndimage.uniform_filter(pixels.variance, 3).ravel()[usable].astype(float) + 1e-30
    # Evenly through the grid, but more densely where it varies.
    steps = np.cumsum(odds**0.5)
    marks = (np.arange(FITTED_PIXELS) + 0.5) / FITTED_PIXELS * steps[-1:].sum()
    chosen = usable[np.unique(np.searchsorted(steps, marks))] if len(usable) else usable
    seen = sketch.mask.reshape(len(sketch.mask), -1)[:, chosen].astype(np.float32)
    change = np.zeros(seen.shape, np.float32)
    for row, values, mask in zip(change, sketch.values, sketch.mask, strict=True):
        # Speckle is not motion.
        smooth, weight = (
            ndimage.gaussian_filter(x, 1.0, truncate=2).ravel()[chosen]
            for x in ((values - pixels.mean) * mask, mask.astype(np.float32))
        )
        row[:] = smooth / np.maximum(weight, 1e-3)
    change *= seen
    size = np.sqrt((change**2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
    change /= (size + 0.1 * size.sum() / max(len(size), 1) + 1e-30) ** 0.7
    return change / (np.sqrt((change**2).sum() / max(seen.sum(), 1)) + 1e-30), seen
