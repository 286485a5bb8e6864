"""A dataset's principal scores, found without its pairs, so that they can test the pairs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.alignment.pictures import axes_of, noise_scale, pooled, smoothed
from distalign.alignment.trend import detrended, repeats
from distalign.breathing.signals import correlation
from distalign.manifold.nearest import row_blocks
from distalign.manifold.pca import principal_axes
from distalign.manifold.sampling import evenly_spaced

# Empirical, from development on phantoms, cines and COIL-20.
_COMPONENTS = 12
_MOST_VALUES, _MOST_FITTED = 4096, 1000  # of a sample; samples that the axes are fitted to
FEWEST_TO_HALVE = 6  # values; with fewer, a half does not show the whole state
_SQUARES = 8  # of the chessboard along an axis: large, as neighbouring pixels may share noise
_WIDTHS = (0.8, 1.6)  # of the smoothing of noisy pictures, in values
_CLEAR, _CLEARER = 0.9, 0.1  # a correlation of halves that needs no smoothing; a gain beyond chance
_FOR_MEDIAN = 51  # samples
_FARTHEST = 3.0  # times the 90th percentile of distance from the median, beyond which lie spikes


@dataclass(frozen=True)
class Scores:
    """(sample, component) scores, the greatest first."""

    whole: np.ndarray
    halves: tuple[np.ndarray, ...]  # of two halves of the values, if there are enough to halve

    @property
    def state(self) -> np.ndarray:
        """(sample,) the dataset's main variation."""
        return self.whole[:, 0].astype(float)

    @property
    def reliability(self) -> float:
        """The share of the state's variance that is not noise: split-half, by Spearman-Brown."""
        if not self.halves:
            return 1.0
        first, second = self.halves
        # Two components of about one size may come in either order, or mixed.
        weights = [np.linalg.lstsq(own[:, :3], self.state)[0] for own in self.halves]
        alike = max(correlation(first[:, :3] @ weights[0], second[:, :3] @ weights[1]), 0)
        return 2 * alike / (1 + alike)


def scores_of(samples: np.ndarray) -> Scores:
    """The scores of finite (sample, ...) values that are not all the same.

    Breathing is lost in the noise of a raw low-count sinogram, but leads once each bin is scaled
    by its noise and the bins are smoothed, as in data-driven gating by PCA.
    """
    fitted = evenly_spaced(len(samples), _MOST_FITTED)
    mean = np.asarray(samples.mean(axis=0, dtype=float))
    # No unit or offset may swamp float32.
    unit = float(samples.max()) - float(samples.min())
    if samples.dtype.itemsize <= 2 or samples.dtype == np.float32:
        mean = mean.astype(np.float32)
    axes = axes_of(mean)

    def pictures(rows: np.ndarray) -> np.ndarray:
        if mean.size <= _MOST_VALUES:
            return ((samples[rows] - mean) / unit).astype(np.float32).reshape(-1, *axes)
        return pooled(((samples[row] - mean) / unit for row in rows), axes, _MOST_VALUES)

    some = pictures(fitted)
    filters = _best_filters(_without_spikes(some))
    weights = np.vstack(filters).T
    every = (
        pictures(np.arange(len(samples))[rows]) for rows in row_blocks(len(samples), mean.size)
    )
    blocks = [some] if len(some) == len(samples) else every
    found = np.concatenate([block.reshape(len(block), -1) @ weights for block in blocks])
    parts = np.split(found, np.cumsum([len(own) for own in filters])[:-1], axis=1)
    whole, *halves = map(_without_spikes, parts)
    return Scores(whole, tuple(halves))


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """Centred (sample, ...) values. A few that would be the main variation are pulled in."""
    flat = values.reshape(len(values), -1)
    centred = flat - np.median(flat[evenly_spaced(len(flat), _FOR_MEDIAN)], axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    if (farthest := _FARTHEST * np.quantile(lengths, 0.9)) > 0:
        centred *= (farthest / np.maximum(lengths, farthest))[:, None]
    return (centred - centred.mean(axis=0)).reshape(values.shape)


def _best_filters(pictures: np.ndarray) -> list[np.ndarray]:
    """(component, value) weights that give the scores of the whole, and then of each half."""
    masks = _halves(pictures.shape[1:]) if pictures[0].size >= FEWEST_TO_HALVE else []
    width, halves = _best_smoothing(pictures, masks)
    if halves and not repeats(pictures.reshape(len(pictures), -1) @ halves[0][0]):
        # A drift is clear without smoothing, though the breathing under it may not be.
        width = _best_smoothing(detrended(pictures), masks)[0]
        halves = [_filters(pictures, mask, width) for mask in masks]
    whole = _filters(pictures, np.ones(pictures.shape[1:], bool), width)
    return [whole if len(whole) else np.ones((1, pictures[0].size), np.float32), *halves]


def _best_smoothing(
    pictures: np.ndarray, masks: list[np.ndarray]
) -> tuple[float, list[np.ndarray]]:
    """The width at which the halves' states agree best, and the halves' filters if both vary."""
    flat = pictures.reshape(len(pictures), -1)

    def halved(width: float) -> tuple[list[np.ndarray], float]:
        filters = [_filters(pictures, mask, width) for mask in masks]
        if not filters or not all(map(len, filters)):
            return [], 1.0
        return filters, abs(correlation(flat @ filters[0][0], flat @ filters[1][0]))

    best = 0.0
    halves, alike = halved(best)
    for width in _WIDTHS if alike < _CLEAR else ():
        filters, found = halved(width)
        # Where halves are too noisy to tell, a picture is taken to be smooth, and a row is not.
        if found < alike + (-_CLEARER if pictures.ndim > 2 and not best else _CLEARER):
            break
        best, halves, alike = width, filters, found
    return best, halves


def _halves(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Masks of the black and the white squares of a chessboard, or of a random half of a row."""
    sides = [max(1, length // _SQUARES) for length in shape]
    squares = (np.indices(shape).T // sides).T.sum(axis=0)
    if len(shape) == 1:
        squares = np.random.default_rng(0).permutation(shape[0])
    return [squares % 2 == colour for colour in (0, 1)]


def _filters(pictures: np.ndarray, mask: np.ndarray, width: float) -> np.ndarray:
    """The principal axes of the masked values, after smoothing, as weights of the raw ones."""
    if not width:
        axes = principal_axes(pictures[:, mask], _COMPONENTS)
        filters = np.zeros((len(axes), mask.size), np.float32)
        filters[:, mask.ravel()] = axes
        return filters
    gains, widths = mask / noise_scale(pictures), [width] * mask.ndim
    axes = principal_axes(smoothed(pictures * gains, widths), _COMPONENTS)
    # A Gaussian is symmetric, so smoothing the axes is the same as smoothing every sample.
    return smoothed(axes.reshape(-1, *mask.shape), widths) * gains.ravel() if len(axes) else axes
