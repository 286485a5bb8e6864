"""Ways to learn coordinates from samples, each with its error on samples that it has not seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from distalign.alignment.pictures import axes_of, noise_scale, pooled, smoothed
from distalign.alignment.ridge import Ridge
from distalign.manifold.nearest import BLOCK_VALUES, nearest_by_blocks, row_blocks

NEIGHBORS = 10
_WIDTHS = (0.5, 0.8, 1.3, 2.0, 3.2, 5.0, 8.0)
_TREE_DIMENSIONS = 8
_SMALLEST_PICTURE = 128
_TRIAL_SAMPLES = 500
_MOST_TEACHERS, _MOST_PICTURE_TEACHERS = 1000, 2000  # a kernel's cost is the cube of their number
_SHARPNESSES = (1, 6)  # of the Gaussian kernels, in inverse mean squared distances

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Learner:
    ridge: Ridge
    kernel: Kernel  # from samples and some of their numbers to (number, teacher) values
    linear: bool = True

    def predicted(self, targets: np.ndarray, samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(row, component) predictions of (teacher, component) targets."""
        kernels = (self.kernel(samples, part) for part in _parts(rows, 4 * len(targets)))
        return np.concatenate(
            [np.stack([self.ridge.predicted(t, k) for t in targets.T], axis=1) for k in kernels]
        )


class Known:
    """The samples `rows`, whose places are known. They are read in blocks, and never copied whole.

    `teachers` are the positions in `rows` of those that kernels are fitted to and judged on.
    """

    def __init__(self, samples: np.ndarray, rows: np.ndarray) -> None:
        self._samples, self._rows = samples, rows
        most = _MOST_TEACHERS if samples[0].size < _SMALLEST_PICTURE else _MOST_PICTURE_TEACHERS
        self.teachers = np.sort(np.random.default_rng(0).permutation(len(rows))[:most])
        self._taught = rows[self.teachers]
        self._mean = np.zeros(samples.shape[1:])
        for row in self._taught:
            self._mean += samples[row]
        self._mean /= len(self._taught)
        self._between = self._squared(samples, self._taught, self._taught)
        self._typical = float(self._between.mean()) or 1.0

    def noise(self) -> float:
        """The share of a typical squared distance that even nearest neighbours have."""
        return float(np.median(np.partition(self._between, 1, axis=1)[:, 1]) / self._typical)

    def neighbors_left_out(self, places: np.ndarray) -> np.ndarray:
        """(teacher, component) interpolation of (row, component) places, each without its own."""
        if (size := len(self._rows)) == len(self._taught):
            squared, numbers = nearest_by_blocks(
                lambda rows: self._between[rows], size, size, NEIGHBORS + 1
            )
        else:
            squared, numbers = self._nearest(self._samples, self._taught, NEIGHBORS + 1)
        return _interpolated(squared[:, 1:], places[numbers[:, 1:]])

    def interpolated(self, places: np.ndarray, new: np.ndarray) -> np.ndarray:
        """(new, component) means of the nearest samples' places."""
        squared, numbers = self._nearest(new, np.arange(len(new)), NEIGHBORS)
        return _interpolated(squared, places[numbers])

    def learners(self, target: np.ndarray) -> Iterator[Learner]:
        """A linear kernel, two Gaussian ones, and one on pictures smoothed to suit the target."""
        yield self._on_distances(np.negative, linear=True)  # once centred, a Gram matrix
        for sharpness in _SHARPNESSES:
            yield self._on_distances(partial(_gaussian, sharpness), linear=False)
        if self._mean.size >= _SMALLEST_PICTURE:
            yield self._on_pictures(target)

    def _on_distances(self, of: Callable[[np.ndarray], np.ndarray], *, linear: bool) -> Learner:
        def kernel(samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return of(self._squared(samples, rows, self._taught) / self._typical)

        return Learner(Ridge(of(self._between / self._typical)), kernel, linear)

    def _on_pictures(self, target: np.ndarray) -> Learner:
        axes = axes_of(self._mean)
        pictures = pooled((self._samples[row] for row in self._taught), axes)
        centre, spread = pictures.mean(axis=0), noise_scale(pictures)
        pictures -= centre
        pictures /= spread
        widths = _best_widths(pictures[:_TRIAL_SAMPLES], target[:_TRIAL_SAMPLES])
        features = smoothed(pictures, widths)

        def kernel(samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
            small = (pooled((samples[r] for r in part), axes) for part in _parts(rows, centre.size))
            return np.concatenate(
                [smoothed((own - centre) / spread, widths) @ features.T for own in small]
            )

        return Learner(Ridge(features @ features.T), kernel)

    def _nearest(self, samples: np.ndarray, rows: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """(row, count) squared distances and positions of the nearest known samples, in order."""
        if self._mean.size <= _TREE_DIMENSIONS:
            tree = KDTree(self._samples[self._rows].reshape(len(self._rows), -1))
            ranks = range(1, min(count, len(self._rows)) + 1)
            apart, numbers = tree.query(samples[rows].reshape(len(rows), -1), list(ranks))
            return apart**2, numbers
        known = self._rows
        return nearest_by_blocks(
            lambda block: self._squared(samples, rows[block], known), len(rows), len(known), count
        )

    def _squared(self, samples: np.ndarray, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
        """(row, known) squared distances, summed over blocks of values."""
        flat, own = (values.reshape(len(values), -1) for values in (samples, self._samples))
        mean, step = self._mean.ravel(), max(BLOCK_VALUES // max(len(rows), len(known)), 1)
        total = np.zeros((len(rows), len(known)), np.float32)
        for start in range(0, mean.size, step):
            block = slice(start, start + step)
            b = (own[known, block] - mean[block]).astype(np.float32)
            same = samples is self._samples and rows is known
            a = b if same else (flat[rows, block] - mean[block]).astype(np.float32)
            total -= 2 * (a @ b.T)
            total += np.einsum("ij,ij->i", a, a)[:, None]
            total += np.einsum("ij,ij->i", b, b)
        return np.maximum(total, 0, out=total)


def _gaussian(sharpness: float, squared: np.ndarray) -> np.ndarray:
    return np.exp(-sharpness * squared)


def _parts(rows: np.ndarray, values_each: int) -> list[np.ndarray]:
    return [rows[block] for block in row_blocks(len(rows), values_each)]


def _interpolated(squared: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Means of (sample, neighbour, component) places. A known sample gets its own place back."""
    weights = 1 / (squared / (squared[:, -1:].astype(float) + 1e-300) + 1e-9)
    return np.einsum("sn,snc->sc", weights / weights.sum(axis=1, keepdims=True), places)


def _best_widths(pictures: np.ndarray, target: np.ndarray) -> list[float]:
    """Widen the smoothing along each axis in turn, while the leave-one-out error falls."""

    def error(widths: list[float]) -> float:
        features = smoothed(pictures, widths)
        return Ridge(features @ features.T).error(target)

    best = [0.0] * (pictures.ndim - 1)
    least = error(best)
    for axis in reversed(range(len(best))):
        for width in _WIDTHS:
            trial = [*best[:axis], width, *best[axis + 1 :]]
            if (found := error(trial)) >= least:
                break
            best, least = trial, found
    return best
