"""Placing samples in a finished embedding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.stats import rankdata

from distalign.alignment.learners import Known, Learner
from distalign.alignment.ridge import Ridge, unexplained

FEWEST_TEACHERS = 30  # with fewer, held-out errors are too uncertain to choose by
_CLEAN = 0.01  # an error of neighbours below which the graph needs no help
_NOISY = 0.25  # a `Known.noise` above which neighbours are largely chance
_CLEARLY = 0.85  # the share of an error that another method must get below to take over
_STRETCH, _REACH = 10, 4  # samples that are held out together, and that a filter reaches each way
_KNOTS, _END_KNOT = 7, 0.04  # of the straightening curve: even ones, and one more near each end
_LEVELS = 200  # quantiles that stand for the prior


class Refined(NamedTuple):
    embedding: np.ndarray  # (sample, component)
    # (sample,) the first component, but with unpaired samples on the scale of the paired ones
    signal: np.ndarray
    moved: bool


def placed(samples: np.ndarray, embedding: np.ndarray, new: np.ndarray) -> np.ndarray:
    """(new sample, component) coordinates, learnt from (sample, ...) values and their places.

    Neighbours are interpolated, unless a regression has a clearly lower leave-one-out error.
    """
    if not len(new):
        return embedding[:0].copy()
    known = Known(samples, np.arange(len(samples)))
    if len(samples) >= FEWEST_TEACHERS:
        targets = embedding[known.teachers]
        error = unexplained(targets, known.neighbors_left_out(embedding))
        if error > _CLEAN:
            errors = {
                learner: unexplained(
                    targets, np.apply_along_axis(learner.ridge.left_out, 0, targets)
                )
                for learner in known.learners(targets[:, 0])
            }
            best = min(errors, key=errors.__getitem__)
            if errors[best] < _CLEARLY * error:
                return best.predicted(targets, new, np.arange(len(new))).astype(embedding.dtype)
    return known.interpolated(embedding, new).astype(embedding.dtype)


def refined(samples: np.ndarray, embedding: np.ndarray, paired: np.ndarray) -> Refined:
    """The embedding, with its unpaired samples placed again from the `paired` ones.

    Eq. 9 puts an unpaired sample among its neighbours, and in heavy noise those are largely
    chance. A regression on the paired samples does better. Where the leave-one-out error of
    neighbours shows that it would not, or there are few pairs, nothing moves.
    """
    better, unmoved = embedding.copy(), Refined(embedding, embedding[:, 0], False)
    rows, gap = np.flatnonzero(paired), np.flatnonzero(~paired)
    if len(rows) < FEWEST_TEACHERS or not len(gap):
        return unmoved
    known = Known(samples, rows)
    taught = rows[known.teachers]
    targets = embedding[taught].astype(float)
    first, noisy = targets[:, 0], known.noise() > _NOISY
    graph_error = unexplained(first, known.neighbors_left_out(embedding[rows])[:, 0])
    if not np.ptp(first) or (graph_error < _CLEAN and not noisy):
        return unmoved

    learners = list(known.learners(first))
    chosen = [min(learners, key=lambda one: one.ridge.error(target)) for target in targets.T]
    if noisy:
        linear = min((one for one in learners if one.linear), key=lambda x: x.ridge.error(first))
        straight = _straightened(first, linear.ridge)
        # A curved kernel can learn the saturation, which lowers its error but is no gain.
        if _CLEARLY * linear.ridge.error(straight) < max(chosen[0].ridge.error(first), 2 * _CLEAN):
            chosen[0], targets[:, 0] = linear, straight
    if chosen[0].ridge.error(targets[:, 0]) > _CLEARLY * graph_error + noisy * 2 * _CLEAN:
        return unmoved

    for learner in set(chosen):
        own = np.flatnonzero([one is learner for one in chosen])
        better[np.ix_(gap, own)] = learner.predicted(targets[:, own], samples, gap)
    signal = better[:, 0].copy()
    if noisy:
        new, held_out = _in_time(chosen[0], targets[:, 0], taught, better[gap, 0], gap)
        better[gap, 0] = _shrunk(new, held_out, targets[:, 0])
        # Predictions are straightened and shrunk. So a new one is ranked among the paired samples'
        # held-out ones, which are too, and takes the coordinate that has that rank.
        signal[gap] = np.interp(new, np.sort(held_out), np.sort(embedding[taught, 0]))
    return Refined(better, signal, True)


def _straightened(coordinate: np.ndarray, ridge: Ridge) -> np.ndarray:
    """The rising function of a coordinate that is linear in the samples, on the same scale.

    An eigenmap saturates at its ends. A held-out linear prediction is noisy but does not, so
    its mean at each value of the coordinate undoes that.
    """
    along = rankdata(coordinate) / len(coordinate) + coordinate / np.ptp(coordinate)
    along = (along - along.min()) / np.ptp(along)
    knots = np.r_[0, _END_KNOT, np.linspace(0, 1, _KNOTS)[1:-1], 1 - _END_KNOT, 1]
    ramps = np.clip(along[:, None], knots[:-1], knots[1:])
    ramps -= ramps.mean(axis=0)
    straight = coordinate
    for _ in range(2):
        predicted = ridge.left_out(straight)
        curve = ramps @ nnls(ramps, predicted - predicted.mean())[0]
        if not curve.any():
            return coordinate
        straight = coordinate.mean() + curve * coordinate.std() / curve.std()
    return straight


def _in_time(
    learner: Learner, target: np.ndarray, taught: np.ndarray, new: np.ndarray, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The predictions `new` for the samples `gap`, filtered over time if that validates; and the
    held-out predictions of the target that are made in the same way."""
    held_out = learner.ridge.stretches_left_out(target, _STRETCH)
    series = np.full(max(taught[-1], gap[-1]) + 1, target.mean())
    series[taught], series[gap] = held_out, new
    # If samples are in order of time, the predictions on either side are evidence too. Their
    # known places are not used, since the middle of a gap has none.
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(series - target.mean(), _REACH, mode="reflect"), 2 * _REACH + 1
    )
    own = windows[taught]
    in_time = Ridge(own @ own.T)
    filtered = in_time.stretches_left_out(target, _STRETCH)
    error = unexplained(target, filtered)
    if error < _CLEARLY * unexplained(target, held_out):
        held_out = filtered
        new = Learner(in_time, lambda values, rows: values[rows] @ own.T).predicted(
            target[:, None], windows, gap
        )[:, 0]
    else:
        held_out = learner.ridge.left_out(target)
    return new, held_out


def _shrunk(new: np.ndarray, held_out: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The posterior means of `new` predictions, if that step validates."""
    if unexplained(target, _posterior(held_out, held_out, target)) < unexplained(target, held_out):
        return _posterior(new, held_out, target)
    return new


def _posterior(predicted: np.ndarray, held_out: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The mean target given each prediction, if new samples are spread as the paired ones are.

    Breathing dwells at end-exhale, so a prediction near there is probably there.
    """
    line = np.polynomial.Polynomial.fit(target, held_out, 1)
    variance = np.var(held_out - line(target)) + 1e-12 * target.var()
    levels = np.quantile(target, (np.arange(_LEVELS) + 0.5) / _LEVELS)
    misfit = (predicted[:, None] - line(levels)) ** 2 / (2 * variance)
    weights = np.exp(misfit.min(axis=1, keepdims=True) - misfit)
    mean = weights @ levels / weights.sum(axis=1)
    # A breath in a gap can be deeper than any that was paired.
    return mean + predicted - np.clip(predicted, held_out.min(), held_out.max())
