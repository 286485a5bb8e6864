"""How well the pairs between two datasets hold: every test of given pairs, in one result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from distalign.alignment.drift import has_a_rhythm, vouches_by_drift, without_drift
from distalign.alignment.held_out import (
    FEWEST_PAIRS,
    MOST_TESTED,
    NEGLIGIBLE,
    STRETCHES,
    held_out_error,
)
from distalign.alignment.rivals import Lag, better_lag, error_reversed, lag_of
from distalign.alignment.strays import Run, slipped_run, strays_of
from distalign.alignment.trend import repeats
from distalign.alignment.trial import (
    NEAR_CHANCE,
    SMALL,
    Side,
    Trial,
    at_the_same_instants,
    beats_chance,
    excess_error,
)
from distalign.breathing.signals import correlation
from distalign.manifold.matching import Links
from distalign.manifold.sampling import evenly_spaced

# Empirical, from development on phantoms, cines and COIL-20.
_AS_CLEAR = 0.1  # the difference in noise within which either dataset may be the reference
_BETTER_ALONE = 0.7  # the share of the error that a part of the pairs must get below by itself
_RELATED = 0.3  # a correlation of two datasets' states that has a sure sign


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


def given_agreement(link: Links, first: Side, second: Side) -> Agreement:
    """Test pairs that the user or the clocks gave.

    The clearer dataset is the reference, as the embedding follows its state. The other's main
    variation may be a drift, which any pairing in order of time predicts.
    """
    datasets, count = (link.first, link.second), len(link.rows)
    if min(len(np.unique(own)) for own in (link.rows, link.cols)) < FEWEST_PAIRS:
        return Agreement(datasets, count)
    sides, rows = (first, second), _in_order(link, first, second)
    references = [k for k in (0, 1) if sides[k].noise <= sides[1 - k].noise + _AS_CLEAR]
    if any(vouches_by_drift(sides[k], sides[1 - k]) for k in references) and (
        rhythmic := [k for k in (0, 1) if has_a_rhythm(sides[k])]
    ):
        sides = without_drift(first), without_drift(second)
        references = [k for k in references if k in rhythmic] or rhythmic
    trials = []
    for k in references:
        numbers = datasets[1 - k], datasets[k]
        trials.append(Trial.of(numbers, (sides[1 - k], sides[k]), (rows[1 - k], rows[k])))
        if trials[-1].error < NEGLIGIBLE:
            break
    nearest = min(trials, key=lambda one: one.error)
    trial = min(nearest, at_the_same_instants(nearest), key=lambda one: one.error)
    result = Agreement(datasets, count, trial.error, beats_chance(trial))
    if result.certain:
        result = replace(result, excess=excess_error(trial), opposed=_opposed(trial))
    if trial.error < NEGLIGIBLE:
        return result
    lag, saved = max(map(better_lag, trials), key=lambda found: found[1])
    if trial.error > SMALL and (backwards := error_reversed(nearest, saved)) is not None:
        return replace(result, error_reversed=backwards)
    if lag and lag.error < trial.error - NEGLIGIBLE:
        return replace(result, lag=lag)
    if not result.certain and trial.error > NEAR_CHANCE:
        return result
    strays = strays_of(trial.state, trial.prediction)
    misfit = _slip_between_pairs(trial) or (_misfit(trial, strays.run) if strays.run else None)
    if not (misfit and misfit.lag):
        misfit = _slip_from_an_end(trial) or misfit
    if misfit and misfit.lag and not repeats(trial.state):
        # A slow state's held-out stretch is missed as a whole, which looks like a slip.
        misfit = None
    return replace(result, strays=strays.share, misfit=misfit)


def _in_order(link: Links, first: Side, second: Side) -> list[np.ndarray]:
    """The pairs' samples in the order of the dataset that seems to be in order of time."""

    def smoothness(side: Side) -> float:
        return correlation(side.scores.state[1:], side.scores.state[:-1])

    leading = link.rows if smoothness(first) >= smoothness(second) else link.cols
    order = np.argsort(leading, kind="stable")[evenly_spaced(len(leading), MOST_TESTED)]
    return [link.rows[order], link.cols[order]]


def _opposed(trial: Trial) -> bool:
    """No regression can tell this from a sound pairing, since it learns either sign."""
    first, second = trial.sides
    if not (first.inhaling and second.inhaling):
        return False
    alike = correlation(first.scores.state[trial.rows[0]], trial.state)
    return first.inhaling.sign * second.inhaling.sign * alike < -_RELATED


def _misfit(trial: Trial, run: Run) -> Misfit:
    pairs, lag = np.arange(run.start, run.stop), None
    if run.slip is not None:
        later = np.clip(pairs + run.slip, 0, len(trial.state) - 1)
        rows = [trial.rows[0][later], trial.rows[1][pairs]]
        steps = int(np.median(rows[0] - trial.rows[0][pairs]))
        error = np.mean((trial.state[pairs] - trial.prediction[later]) ** 2) / trial.state.var()
        lag = lag_of(trial, 0, steps, rows, float(error))
    return _misfit_of(trial, pairs, lag)


def _slip_between_pairs(trial: Trial) -> Misfit | None:
    """A run that fits better with samples of a faster dataset that lie between the pairs.

    After a jump of about one breath the pairs still fit fairly well, and no whole step does better.
    """
    paces = [int(np.median(np.diff(own))) for own in trial.rows]
    k = int(np.argmax(paces))
    if paces[k] < 2 or trial.sides[k].seconds is None:
        return None
    return _slip(trial, k, paces[k], np.s_[:])


def _slip_from_an_end(trial: Trial) -> Misfit | None:
    """A run that has slipped, as judged by a fit to the first or the last third of the pairs.

    A fit to all pairs makes a compromise between the two sides of a jump, which can hide it.
    """
    third = len(trial.state) // 3
    if trial.error < SMALL or third < STRETCHES:
        return None
    scores = trial.sides[0].scores.whole[trial.rows[0]]
    for end in (np.s_[:third], np.s_[-third:]):
        alone = held_out_error(scores[end], trial.state[end]) or 0
        if alone < _BETTER_ALONE * trial.error and (found := _slip(trial, 0, 1, end)):
            return found
    return None


def _slip(trial: Trial, k: int, pace: int, fitted: slice) -> Misfit | None:
    """A run that fits better with other samples of side `k`, which has `pace` for each pair. The
    predictor's samples are all predicted by a linear fit to the `fitted` pairs."""
    rows, series, other = trial.rows[k], trial.sides[1].scores.state, trial.prediction
    if k == 0:
        scores, other = trial.sides[0].scores.whole, trial.state
        design = np.c_[scores / scores.std(), np.ones(len(scores))]
        series = design @ np.linalg.lstsq(design[rows[fitted]], other[fitted])[0]
    run = slipped_run(other, series, rows, pace, fitted)
    if run is None or run.slip is None:
        return None
    pairs = np.arange(run.start, run.stop)
    moved = [own[pairs] for own in trial.rows]
    moved[k] = np.clip(moved[k] + run.slip, 0, len(series) - 1)
    error = float(np.mean((other[pairs] - series[moved[k]]) ** 2) / trial.state.var())
    return _misfit_of(trial, pairs, lag_of(trial, k, run.slip, moved, error))


def _misfit_of(trial: Trial, pairs: np.ndarray, lag: Lag | None) -> Misfit:
    ends = [(int(own[pairs].min()), int(own[pairs].max())) for own in trial.rows]
    return Misfit(dict(zip(trial.numbers, ends, strict=True)), len(pairs) / len(trial.state), lag)
