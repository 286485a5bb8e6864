"""Where patches differ by more than their noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from distalign.fusion.sketch import Sketch


@dataclass(frozen=True)
class Spread:
    """Arrays are on the sketch's grid."""

    count: np.ndarray  # of the patches that saw each pixel
    mean: np.ndarray
    variance: np.ndarray  # 0 where fewer than two did
    noise: float  # the variance of a pixel at which nothing moves
    moving: np.ndarray  # bool


def spread_of(sketch: Sketch) -> Spread:
    """Noise is taken to be what the quieter part of the picture shows."""
    count = sketch.mask.sum(axis=0)
    mean = (sketch.values.sum(axis=0, dtype=np.float64) / np.maximum(count, 1)).astype(np.float32)
    squares = np.zeros(mean.shape, np.float32)
    for values, mask in zip(sketch.values, sketch.mask, strict=True):
        squares += np.square(values - mean) * mask
    freedom = np.maximum(count - 1, 0).astype(np.float32)
    variance = squares / np.maximum(freedom, 1)
    pooled = ndimage.uniform_filter(freedom, 3) * 3**mean.ndim
    local = ndimage.uniform_filter(squares, 3) * 3**mean.ndim / np.maximum(pooled, 1)
    # Pixels that never vary are blank or saturated, and say nothing of the noise elsewhere.
    floor = 1e-6 * float(mean[count > 0].var()) + 1e-30 if count.any() else 1e-30
    usable = (pooled > 4) & (variance > floor)
    noise = floor
    if usable.sum() > 0.3 * (freedom > 0).sum():
        noise = float(np.quantile(local[usable], 0.3))
        noise = float(np.median(local[usable & (local < 1.6 * noise)]))
    alone = variance > noise * (1.3 + 9 * np.sqrt(2 / np.maximum(freedom, 1)))
    together = local > noise * (1.2 + 6 * np.sqrt(2 / np.maximum(pooled, 1)))
    return Spread(count, mean, variance, noise, (alone | together) & (freedom > 0))
