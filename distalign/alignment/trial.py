"""One dataset predicting another's state on held-out pairs, and what the error of that means.

An error is a mean squared one, as a share of that of always guessing the mean: 0 is perfect, and 1
is chance. It is measured on each dataset's own scores and never on the embedding, which was fitted
to the pairs and so agrees with any.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from distalign.alignment.held_out import held_out, luckiest_error
from distalign.alignment.inhaling import Inhaling
from distalign.alignment.scores import Scores
from distalign.alignment.timing import interpolated
from distalign.breathing.signals import correlation, standardised

MOST_EXCESS = 0.3  # a correlation of 0.84 without noise, or a sixth of the pairs at random
# Empirical, from development on phantoms, cines and COIL-20.
SMALL = 0.1  # an error that is not worth splitting into noise and excess with care
NEAR_CHANCE = 0.8  # an error that the best of hundreds of lags comes near by luck
_CERTAIN = 3.5  # standard errors by which pairs must beat chance
_LEAST_INDEPENDENT = 12  # pairs; or else no state that passes only once could beat chance
_MANY_PAIRS = 50  # with fewer, luck has a large part in any correlation


@dataclass(frozen=True)
class Side:
    """What testing needs of one dataset."""

    scores: Scores
    noise: float  # as in its `Shape`, which decides how much it weighs in the embedding
    seconds: np.ndarray | None = None
    inhaling: Inhaling | None = None


@dataclass(frozen=True)
class Trial:
    """One dataset's attempt to predict the state of another, the reference, pair by pair."""

    numbers: tuple[int, int]  # of the predictor, and of the reference
    sides: tuple[Side, Side]
    rows: tuple[np.ndarray, np.ndarray]
    state: np.ndarray
    prediction: np.ndarray

    @classmethod
    def of(
        cls, numbers: tuple[int, int], sides: tuple[Side, Side], rows: tuple[np.ndarray, np.ndarray]
    ) -> Trial:
        state = sides[1].scores.state[rows[1]]
        return cls(numbers, sides, rows, state, held_out(sides[0].scores.whole[rows[0]], state))

    def with_partners(self, k: int, partners: np.ndarray) -> Trial:
        """The trial with other samples of side `k`, less the pairs whose partner is -1."""
        kept = partners >= 0
        rows = [own[kept] for own in self.rows]
        rows[k] = partners[kept]
        return Trial.of(self.numbers, self.sides, (rows[0], rows[1]))

    @property
    def misses(self) -> np.ndarray:
        """(pair,) errors."""
        if not np.ptp(self.state):
            return np.ones(len(self.state))
        return (self.state - self.prediction) ** 2 / self.state.var()

    @property
    def error(self) -> float:
        return float(self.misses.mean())


def at_the_same_instants(trial: Trial) -> Trial:
    """The trial with the reference's state interpolated to the times of its partners."""
    own, reference = trial.sides
    if own.seconds is None or reference.seconds is None:
        return trial
    state = interpolated(reference.seconds, reference.scores.state, own.seconds[trial.rows[0]])
    return replace(trial, state=state, prediction=held_out(own.scores.whole[trial.rows[0]], state))


def beats_chance(trial: Trial) -> bool:
    """Fisher's z test, with Bartlett's count of independent pairs."""
    count = len(trial.state)
    series = standardised(np.c_[trial.state, trial.prediction])
    memory = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * count, axis=0)) ** 2, axis=0) / count
    lasts = 1 + 2 * memory[1 : count // _LEAST_INDEPENDENT + 1].prod(axis=1).sum()
    independent = max(count / max(lasts, 1), min(count, _LEAST_INDEPENDENT))
    alike = np.sqrt(np.clip(1 - trial.error, 0, 1 - 1e-12))
    if np.arctanh(alike) * np.sqrt(independent - 3) < _CERTAIN:
        return False
    # That test does not know that the best of several fits was taken, which matters with few pairs.
    scores = trial.sides[0].scores.whole[trial.rows[0]]
    return count >= _MANY_PAIRS or trial.error < luckiest_error(scores, trial.state)


def excess_error(trial: Trial) -> float:
    """The error after Spearman's correction for attenuation.

    Two halves of a dataset's values have their own noise. If they agree with each other better
    than with the other dataset, then it is the pairs that are at fault, and not the noise.
    """
    own, reference = (side.scores for side in trial.sides)
    shared = 1 - trial.error
    if len(trial.state) < _MANY_PAIRS or trial.error < SMALL:
        shared /= max(own.reliability, 1e-9)
    elif own.halves:
        first, second = (held_out(half[trial.rows[0]], trial.state) for half in own.halves)
        both = max(correlation(first, trial.state), 0) * max(correlation(second, trial.state), 0)
        shared = max(shared, both / max(correlation(first, second), both, 1e-9))
    return float(np.clip(1 - shared / max(reference.reliability, 1e-9), 0, 1))
