"""Frames that the rest of their slice cannot explain.

Breathing changes only the tissue that it changes in other frames, or what lies just above or below
it, and a deep breath changes all of that tissue at once. An artefact does neither.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy.special import ndtri

from distalign.manifold.pca import principal_axes
from distalign.manifold.sampling import evenly_spaced
from distalign.motion.appearance import blurred, shrunk
from distalign.screening.robust import centre_and_sd, ranked

LEAST_FRAMES = 8  # with fewer, no frame can be called unusual
_TAIL = 0.2  # the share of a slice's frames that may have the same artefact
_SQUARE_QUANTILE, _SQUARE_VALUE = 0.75, 1.32  # a quantile of a squared standard normal, and it
_MOST_SAMPLED, _BATCH = 48, 64  # frames that describe the slice, and that are judged at once
# Empirical, from clean phantoms and cines, with and without artefacts added.
_MODES, _SIGMA, _LOCAL_SIGMA = 3, 0.8, 2.0
_BROAD, _LEAST_BROAD_SIDE = 3, 18  # pixels
_QUIET_QUANTILE, _LEAST_NOISE = 0.25, 0.02  # the second is a share of the slice's brightness
_MOVING_QUANTILE, _MOST_TISSUE = 0.8, 0.3
_MOST_EXCESS = 3.0  # over an ordinary frame's squared change, unless other slices bear more out
_ANYWHERE = 3.0  # times the slice's mean motion
_UNMODELLED = 0.1  # the share of an ordinary frame's motion that the modes may miss
# A misfit's least value, and its least log ratio to the median: a margin, and SDs beyond that.
_OVERALL, _LOCAL = (3.0, 0.45, 5.0), (15.0, 2.0, 4.0)


def misfits(pictures: np.ndarray, reach: np.ndarray, deep: np.ndarray) -> np.ndarray:
    """(frame,) whether each of (frame, channel, row, col) pictures has an artefact.

    Channel 0 is brightness. `reach` is how many (row, col) pixels a deep breath may move tissue.
    `deep` marks the frames that other slices show to be in a deep breath.
    """
    # Averaged further, a broad and faint artefact such as a ghost stands out from the noise.
    scales = [(pictures, reach)]
    if min(pictures.shape[2:]) >= _LEAST_BROAD_SIDE:
        broad = shrunk(pictures.reshape(-1, *pictures.shape[2:]), _BROAD)
        scales.append((broad.reshape(*pictures.shape[:2], *broad.shape[1:]), -(-reach // _BROAD)))
    # Artefacts that are alike would hide each other, so the first look trusts only the middle of
    # each pixel's range. That suspects some deep breaths, which a look at the whole range clears.
    suspects = np.zeros(len(pictures), bool)
    for tail in (_TAIL, 0, 0):
        trusted = np.flatnonzero(~suspects)
        earlier = suspects
        suspects = np.any([_surprising(*scale, deep, trusted, tail) for scale in scales], axis=0)
        if not suspects.any() or (suspects == earlier).all() or (~suspects).sum() < LEAST_FRAMES:
            break
    return suspects


def _surprising(
    pictures: np.ndarray, reach: np.ndarray, deep: np.ndarray, trusted: np.ndarray, tail: float
) -> np.ndarray:
    usual = _Usual(pictures[trusted[evenly_spaced(len(trusted), _MOST_SAMPLED)]], reach, tail)
    batches = (slice(start, start + _BATCH) for start in range(0, len(pictures), _BATCH))
    overall, local = np.hstack([usual.surprise(pictures[some], deep[some]) for some in batches])
    return _outlying(overall, trusted, *_OVERALL) | _outlying(local, trusted, *_LOCAL)


class _Usual:
    """A robust model of a slice: values are clipped to their usual range before PCA."""

    def __init__(self, pictures: np.ndarray, reach: np.ndarray, tail: float) -> None:
        ordered, ends = np.sort(pictures, axis=0), round(tail * (len(pictures) - 1))
        self.low, self.high = ordered[ends], ordered[-1 - ends]
        span = 2 * ndtri(1 - (ends + 0.625) / (len(pictures) + 0.25))  # in SDs (Blom, 1958)
        clipped = np.clip(pictures, self.low, self.high)
        self.mean = clipped.mean(axis=0)
        self.modes = principal_axes((clipped - self.mean).reshape(len(pictures), -1), _MODES)

        variance = blurred(((self.high - self.low) / np.float32(span)) ** 2, _SIGMA)
        window = np.ones(2 * reach + 1, np.uint8)
        nearby = np.stack([cv2.dilate(channel, window) for channel in variance])
        noise = ranked(nearby.reshape(len(nearby), -1).T, _QUIET_QUANTILE)[:, None, None]
        noise = np.maximum(noise, _LEAST_NOISE**2).astype(np.float32)
        self.motion = np.maximum(nearby - noise, 0)
        squares = ranked(self._squares(pictures), _SQUARE_QUANTILE)
        self.scatter = np.maximum(blurred(squares, _SIGMA) / _SQUARE_VALUE, noise)

        self.moving = variance[0] >= ranked(variance[0].ravel(), _MOVING_QUANTILE)
        self.moving_variance = variance[0][self.moving] + _LEAST_NOISE**2
        self.ordinary_depth = ranked(self._depth(pictures), _SQUARE_QUANTILE) + 1e-12

    def surprise(self, pictures: np.ndarray, deep: np.ndarray) -> np.ndarray:
        """(2, frame) squared residual over its expected value: overall, and at its worst place."""
        excess = np.maximum(self._depth(pictures) / self.ordinary_depth - 1, 0)
        excess[~deep] = np.minimum(excess[~deep], _MOST_EXCESS)
        expected = (_UNMODELLED + excess.astype(np.float32))[:, None, None, None] * self.motion
        # A deep breath also brings tissue through the plane, to places that are otherwise still.
        expected[deep] += _ANYWHERE * self.motion.mean(axis=(1, 2), keepdims=True)
        ratio = (self._squares(pictures) / (expected + self.scatter)).sum(axis=1)
        return np.stack([ratio.mean(axis=(1, 2)), blurred(ratio, _LOCAL_SIGMA).max(axis=(1, 2))])

    def _squares(self, pictures: np.ndarray) -> np.ndarray:
        usual = (np.clip(pictures, self.low, self.high) - self.mean).reshape(len(pictures), -1)
        explained = (usual @ self.modes.T @ self.modes).reshape(pictures.shape)
        return np.square(pictures - self.mean - explained)

    def _depth(self, pictures: np.ndarray) -> np.ndarray:
        """(frame,) how far most of the moving tissue is from its mean, squared."""
        change = (pictures[:, 0] - self.mean[0])[:, self.moving] ** 2 / self.moving_variance
        return ranked(change.T, _MOST_TISSUE)


def _outlying(
    values: np.ndarray, trusted: np.ndarray, least: float, margin: float, sds: float
) -> np.ndarray:
    logs = np.log(values + 1e-3)
    centre, sd = centre_and_sd(logs[trusted])
    return (values > least) & (logs > centre + margin + sds * sd)
