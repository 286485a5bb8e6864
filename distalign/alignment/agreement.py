"""How well the pairs between two datasets hold, measured on pairs that were held out.

An error is a mean squared one, as a share of that of always guessing the mean: 0 is perfect, and 1
is chance. It is measured on each dataset's own scores and never on the embedding, which was fitted
to the pairs and so agrees with any.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distalign.alignment.held_out import (
    FEWEST_PAIRS,
    MOST_TESTED,
    NEGLIGIBLE,
    STRETCHES,
    held_out,
    luckiest_error,
    stretch_starts,
)
from distalign.alignment.inhaling import Inhaling
from distalign.alignment.lags import likely_shifts
from distalign.alignment.scores import Scores
from distalign.alignment.strays import Run, strays_of
from distalign.alignment.timing import interpolated, step_of
from distalign.alignment.trend import repeats
from distalign.breathing.signals import correlation, standardised
from distalign.manifold.matching import Links
from distalign.manifold.sampling import evenly_spaced

MOST_EXCESS = 0.3  # a correlation of 0.84 without noise, or a sixth of the pairs at random
_MOST_FOUND = 600  # found pairs that are tested: three for each landmark
# Empirical, from development on phantoms, cines and COIL-20.
_AS_CLEAR = 0.1  # the difference in noise within which either dataset may be the reference
_CERTAIN = 3.5  # standard errors by which pairs must beat chance
# What another pairing must gain: standard errors, error, and a share of the error. Half a regular
# breath off, pairs predict almost as well but turn the signal over, so a hint of that is enough.
_CLEAR_GAIN, _SLIGHT_GAIN = (2.2, 0.02, 0.05), (1.5, NEGLIGIBLE, 0.0)
_COST_OF_LOST = 0.2  # error that a lag must save besides, times the share of pairs that it drops
_SMALL = 0.1  # an error that is not worth splitting into noise and excess with care
_MANY_PAIRS = 50  # with fewer, luck has a large part in any correlation
_RELATED = 0.3  # a correlation of two datasets' states that has a sure sign
_WORST_LAGGED = 0.8  # the best of hundreds of lags comes near this by chance


@dataclass(frozen=True)
class Side:
    """What testing needs of one dataset."""

    scores: Scores
    noise: float  # as in its `Shape`, which decides how much it weighs in the embedding
    seconds: np.ndarray | None = None
    inhaling: Inhaling | None = None


@dataclass(frozen=True)
class Lag:
    """Another pairing that fits better. Each mapping has both datasets' numbers."""

    samples: dict[int, int]  # sample i + this belongs where sample i was paired
    seconds: dict[int, float] | None  # how far the dataset's clock is ahead of the other's
    error: float  # at that lag
    alike: float  # the correlation between the states that the two pairings give a sample


@dataclass(frozen=True)
class Misfit:
    """A run of pairs that does not fit as the others do."""

    samples: dict[int, tuple[int, int]]  # its first and last in each dataset
    share: float  # of the pairs
    lag: Lag | None


@dataclass(frozen=True)
class Agreement:
    """The test of the links between two datasets."""

    datasets: tuple[int, ...]  # a volunteer alone, if it is tested against all its partners
    pairs: int
    error: float | None = None  # None if the pairs are too few to hold any out
    certain: bool = False  # whether chance cannot have given so low an error
    excess: float = 0.0  # the error that would be left if neither dataset had any noise
    strays: float = 0.0  # the share of pairs that fit no better than random ones
    lag: Lag | None = None
    error_reversed: float | None = None  # only if the pairs fit better in reverse order
    misfit: Misfit | None = None
    opposed: bool = False  # whether, by their pictures, one inhales as the other exhales
    found: bool = False  # whether descriptors found the pairs


@dataclass(frozen=True)
class _Trial:
    """One dataset's attempt to predict the state of another, the reference, pair by pair."""

    numbers: tuple[int, int]  # of the predictor, and of the reference
    sides: tuple[Side, Side]
    rows: tuple[np.ndarray, np.ndarray]
    state: np.ndarray
    prediction: np.ndarray

    @classmethod
    def of(
        cls, numbers: tuple[int, int], sides: tuple[Side, Side], rows: tuple[np.ndarray, np.ndarray]
    ) -> _Trial:
        state = sides[1].scores.state[rows[1]]
        return cls(numbers, sides, rows, state, held_out(sides[0].scores.whole[rows[0]], state))

    def repaired(self, k: int, partners: np.ndarray) -> _Trial:
        """The trial with other samples of side `k`, less the pairs whose partner is -1."""
        kept = partners >= 0
        rows = [own[kept] for own in self.rows]
        rows[k] = partners[kept]
        return _Trial.of(self.numbers, self.sides, (rows[0], rows[1]))

    @property
    def misses(self) -> np.ndarray:
        """(pair,) errors."""
        if not np.ptp(self.state):
            return np.ones(len(self.state))
        return (self.state - self.prediction) ** 2 / self.state.var()

    @property
    def error(self) -> float:
        return float(self.misses.mean())


def given_agreement(link: Links, first: Side, second: Side) -> Agreement:
    """Test pairs that the user or the clocks gave.

    The clearer dataset is the reference, as the embedding follows its state. The other's main
    variation may be a drift, which any pairing in order of time predicts.
    """
    datasets, count = (link.first, link.second), len(link.rows)
    if min(len(np.unique(own)) for own in (link.rows, link.cols)) < FEWEST_PAIRS:
        return Agreement(datasets, count)
    sides, rows = (first, second), _in_order(link, first, second)
    trials = []
    for k in (0, 1):
        if sides[k].noise <= sides[1 - k].noise + _AS_CLEAR:
            numbers = datasets[1 - k], datasets[k]
            trials.append(_Trial.of(numbers, (sides[1 - k], sides[k]), (rows[1 - k], rows[k])))
            if trials[-1].error < NEGLIGIBLE:
                break
    nearest = min(trials, key=lambda one: one.error)
    trial = min(nearest, _at_the_same_instants(nearest), key=lambda one: one.error)
    result = Agreement(datasets, count, trial.error, _beats_chance(trial))
    if result.certain:
        result = replace(result, excess=_excess(trial), opposed=_opposed(trial))
    if trial.error < NEGLIGIBLE:
        return result
    lag, saved = max((_better_lag(one) for one in trials), key=lambda found: found[1])
    if trial.error > _SMALL:
        backwards = nearest.repaired(0, len(nearest.sides[0].scores.whole) - 1 - nearest.rows[0])
        if _saving(nearest, backwards, np.ones(len(nearest.state), bool), _CLEAR_GAIN) > saved:
            return replace(result, error_reversed=backwards.error)
    if lag and lag.error < trial.error - NEGLIGIBLE:
        return replace(result, lag=lag)
    if not result.certain and trial.error > _WORST_LAGGED:
        return result
    strays = strays_of(trial.state, trial.prediction)
    misfit = _misfit(trial, strays.run) if strays.run else None
    if misfit and misfit.lag and not repeats(trial.state):
        misfit = (
            None  # a slow state's held-out stretch is missed as a whole, which looks like a slip
        )
    return replace(result, strays=strays.share, misfit=misfit)


def found_agreement(link: Links, first: Side, second: Side) -> Agreement:
    """Test pairs that descriptors found.

    They were fitted so that some coordinate agrees, whatever the data. So here each dataset must
    predict all the scores of the other, and the worse of the two counts. A stray is a pair that is
    missed by more than chance would, as where a loop was torn to lie on a line.
    """
    some = np.random.default_rng(0).permutation(len(link.rows))[:_MOST_FOUND]
    sides, rows = (first.scores, second.scores), (link.rows[some], link.cols[some])
    errors, excesses, strays = [], [], []
    for k, own in enumerate(sides):
        misses = _misses(sides[1 - k].whole[rows[1 - k]], own.whole[rows[k]])
        noise = 0.0
        if own.halves:
            distinct = np.random.default_rng(0).permutation(len(own.whole))[:_MOST_FOUND]
            noise = float(_misses(*(half[distinct] for half in own.halves)).mean())
        errors.append(float(misses.mean()))
        excesses.append(max(errors[-1] - noise, 0))
        strays.append(float((misses > 1 + 2 * errors[-1]).mean()))
    figures = max(errors), True, max(excesses), max(strays)
    return Agreement((link.first, link.second), len(link.rows), *figures, found=True)


def cohort_agreement(number: int, state: np.ndarray, levels: np.ndarray) -> Agreement:
    """Test a volunteer: its landmarks' (landmark, component) state must predict the `levels` of
    breathing of the frames that they were matched with."""
    # Landmarks are in order of amplitude, and not of time.
    some = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(levels)))
    if len(some) < FEWEST_PAIRS:
        return Agreement((number,), len(some))
    error = float(_misses(state[some], levels[some, None]).mean())
    return Agreement((number,), len(some), error, True, found=True)


def _misses(scores: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(sample,) held-out errors of a (sample, component) target."""
    centred = target - target.mean(axis=0, dtype=float)
    if not centred.any():
        return np.ones(len(target))
    return ((held_out(scores, centred) - centred) ** 2).mean(axis=1) / centred.var()


def _in_order(link: Links, first: Side, second: Side) -> list[np.ndarray]:
    """The pairs' samples in the order of the dataset that seems to be in order of time."""

    def smoothness(side: Side) -> float:
        return correlation(side.scores.state[1:], side.scores.state[:-1])

    leading = link.rows if smoothness(first) >= smoothness(second) else link.cols
    order = np.argsort(leading, kind="stable")[evenly_spaced(len(leading), MOST_TESTED)]
    return [link.rows[order], link.cols[order]]


def _at_the_same_instants(trial: _Trial) -> _Trial:
    """The trial with the reference's state interpolated to the times of its partners."""
    own, reference = trial.sides
    if own.seconds is None or reference.seconds is None:
        return trial
    state = interpolated(reference.seconds, reference.scores.state, own.seconds[trial.rows[0]])
    return replace(trial, state=state, prediction=held_out(own.scores.whole[trial.rows[0]], state))


def _beats_chance(trial: _Trial) -> bool:
    """Fisher's z test, with Bartlett's count of independent pairs, but one for each stretch."""
    count = len(trial.state)
    series = standardised(np.c_[trial.state, trial.prediction])
    memory = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * count, axis=0)) ** 2, axis=0) / count
    lasts = 1 + 2 * memory[1 : count // STRETCHES + 1].prod(axis=1).sum()
    independent = max(count / max(lasts, 1), min(count, STRETCHES))
    alike = np.sqrt(np.clip(1 - trial.error, 0, 1 - 1e-12))
    if np.arctanh(alike) * np.sqrt(independent - 3) < _CERTAIN:
        return False
    # That test does not know that the best of several fits was taken, which matters with few pairs.
    scores = trial.sides[0].scores.whole[trial.rows[0]]
    return count >= _MANY_PAIRS or trial.error < luckiest_error(scores, trial.state)


def _excess(trial: _Trial) -> float:
    """The error after Spearman's correction for attenuation.

    Two halves of a dataset's values have their own noise. If they agree with each other better
    than with the other dataset, then it is the pairs that are at fault, and not the noise.
    """
    own, reference = (side.scores for side in trial.sides)
    shared = 1 - trial.error
    if len(trial.state) < _MANY_PAIRS or trial.error < _SMALL:
        shared /= max(own.reliability, 1e-9)
    elif own.halves:
        first, second = (held_out(half[trial.rows[0]], trial.state) for half in own.halves)
        both = max(correlation(first, trial.state), 0) * max(correlation(second, trial.state), 0)
        shared = max(shared, both / max(correlation(first, second), both, 1e-9))
    return float(np.clip(1 - shared / max(reference.reliability, 1e-9), 0, 1))


def _opposed(trial: _Trial) -> bool:
    """No regression can tell this from a sound pairing, since it learns either sign."""
    first, second = trial.sides
    if not (first.inhaling and second.inhaling):
        return False
    alike = correlation(first.scores.state[trial.rows[0]], trial.state)
    return first.inhaling.sign * second.inhaling.sign * alike < -_RELATED


def _better_lag(trial: _Trial) -> tuple[Lag | None, float]:
    """The best shift of either dataset's samples, if it is clearly better; and what it saves."""
    best, most = None, 0.0
    for k, side in enumerate(trial.sides):
        other = trial.sides[1 - k].scores.state[trial.rows[1 - k]]
        for shift in likely_shifts(side.scores.whole, side.seconds, trial.rows[k], other):
            if (kept := shift.partners >= 0).sum() < STRETCHES:
                continue
            moved = trial.repaired(k, shift.partners)
            # Moving the reference keeps the predictor's noise, so only that shows a slight gain.
            inverts = k == 1 and correlation(trial.state[kept], moved.state) < 0
            saved = _saving(trial, moved, kept, _SLIGHT_GAIN if inverts else _CLEAR_GAIN)
            if saved > most:
                best, most = _lag(trial, k, shift.steps, moved.rows, moved.error), saved
    return best, most


def _saving(trial: _Trial, other: _Trial, kept: np.ndarray, needed: Sequence[float]) -> float:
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
    if not (clear and worthwhile and other.error < _WORST_LAGGED and _beats_chance(other)):
        return 0.0
    return max(trial.error - other.error - cost, 0) if _excess(other) < MOST_EXCESS else 0.0


def _lag(trial: _Trial, k: int, steps: int, rows: Sequence[np.ndarray], error: float) -> Lag:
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


def _misfit(trial: _Trial, run: Run) -> Misfit:
    pairs = np.arange(run.start, run.stop)
    ends = [(int(own[pairs].min()), int(own[pairs].max())) for own in trial.rows]
    lag = None
    if run.slip is not None:
        later = np.clip(pairs + run.slip, 0, len(trial.state) - 1)
        rows = [trial.rows[0][later], trial.rows[1][pairs]]
        steps = int(np.median(rows[0] - trial.rows[0][pairs]))
        error = np.mean((trial.state[pairs] - trial.prediction[later]) ** 2) / trial.state.var()
        lag = _lag(trial, 0, steps, rows, float(error))
    return Misfit(dict(zip(trial.numbers, ends, strict=True)), len(pairs) / len(trial.state), lag)
