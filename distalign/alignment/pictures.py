"""Samples as pictures: their axes, and a small smoothed copy in which noise averages out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

MOST_VALUES = 16384


def axes_of(mean: np.ndarray) -> tuple[int, ...]:
    """The shape of the mean sample, or the shape that it seems to have been flattened from.

    A flattened picture resembles itself a row later far more than half a row later.
    """
    mean = np.squeeze(mean)
    return _unflattened(mean[:, None]) if mean.ndim == 1 else mean.shape or (1,)


def _unflattened(rows: np.ndarray) -> tuple[int, ...]:
    """The axes that the first axis of (row, value) was flattened from."""

    def change(lag: int) -> float:
        return float(np.abs(rows[lag:] - rows[:-lag]).mean())

    widths = np.arange(4, len(rows) // 4 + 1)
    for width in widths[len(rows) % widths == 0].tolist():
        if change(width) < min(0.8 * change(width // 2), change(width - 1), change(width + 1)):
            return (*_unflattened(rows.reshape(len(rows) // width, -1)), width)
    return (len(rows),)


def pooled(
    samples: Iterable[np.ndarray], axes: Sequence[int], most: int = MOST_VALUES
) -> np.ndarray:
    """(sample, *axes) with neighbouring values summed until `most` are left at most."""
    steps = np.ones(len(axes), int)
    while np.prod(left := np.ceil(axes / steps)) > most:
        steps[left.argmax()] *= 2

    def small(sample: np.ndarray) -> np.ndarray:
        picture = sample.reshape(axes).astype(np.float32)
        for axis in np.flatnonzero(steps > 1).tolist():
            picture = np.add.reduceat(picture, np.arange(0, axes[axis], steps[axis]), axis)
        return picture

    return np.stack([small(sample) for sample in samples])


def noise_scale(pictures: np.ndarray) -> np.ndarray:
    """Each value's spread over (sample, ...) pictures. Counts are noisier where they are higher."""
    variance = pictures.var(axis=0)
    return np.sqrt(variance + (0.1 * variance.mean() or 1))  # so that empty bins do not blow up


def smoothed(pictures: np.ndarray, widths: Sequence[float]) -> np.ndarray:
    """(sample, value) pictures after a Gaussian of a width for each axis."""
    return ndimage.gaussian_filter(pictures, (0, *widths), truncate=3).reshape(len(pictures), -1)
