"""Finds where a patch fits a mosaic of others, however far away that is.

Every shift is tried at once by Fourier transforms, at each of a few turns. The measure is the
correlation of band-passed pictures, over their overlap alone (Padfield, 2012).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from distalign.data.patches import Patch
from distalign.fusion.registration import rigid
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.resampling import resampled
from distalign.fusion.registration.smoothing import smoothed, to_grids

_SIDE = {2: 32, 3: 14}  # pixels along a patch, as it is searched with
TURN = np.radians(8)  # between trials, which a band-passed patch of that side just bears
_ANTI_ALIAS = 0.6  # pixels: the Gaussian that removes what a thumbnail is too coarse for
_BACKGROUND = 3  # pixels: brightness that varies more slowly than this is ignored
_LEAST_OVERLAP = 0.25
_SAME_PEAK = 3  # pixels
_FAR = 0.1  # what a place loses, in log, for lying two likely errors from the patch's own
_FAINT = 0.01  # of the mosaic's power: blank parts correlate with nothing
_BEST = 0.98  # no correlation is believed beyond this


class Match(NamedTuple):
    matrix: np.ndarray  # the correction, in the frame
    score: float  # Fisher's z of the correlation, times the root of the overlap's share
    lead: float  # over the best score in another place


@dataclass(frozen=True)
class Thumbnails:
    """Small, band-passed copies of patches."""

    pictures: list[Patch]
    frames: np.ndarray  # (patch, axis + 1, axis + 1): from each one's pixels to the frame
    centres: np.ndarray  # (patch, axis), in the frame
    pixel: float  # a mosaic's, in the frame

    @classmethod
    def of(cls, layout: Layout) -> Thumbnails:
        patches, pixel = layout.patches, max(1.0, layout.pivots.side / _SIDE[layout.pivots.axes])
        sizes = pixel / np.linalg.norm(layout.frames[0, :-1, :-1], axis=0)
        steps = np.maximum(sizes, 1).astype(int)
        pictures = []
        for patch in patches:
            fine = smoothed(patch, _ANTI_ALIAS * sizes, steps)
            mask = np.isfinite(fine)
            both = np.stack([np.where(mask, fine, 0), mask], dtype=np.float32)
            total, weight = ndimage.gaussian_filter(
                both, (0, *_BACKGROUND * sizes / steps), mode="constant", truncate=2
            )
            pictures.append(Patch((0,) * mask.ndim, fine - total / (weight + 1e-9), mask))
        return cls(pictures, layout.frames @ to_grids(patches, steps), layout.pivots.centres, pixel)

    def placed(self, number: int, matrix: np.ndarray) -> Patch:
        """One of them under a correction, on the mosaic's pixels."""
        to_mosaic = np.diag([*[1 / self.pixel] * (len(matrix) - 1), 1])
        return resampled(self.pictures[number], to_mosaic @ matrix @ self.frames[number])


def turns(axes: int, steps: int) -> np.ndarray:
    """(turn, plane) angles: none, and up to so many steps either way in each plane."""
    planes = np.eye(axes * (axes - 1) // 2)
    some = [sign * k * TURN * planes for k in range(1, steps + 1) for sign in (1, -1)]
    return np.concatenate([0 * planes[:1], *some])


def _bounds(patches: Sequence[Patch]) -> tuple[np.ndarray, np.ndarray]:
    starts, sizes = [one.start for one in patches], [one.mask.shape for one in patches]
    return np.min(starts, axis=0), np.add(starts, sizes).max(axis=0)


class Mosaic:
    """The mean of some thumbnails, ready to be searched."""

    def __init__(self, thumbnails: Thumbnails, placed: Sequence[Patch]) -> None:
        self._thumbnails, self._first = thumbnails, np.array(placed[0].start)
        self._sums = np.zeros((2, *placed[0].mask.shape), np.float32)
        self.add(placed)

    def add(self, placed: Sequence[Patch]) -> None:
        first, last = _bounds(placed)
        margins = np.maximum([self._first - first, last - self._first - self._sums.shape[1:]], 0)
        self._sums, self._first = np.pad(self._sums, [(0, 0), *margins.T]), self._first - margins[0]
        total, count = self._sums
        for patch in placed:
            total[self._box(patch)] += np.where(patch.mask, patch.values, 0)
            count[self._box(patch)] += patch.mask
        mean = total / np.maximum(count, 1)
        self._parts = np.stack([mean, count > 0, mean**2], dtype=np.float32)
        self._floor = _FAINT * float(self._parts[2].sum() / max(self._parts[1].sum(), 1)) + 1e-30
        self._spectra: dict[tuple[int, ...], np.ndarray] = {}

    def correlation(self, patch: Patch) -> float:
        """Of one of the patches that it was made from with the rest, where they meet."""
        total, count = (part[self._box(patch)][patch.mask] for part in self._sums)
        own = patch.values[patch.mask].astype(float)
        own, rest = own[count > 1], (total - own)[count > 1] / (count[count > 1] - 1)
        return float(own @ rest / np.sqrt((own @ own) * (rest @ rest) + 1e-300))

    def _box(self, patch: Patch) -> tuple[slice, ...]:
        return replace(patch, start=tuple(patch.start - self._first)).box

    def match(self, number: int, angles: np.ndarray, likely_error: float = np.inf) -> Match:
        """The best place for one patch. One far from its own must be the better to be chosen."""
        thumbnails, axes, size = self._thumbnails, len(self._first), self._sums.shape[1:]
        centre = thumbnails.centres[number]
        pivots = rigid.Pivots(np.tile(centre, (len(angles), 1)), 1.0)
        turned = pivots.matrices(np.c_[np.zeros((len(angles), axes)), angles])
        trials = [thumbnails.placed(number, matrix) for matrix in turned]
        first, last = _bounds(trials)
        # Room for the part of a patch that may hang over either edge.
        margin = 4 * np.ceil((1 - _LEAST_OVERLAP) * (last - first) / 4).astype(int)
        least = np.maximum(size + margin, last - first)
        shape = tuple(fft.next_fast_len(int(side), real=True) for side in least)
        scores = np.stack([self._scores(one, first, shape) for one in trials])
        shifts = [
            thumbnails.pixel * ((np.arange(n) + over) % n - over + a - b)
            for n, over, a, b in zip(shape, margin, self._first, first, strict=True)
        ]
        far = sum(np.square(along) for along in np.ix_(*shifts)) / likely_error**2
        scores -= (_FAR * np.log1p(far / 4)).astype(np.float32)
        turn, *peak = np.unravel_index(scores.argmax(), scores.shape)
        shift = np.array([along[k] for along, k in zip(shifts, peak, strict=True)])
        apart = sum(np.square(a - s) for a, s in zip(np.ix_(*shifts), shift, strict=True))
        elsewhere = scores.max(axis=0)[apart > (_SAME_PEAK * thumbnails.pixel) ** 2]
        best = float(scores.max())
        return Match(rigid.translation(shift) @ turned[turn], best, best - elsewhere.max(initial=0))

    def _scores(self, patch: Patch, first: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The score with the pixel `first` on each of the mosaic's."""
        axes = range(1, 1 + len(shape))
        if shape not in self._spectra:
            self._spectra[shape] = fft.rfftn(self._parts, shape, axes)
        values = np.where(patch.mask, patch.values, 0)
        own = np.stack([values, values**2, patch.mask], dtype=np.float32)
        own = np.pad(own, [(0, 0), *((n, 0) for n in patch.start - first)])
        ours, theirs = fft.rfft(own, shape[-1]), self._spectra[shape]
        for axis in axes[-2::-1]:  # one by one, so that lines of padding are not transformed
            ours = fft.fft(ours, shape[axis - 1], axis)
        ours = ours.conj()
        both, power, other_power, overlap = fft.irfftn(
            ours[[0, 1, 2, 2]] * theirs[[0, 1, 2, 1]], shape, axes
        )
        floor = self._floor * np.maximum(overlap, 1)
        correlation = both / np.sqrt(np.abs(power) + floor) / np.sqrt(np.abs(other_power) + floor)
        share = np.maximum(overlap, 0) / max(int(patch.mask.sum()), 1)
        score = np.arctanh(np.clip(correlation, 0, _BEST)) * np.sqrt(share)
        return np.where(share >= _LEAST_OVERLAP, score, 0)
