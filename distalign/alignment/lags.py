"""Whether pairs would fit better with one dataset's samples taken earlier or later."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import fft

from distalign.alignment.held_out import feature_sets
from distalign.alignment.timing import step_of

_LEAST_OVERLAP = 1 / 3  # of the pairs, that a lag must keep
_MOST_TICKS = 2**20  # of a grid in time; a sparser dataset is shifted by its sample numbers
_MARGIN = 0.02  # of the variance: a lag that explains less by this is not worth a full fit
_FEATURES = 16  # of each kernel, the leading ones


@dataclass(frozen=True)
class Shift:
    """Another partner for each pair."""

    steps: int  # by how many samples
    partners: np.ndarray  # (pair,) sample numbers, and -1 where there is none


def likely_shifts(
    scores: np.ndarray, seconds: np.ndarray | None, rows: np.ndarray, other: np.ndarray
) -> list[Shift]:
    """The shifts of `rows` at which a dataset's scores best explain their partners' `other` state.

    It is a cross-correlation over all lags, with the variance explained in place of a correlation.
    """
    sample_at, tick_of = _grid(len(scores), seconds)
    present, ticks = sample_at >= 0, tick_of[rows]
    size = fft.next_fast_len(2 * len(sample_at), real=True)
    lags = np.rint(fft.fftfreq(size) * size).astype(int)

    def spectrum(weights: np.ndarray | None) -> np.ndarray:
        return fft.rfft(np.bincount(ticks, weights), size).conj()

    def summed(values: np.ndarray, of_pairs: np.ndarray) -> np.ndarray:
        return fft.irfft(fft.rfft(values * present, size) * of_pairs, size)

    count = summed(np.ones(len(present)), spectrum(None))
    allowed = count > _LEAST_OVERLAP * len(rows)
    count = np.maximum(count, 1)
    wanted = spectrum((other - other.mean()) / (other.std() or 1))
    steps: set[int] = set()
    for features in islice(feature_sets(scores), 2):
        whitened = _whitened(features)
        power = sum(summed(own[sample_at], wanted) ** 2 for own in whitened.T)
        explained = (power / count - whitened.shape[1]) / count  # less what chance explains
        # Of the lags that fit a regular breath about equally, the one that keeps most pairs leads.
        merit = np.where(allowed, explained * (count / len(rows)) ** 0.25, -np.inf)
        # Hysteresis lets a regression make up for a small lag, so the peak may be broad and flat.
        near = (int(lags[merit.argmax()]), -1, 1)
        steps.update(step for step in near if explained[step] > explained[0] - _MARGIN)
    shifts = []
    for step in sorted(steps - {0}):
        inside = (ticks + step >= 0) & (ticks + step < len(sample_at))
        partners = np.where(inside, sample_at[np.where(inside, ticks + step, 0)], -1)
        if (partners >= 0).mean() > _LEAST_OVERLAP:
            shifts.append(Shift(step, partners))
    return shifts


def _grid(count: int, seconds: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Even steps in time: the sample at each, or -1 in a gap; and the step nearest each sample."""
    if seconds is None or np.ptp(seconds) > _MOST_TICKS * step_of(seconds):
        return np.arange(count), np.arange(count)
    # Counting each interval's steps keeps the grid on the samples, however their rate wanders.
    steps = np.maximum(np.rint(np.diff(seconds) / step_of(seconds)), 1).astype(int)
    tick_of = np.r_[0, np.cumsum(steps)]
    sample_at = np.full(tick_of[-1] + 1, -1)
    sample_at[tick_of] = np.arange(count)
    return sample_at, tick_of


def _whitened(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(axis=0)
    values, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(values > 1e-6 * values[-1])[-_FEATURES:]
    return centred @ (vectors[:, kept] / np.sqrt(values[kept]))
