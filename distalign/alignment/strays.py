"""Wrong pairs among right ones: scattered, or in one run.

Each pair has a `state` from one dataset, and the other's held-out `prediction` of it. A right
pair's prediction is near what is usual at its state. A wrong pair's is that of any other state.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.breathing.signals import standardised
from distalign.manifold.sampling import evenly_spaced

# Empirical, from development on phantoms and cines.
_LEAST_VARIANCE = 0.04  # of a standardised prediction: a miss within it counts against no pair
_LEVELS, _MOST_FITTED, _EM_STEPS = 32, 1500, 15
_FIRST_SHARE = 0.2
_MOST_EVIDENCE = 3.0  # the log-likelihood ratio that one pair may count for, as it may be a spike
_MOST_MEMORY = 0.9  # the correlation of one pair's miss with the next one's
_REACH = 16  # pairs either way that a run may have slipped; further, it is as good as random
_PARTS = 4  # of a pair's step, in which slips are tried if a dataset has samples between pairs
_DECISIVE = 8.0  # log-likelihood ratio beyond the log of the number of runs and lags tried


@dataclass(frozen=True)
class Run:
    """Pairs `start` up to `stop` that do not fit as they are."""

    start: int
    stop: int
    slip: int | None  # by how many pairs their predictions are late, or None if they fit nowhere


@dataclass(frozen=True)
class Strays:
    share: float  # of the pairs that fit no better than random ones; 0 unless that is decisive
    run: Run | None


def strays_of(state: np.ndarray, prediction: np.ndarray) -> Strays:
    """The strays among (pair,) values in order of time."""
    state, prediction = standardised(state), standardised(prediction)
    some = evenly_spaced(len(state), _MOST_FITTED)
    curve, variance, share, evidence = _mixture(state[some], prediction[some])
    run = _worst_run(np.polyval(curve, state), variance, prediction, np.arange(len(state)), 1)
    return Strays(share if evidence > _DECISIVE else 0.0, run)


def slipped_run(
    state: np.ndarray, series: np.ndarray, rows: np.ndarray, pace: int, fitted: slice
) -> Run | None:
    """The worst run, where the predictions are the `rows` of a series with `pace` values for each
    pair. Its slip is in those values, and so may be a part of a pair's step. The `fitted` pairs
    show what is usual."""
    state, series = standardised(state), standardised(series)
    some = np.arange(len(state))[fitted]
    some = some[evenly_spaced(len(some), _MOST_FITTED)]
    curve, variance, *_ = _mixture(state[some], series[rows[some]])
    return _worst_run(np.polyval(curve, state), variance, series, rows, pace)


def _density(miss: np.ndarray, variance: float) -> np.ndarray:
    return np.exp(-(miss**2) / (2 * variance)) / np.sqrt(variance) + 1e-9


def _at_random(usual: np.ndarray, prediction: np.ndarray, variance: float) -> np.ndarray:
    """(pair,) densities of the predictions if each were of a state drawn at random."""
    levels = np.quantile(usual, (np.arange(_LEVELS) + 0.5) / _LEVELS)
    return _density(prediction[:, None] - levels, variance).mean(axis=1)


def _mixture(state: np.ndarray, prediction: np.ndarray) -> tuple[np.ndarray, float, float, float]:
    """By expectation-maximisation: the curve of right pairs, their variance about it, the share of
    wrong ones, and the log-likelihood ratio to there being none."""
    design = np.vander(state, 3)

    def fit(right: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        root = np.sqrt(right)
        curve = np.linalg.lstsq(design * root[:, None], prediction * root)[0]
        miss = prediction - design @ curve
        variance = max(float(right @ miss**2 / right.sum()), _LEAST_VARIANCE)
        return curve, variance, _density(miss, variance)

    curve, variance, plain = fit(np.ones(len(state)))
    share, fitting = _FIRST_SHARE, plain
    for _ in range(_EM_STEPS):
        either = (1 - share) * fitting + share * _at_random(design @ curve, prediction, variance)
        right = (1 - share) * fitting / either
        share = 1 - float(right.mean())
        curve, variance, fitting = fit(right)
    return curve, variance, share, float(np.log(either / plain).sum())


def _worst_run(
    usual: np.ndarray, variance: float, series: np.ndarray, rows: np.ndarray, pace: int
) -> Run | None:
    """Page's cumulative sum test of the pairs as given, against each slip and against chance."""
    prediction = series[rows]
    count, given = len(usual), _density(prediction - usual, variance)
    step = max(1, pace // _PARTS)
    slips = np.arange(step, pace * min(_REACH, count // 4) + 1, step).tolist()
    best, most = Run(0, 0, None), 0.0
    for slip in (None, *(-one for one in slips[::-1]), *slips):
        if slip is None:
            other = _at_random(usual, prediction, variance)
        else:
            other = _density(series[np.clip(rows + slip, 0, len(series) - 1)] - usual, variance)
        gains = np.minimum(np.log(other / given), _MOST_EVIDENCE)
        total = np.r_[0, np.cumsum(gains)]
        risen = total - np.minimum.accumulate(total)
        if risen.max() > most:
            stop = int(risen.argmax())
            best, most = Run(int(total[:stop].argmin()), stop, slip), risen.max()
    # Misses that last for several pairs are not that many pieces of evidence. The other pairs show
    # how long they last.
    rest = np.delete(prediction - usual, np.s_[best.start : best.stop]) / np.sqrt(variance)
    rest = np.clip(rest, -2, 2)
    alike = np.clip(rest[1:] @ rest[:-1] / max(len(rest), 1), 0, _MOST_MEMORY)
    decisive = _DECISIVE + np.log(count * (2 * len(slips) + 1))
    return best if most * (1 - alike) / (1 + alike) > decisive else None
