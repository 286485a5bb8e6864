"""Whether a rival pairing fits clearly better: one at a lag, or in reverse order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distalign.alignment.held_out import NEGLIGIBLE, STRETCHES, stretch_starts
from distalign.alignment.lags import likely_shifts
from distalign.alignment.timing import step_of
from distalign.alignment.trend import repeats
from distalign.alignment.trial import (
    MOST_EXCESS,
    NEAR_CHANCE,
    Trial,
    beats_chance,
    excess_error,
)
from distalign.breathing.signals import correlation

# Empirical, from development on phantoms, cines and COIL-20.
# What another pairing must gain: standard errors, error, and a share of the error. Half a regular
# breath off, pairs predict almost as well but turn the signal over, so a hint of that is enough.
_CLEAR_GAIN, _SLIGHT_GAIN = (2.2, 0.02, 0.05), (1.5, NEGLIGIBLE, 0.0)
_COST_OF_LOST = 0.2  # error that a lag must save besides, times the share of pairs that it drops


@dataclass(frozen=True)
class Lag:
    """Another pairing that fits better. Each mapping has both datasets' numbers."""

    samples: dict[int, int]  # sample i + this belongs where sample i was paired
    seconds: dict[int, float] | None  # how far the dataset's clock is ahead of the other's
    error: float  # at that lag
    alike: float  # the correlation between the states that the two pairings give a sample


def better_lag(trial: Trial) -> tuple[Lag | None, float]:
    """The best shift of either dataset's samples, if it is clearly better; and what it saves."""
    best, most = None, 0.0
    for k, side in enumerate(trial.sides):
        other = trial.sides[1 - k].scores.state[trial.rows[1 - k]]
        for shift in likely_shifts(side.scores.whole, side.seconds, trial.rows[k], other):
            if (kept := shift.partners >= 0).sum() < STRETCHES:
                continue
            moved = trial.with_partners(k, shift.partners)
            # Moving the reference keeps the predictor's noise, so only that shows a slight gain.
            inverts = k == 1 and correlation(trial.state[kept], moved.state) < 0
            saved = _saving(trial, moved, kept, _SLIGHT_GAIN if inverts else _CLEAR_GAIN)
            if saved > most:
                best, most = lag_of(trial, k, shift.steps, moved.rows, moved.error), saved
    return best, most


def error_reversed(trial: Trial, saved: float) -> float | None:
    """The error with one dataset in reverse order, if that saves more than a lag has `saved`."""
    backwards = trial.with_partners(0, len(trial.sides[0].scores.whole) - 1 - trial.rows[0])
    better = _saving(trial, backwards, np.ones(len(trial.state), bool), _CLEAR_GAIN) > saved
    return backwards.error if better else None


def _saving(trial: Trial, other: Trial, kept: np.ndarray, needed: Sequence[float]) -> float:
    """The error that another pairing of the `kept` pairs saves; 0 unless it is clearly better.

    It must be better in most stretches, by a paired t test, and sound in itself.
    """
    before, (standard_errors, least, share) = trial.misses[kept], needed
    gains = before - other.misses
    each = np.add.reduceat(gains, stretch_starts(len(gains)))
    clear = each.mean() > standard_errors * each.std(ddof=1) / np.sqrt(len(each))
    cost = _COST_OF_LOST * (1 - kept.mean())
    # If the state passes only once, as on a turntable, any lag is about as true a pairing.
    least = least if repeats(trial.state) else MOST_EXCESS
    worthwhile = gains.mean() - cost > max(least, share * before.mean())
    if not (clear and worthwhile and other.error < NEAR_CHANCE and beats_chance(other)):
        return 0.0
    return max(trial.error - other.error - cost, 0) if excess_error(other) < MOST_EXCESS else 0.0


def lag_of(trial: Trial, k: int, steps: int, rows: Sequence[np.ndarray], error: float) -> Lag:
    """Side `k` shifted by some steps, after which the two sides' `rows` are paired."""
    own, other = trial.sides[k].seconds, trial.sides[1 - k].seconds
    n, m = trial.numbers[k], trial.numbers[1 - k]
    state, given = trial.sides[k].scores.state, np.clip(rows[k] - steps, 0, rows[k].max())
    alike = correlation(state[rows[k]], state[given]) / max(trial.sides[k].scores.reliability, 0.1)
    if own is None or other is None:
        pace = [np.median(np.diff(np.unique(side))) for side in trial.rows]
        return Lag({n: steps, m: -round(steps * pace[1 - k] / pace[k])}, None, error, alike)
    ahead = float(np.median(own[rows[k]] - other[rows[1 - k]]))
    return Lag({n: steps, m: -round(ahead / step_of(other))}, {n: ahead, m: -ahead}, error, alike)
