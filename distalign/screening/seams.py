"""Bulk motion between one slice's series and the next's, which no slice saw happen.

Anatomy shifts a little from each slice to the next, and by much the same for the pairs on either
side. A new posture adds a shift to one pair alone.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import fft

from distalign.motion.appearance import blurred
from distalign.screening.slow_change import SlowChange

_REACH_MM = 50.0
_FINER = 4  # the correlations are interpolated to this share of a pixel
# Empirical, from phantoms in all planes with 5 to 25 mm between slices.
_SIGMA, _EDGE_FLOOR = 0.6, 2.0  # pixels; times the median gradient
_ALIKE, _LEAST_MM, _LEAST_LOSS = 0.5, 4.0, 0.04  # a correlation; a shift; a loss of correlation


def seams(changes: Mapping[int, SlowChange], step_mm: np.ndarray) -> dict[int, float]:
    """The mm by which each slice is displaced from the one before it, where that stands out."""
    numbers = list(changes)
    if len(numbers) < 4:
        return {}
    surfaces = _correlations(np.stack([own.mean for own in changes.values()]), step_mm[1:])
    flat = surfaces.reshape(len(surfaces), -1)
    peaks = np.transpose(np.unravel_index(flat.argmax(axis=1), surfaces.shape[1:]))
    best, found = flat.max(axis=1), {}
    for pair in range(1, len(surfaces) - 1):
        gap = numbers[pair + 2] - numbers[pair - 1] > 3
        if gap or min(best[pair], max(best[pair - 1], best[pair + 1])) < _ALIKE:
            continue
        # Any shift between those of the pairs on either side is what anatomy would give.
        expected = np.rint(np.linspace(peaks[pair - 1], peaks[pair + 1], 9)).astype(int)
        sizes = np.linalg.norm((expected - peaks[pair]) * step_mm[1:] / _FINER, axis=1)
        slack = np.linalg.norm((expected[0] - expected[-1]) * step_mm[1:] / _FINER) / 2
        loss = best[pair] - surfaces[pair][*expected.T].max()
        if sizes.min() > _LEAST_MM + slack and loss > _LEAST_LOSS:
            found[numbers[pair + 1]] = float(sizes.mean())
    return found


def _correlations(means: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """(pair, row shift, col shift) correlation of the edges of neighbouring (row, col) pictures."""
    levels = blurred(np.sqrt(np.maximum(means, 0)), _SIGMA)
    edges = np.stack([np.diff(levels, axis=1)[..., 1:], np.diff(levels, axis=2)[:, 1:]], axis=1)
    size = np.linalg.norm(edges, axis=1, keepdims=True)
    edges /= np.sqrt(size + _EDGE_FLOOR * np.median(size, axis=(2, 3), keepdims=True) + 1e-12)
    edges /= np.sqrt((edges**2).sum(axis=(1, 2, 3), keepdims=True)) + 1e-12
    reach = np.minimum(np.ceil(_REACH_MM / pixel_mm), np.array(edges.shape[2:]) // 4).astype(int)
    spectra = fft.fft2(edges, edges.shape[2:] + reach)
    cross = (spectra[:-1].conj() * spectra[1:]).sum(axis=1)
    # The inverse transform at just the shifts that are wanted (Guizar-Sicairos et al., 2008).
    down, across = (
        np.exp(
            2j * np.pi * np.outer(np.arange(-n * _FINER, n * _FINER + 1), fft.fftfreq(m)) / _FINER
        )
        / m
        for n, m in zip(reach, cross.shape[1:], strict=True)
    )
    return (down.astype(cross.dtype) @ cross @ across.T.astype(cross.dtype)).real
