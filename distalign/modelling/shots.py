"""A slice's frames as a few shots, so that the fit's cost does not grow with their number.

A shot is the mean of frames in nearly the same state. With few frames, each is a shot of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.data.digests import check_unchanged
from distalign.data.stack import Stack
from distalign.manifold.nearest import nearest_points
from distalign.manifold.sampling import evenly_spaced, farthest_point_sample

_STACK_PIXELS, _LEAST_SHOTS, _MOST_SHOTS = 24_000_000, 8, 24  # in all shots; of each slice
_HELD_OUT, _FRAMES_PER_HELD = 2, 8
_LATER_SIGNALS = 0.3  # how far they move tissue, beside the first
_LLOYD_ROUNDS = 3


@dataclass(frozen=True)
class Shots:
    """One slice."""

    pixels: np.ndarray  # (shot, row, col) float32; NaN outside a mask
    frames: np.ndarray  # the numbers of its usable frames
    shot_of: np.ndarray  # (usable frame,)
    held_out: np.ndarray  # (shot,), single frames that the motion is not fitted to
    place: np.ndarray  # (3, 3), takes (row, col, 1) to a point

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.shot_of)

    def averaged(self, values: np.ndarray) -> np.ndarray:
        """The (shot, column) means of (usable frame, column) values."""
        sums = [np.bincount(self.shot_of, column) for column in values.T]
        return np.transpose(sums) / self.counts[:, None]


def _most_fitted(stack: Stack) -> int:
    """The most shots of one slice that the motion is fitted to."""
    slices, _, rows, cols = stack.shape
    return int(np.clip(_STACK_PIXELS // (slices * rows * cols), _LEAST_SHOTS, _MOST_SHOTS))


def shots_in_a_slice(stack: Stack) -> int:
    """The most that there are, with those that are held out."""
    return min(stack.shape[1], _most_fitted(stack) + _HELD_OUT)


def has_shared_shots(stack: Stack) -> bool:
    """Whether a shot may be the mean of several frames."""
    return stack.shape[1] > shots_in_a_slice(stack)


def shots_of(
    pixels: np.ndarray, number: int, stack: Stack, signals: np.ndarray, expected: int
) -> Shots:
    """`signals` is (frame, signal), NaN for unusable frames. `expected` is the pixels' checksum."""
    check_unchanged(pixels, expected)
    frames = np.flatnonzero(np.isfinite(signals[:, 0]))
    points = signals[frames] * np.r_[1, [_LATER_SIGNALS] * (signals.shape[1] - 1)]
    held = np.zeros(len(frames), bool)
    count = min(_HELD_OUT, len(frames) // _FRAMES_PER_HELD)
    held[evenly_spaced(len(frames), count + 2)[1:-1]] = True

    shot_of = np.empty(len(frames), int)
    shot_of[~held] = _clusters(points[~held], _most_fitted(stack))
    fitted = shot_of[~held].max() + 1
    shot_of[held] = fitted + np.arange(held.sum())
    shots = range(shot_of.max() + 1)
    means = np.stack([pixels[frames[shot_of == k]].mean(axis=0, dtype=np.float32) for k in shots])
    return Shots(_masked(means), frames, shot_of, np.array(shots) >= fitted, _place(number, stack))


def single_shots(pixels: np.ndarray, number: int, stack: Stack, frames: np.ndarray) -> Shots:
    """A shot for each of these frames."""
    own, shot_of = _masked(pixels[frames].astype(np.float32)), np.arange(len(frames))
    return Shots(own, frames, shot_of, np.zeros(len(frames), bool), _place(number, stack))


def _masked(pictures: np.ndarray) -> np.ndarray:
    pictures[:, ~np.isfinite(pictures).all(axis=0)] = np.nan
    return pictures


def _place(number: int, stack: Stack) -> np.ndarray:
    col, row, normal, origin = stack.affine[2::-1].T
    return np.c_[row, col, origin + number * normal]


def _clusters(points: np.ndarray, most: int) -> np.ndarray:
    """The cluster of each point, by k-means from far-apart points, so that extremes keep theirs."""
    if len(points) <= most:
        return np.arange(len(points))
    centres = points[farthest_point_sample(points, most)]
    for _ in range(_LLOYD_ROUNDS):
        cluster = np.unique(nearest_points(points, centres), return_inverse=True)[1]
        centres = np.array([points[cluster == k].mean(axis=0) for k in range(cluster.max() + 1)])
    return cluster
