"""A slice's frames made small, smooth and evenly bright, and their principal components."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from distalign.manifold.pca import principal_axes

_BATCH_PIXELS = 2**19  # what stays in the processor's cache as floats
# Empirical, from development on phantoms and cines.
THUMBNAIL_PIXELS = 80 * 80
COMPONENTS = 12
_MANY_FRAMES, _LEAST_HALVED = 72, 32  # frames, and pixels along a side
_LEAST_COMPONENTS = 5  # with fewer, the last one is not just noise
_NOISE_PEAK, _NOISE_MEAN = 1.45, 1.3  # a leading component of pure noise, over the last component
_HALF_SIGNAL = 0.5  # the excess over that peak, in the same unit, that counts as half signal
_LEAST_SHRINKAGE = 1e-4  # of a component's variance, so that none vanishes
_KERNEL_SIGMAS = 2.5  # where a Gaussian is cut off
_STEADY_POWER, _LEAST_GAIN = 0.3, 0.1  # a gain needs this share of the power in the mean image
_VARIANCE_FLOOR = 1e-4  # of the mean image's power, so that no pixel's weight is infinite
_FLICKER_R2, _FLICKER_POWER = 0.6, 0.1  # flicker follows the gain, with a fraction of its effect


@dataclass(frozen=True)
class Appearance:
    """The PCA of a slice's thumbnails, which are about `mean + scores @ modes`."""

    mean: np.ndarray  # (row, col)
    modes: np.ndarray  # (component, row, col), orthonormal
    scores: np.ndarray  # (frame, component)
    residual: np.ndarray  # (frame,), the squared norm that the modes leave unexplained

    @cached_property
    def noise(self) -> float:
        """The variance of a component that holds only noise."""
        return float(self.scores[:, -1].var()) if len(self.modes) >= _LEAST_COMPONENTS else 0.0

    def signal_fraction(self, variance: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far a component of this variance is signal rather than noise."""
        signal = np.maximum(variance - _NOISE_PEAK * self.noise, 0)
        return signal / (signal + _HALF_SIGNAL * self.noise + 1e-30)

    @cached_property
    def denoised(self) -> np.ndarray:
        """The scores, shrunk to the variance that they would have without noise."""
        variance = self.scores.var(axis=0) + 1e-30
        kept = np.clip(1 - _NOISE_MEAN * self.noise / variance, _LEAST_SHRINKAGE, 1)
        return self.scores * np.sqrt(kept)


def shrink_factor(rows: int, cols: int) -> int:
    """How many pixels along each side make one thumbnail pixel."""
    return max(1, min(round(np.sqrt(rows * cols / THUMBNAIL_PIXELS)), rows, cols))


def shrunk(frames: np.ndarray, factor: int) -> np.ndarray:
    """Float32 means of `factor` x `factor` pixels; rows and columns left over are dropped."""
    return np.concatenate([_block_means(batch, factor) for batch in _batches(frames, factor)])


def shrunk_with_power(frames: np.ndarray, factor: int, block: int) -> tuple[np.ndarray, np.ndarray]:
    """`shrunk`, and from the same pass the mean square of `block` x `block` pixels."""
    rows, cols = (side // block for side in frames.shape[1:])
    means, squares = [], []
    for batch in _batches(frames, factor):
        means.append(_block_means(batch, factor))
        bands = batch[:, : rows * block, : cols * block].reshape(len(batch), rows, block, -1)
        power = np.einsum("frbc,frbc->frc", bands, bands).reshape(-1, block)
        squares.append(power @ np.full(block, block**-2, np.float32))
    return np.concatenate(means), np.concatenate(squares).reshape(-1, rows, cols)


def _batches(frames: np.ndarray, factor: int) -> Iterator[np.ndarray]:
    rows, cols = (side // factor * factor for side in frames.shape[1:])
    step = max(1, _BATCH_PIXELS // frames[0].size)
    for start in range(0, len(frames), step):
        yield frames[start : start + step, :rows, :cols].astype(np.float32, order="C")


def _block_means(batch: np.ndarray, factor: int) -> np.ndarray:
    if factor > 2 and factor % 2 == 0:  # OpenCV halves several times as fast as it does the rest
        return _block_means(_block_means(batch, 2), factor // 2)
    rows, cols = (side // factor for side in batch.shape[1:])
    tall = batch.reshape(-1, batch.shape[2])
    means = cv2.resize(tall, (cols, len(batch) * rows), interpolation=cv2.INTER_AREA)
    return means.reshape(-1, rows, cols)


def blurred(images: np.ndarray, sigma: float) -> np.ndarray:
    """Each of (..., row, col) float32 images under a Gaussian, in one call to OpenCV."""
    reach = int(np.ceil(_KERNEL_SIGMAS * sigma))
    padded = images.take(np.arange(-reach, images.shape[-2] + reach), axis=-2, mode="clip")
    tall = padded.reshape(-1, images.shape[-1])
    smooth = cv2.GaussianBlur(tall, (2 * reach + 1,) * 2, sigma, borderType=cv2.BORDER_REPLICATE)
    return np.ascontiguousarray(smooth.reshape(padded.shape)[..., reach:-reach, :])


def tissue_level(magnitudes: np.ndarray) -> float:
    """The mean brightness weighted by itself, which does not depend on how much air is in view."""
    values = magnitudes.astype(float)
    return float(np.nansum(values**2) / (np.nansum(values) + 1e-30))


def brightness(images: np.ndarray) -> np.ndarray:
    """(frame,) gain of each image, judged on the pixels that change least.

    The plain mean will not do: it rises with the share of bright liver in the picture.
    """
    flat = images.reshape(len(images), -1)
    mean = flat.mean(axis=0)
    rough = np.sqrt(np.einsum("fp,fp->f", flat, flat))
    if mean @ mean <= _STEADY_POWER * np.mean(rough**2):
        return np.ones(len(flat), np.float32)
    change = flat - np.outer(rough / rough.mean(), mean)
    variance = np.einsum("fp,fp->p", change, change) / len(flat)
    weights = mean / (variance + np.median(variance) + _VARIANCE_FLOOR * np.mean(mean**2) + 1e-30)
    gain = flat @ weights / (mean @ weights + 1e-30)
    return np.where(gain > _LEAST_GAIN, gain, 1).astype(np.float32)


def principal_components(images: np.ndarray, components: int = COMPONENTS) -> Appearance:
    """The leading components of (frame, row, col) images, at a cost in line with their number."""
    mean = images.mean(axis=0)
    centred = images - mean
    flat = centred.reshape(len(images), -1)
    many = len(images) > _MANY_FRAMES and min(mean.shape) >= _LEAST_HALVED
    modes = principal_axes(
        _time_courses(centred, components).T @ flat if many else flat, components
    )
    scores = (flat @ modes.T).astype(np.float64)
    residual = np.maximum(np.einsum("fp,fp->f", flat, flat) - (scores**2).sum(axis=1), 0)
    return Appearance(mean, modes.reshape(-1, *mean.shape), scores, residual)


def _time_courses(centred: np.ndarray, components: int) -> np.ndarray:
    """Orthonormal (frame, course) mixes of smooth images, which span their leading components.

    Smooth images change over time as they do at half the size, which costs a quarter as much.
    """
    coarse = shrunk(centred, 2).reshape(len(centred), -1)
    return np.linalg.qr(coarse @ principal_axes(coarse, components).T)[0]


def without_flicker(appearance: Appearance, gain: np.ndarray) -> Appearance:
    """Drop a faint component that only follows the gain, as the noise floor does once divided."""
    change, scores = gain - gain.mean(), appearance.scores
    power = (scores**2).sum(axis=0)
    follows = (change @ scores) ** 2 > _FLICKER_R2 * power * (change @ change)
    kept = ~follows | (power > _FLICKER_POWER * (change @ change) * (appearance.mean**2).sum())
    if kept.all() or not kept.any():
        return appearance
    return replace(appearance, modes=appearance.modes[kept], scores=scores[:, kept])
