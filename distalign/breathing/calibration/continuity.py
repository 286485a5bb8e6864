"""In slices that were taken one after another, amplitude does not jump from each to the next.

A jump at such a join has two explanations. End-exhale may have wandered, and then the later slice's
offset must change. Or the join is broken, by a pause or by wrong times, and then it says nothing.
Each size of wander, with its likeliest broken joins, counts as far as it explains the jumps.
"""

from __future__ import annotations

from itertools import chain, product

import numpy as np
from scipy.special import softmax

from distalign.breathing.calibration.gains import Gains, wandering
from distalign.breathing.calibration.in_time import LEAST_RUNS, filter_design
from distalign.breathing.signals import PerSlice, correlation
from distalign.breathing.timeline import Timeline

_JUMP = np.array([-0.5, 1.5, -1.5, 0.5])  # linear extrapolation to a midpoint from both sides
# Empirical, from development on phantoms and recorded breaths.
_LEAST_JOINS, _JUMP_SD = 3, 0.03
# The SDs that a baseline may have, in a part that forgets within a few slices and one that lasts.
_WANDER_SDS, _MEMORIES = (0, 0.3, 0.7, 1.5, 3), (2, 40)
_DRIFT_SD = 0.7  # of a steady drift, from each slice to the next
# Prior costs, in the unit of a surprise: twice a negative log-probability.
_BREAK_COST = 3.0
_JOINED_COST = 5.0  # the many wanders share one chance between them
_WANDER_COSTS = (5.0, 1.5, 3.0)  # for the root of each part's SD, and for a drift
_MOST_CORRELATION, _ENOUGH_SAMPLES = 0.9, 2.5


def by_continuity(
    prior: Gains, signals: PerSlice, used: np.ndarray, timeline: Timeline, samples: float
) -> Gains:
    """The belief once the (slice,) `used` slices' series are joined, where they can be.

    `samples` is how many independent samples of the breath a slice has.
    """
    runs = timeline.runs(used, len(_JUMP))
    owners = timeline.slice_of[runs]
    changes = np.diff(owners, axis=1) != 0
    within, between = ~changes.any(axis=1), (changes == [False, True, False]).all(axis=1)
    if within.sum() < LEAST_RUNS or between.sum() < _LEAST_JOINS:
        return prior
    amplitude = np.concatenate(prior.applied(signals))[runs]
    z = np.concatenate(signals)[runs[between]]
    design = filter_design(z, owners[between], _JUMP, len(signals)).toarray()
    jumps = amplitude[between] @ _JUMP
    joined = (amplitude[within] @ _JUMP).var() + _JUMP_SD**2
    broken = 2 * (amplitude[within, :2] @ _JUMP[:2]).var()  # two unrelated extrapolations
    evidence = _rates_agree(amplitude[between], amplitude[within])

    def expected(belief: Gains) -> np.ndarray:
        return design @ belief.covariance @ design.T + joined * np.eye(len(jumps))

    all_broken = expected(prior) + broken * np.eye(len(jumps))
    wholes, surprises = [], [_surprise(jumps, all_broken) + evidence.sum()]
    turn = np.argsort(np.argsort([own[0] for own in timeline.split(timeline.tick)]))
    quick, slow = (wandering(turn, 1, memory) for memory in _MEMORIES)
    drift = _DRIFT_SD**2 * np.outer(turn - turn.mean(), turn - turn.mean())
    # Slices that saw only a part of a breath have little but their joins to place them by.
    caution = min(samples / _ENOUGH_SAMPLES, 1) ** 2
    wanders = [*product(_WANDER_SDS, _WANDER_SDS, [0]), *product([0], _WANDER_SDS[:2], [1])]

    def widened(one: float, other: float, drifts: float) -> Gains:
        return prior.with_offsets_varying(one**2 * quick + other**2 * slow + drifts * drift)

    for wander in wanders:
        covariance = expected(widened(*wander))
        breaks, surprise = _breaks(jumps, covariance, broken, evidence + _BREAK_COST)
        wholes.append(~breaks)
        surprises.append(surprise + caution * (_JOINED_COST + np.sqrt(wander) @ _WANDER_COSTS))
    # One at a time, since each holds a slices x slices matrix.
    beliefs = (
        widened(*wander).observed(design[own], np.zeros(own.sum()), joined * np.eye(own.sum()))
        for wander, own in zip(wanders, wholes, strict=True)
    )
    return Gains.mixed(chain([prior], beliefs), softmax(-np.array(surprises) / 2))


def _rates_agree(joins: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(join,) twice the log-likelihood ratio that the rates on its two sides belong together.

    Both arrays are (run, 4) amplitudes. A rate needs no offset, so no wander can feign this.
    """
    usual = np.diff(inside)
    r = np.clip(correlation(usual[:, 0], usual[:, 2]), 0, _MOST_CORRELATION)
    before, _, after = np.diff(joins).T / (usual.std() + 1e-12)
    return after**2 - (after - r * before) ** 2 / (1 - r**2) - np.log1p(-(r**2))


def _breaks(
    jumps: np.ndarray, covariance: np.ndarray, broken: float, costs: np.ndarray
) -> tuple[np.ndarray, float]:
    """(join,) which are broken, and the jumps' surprise then, with the (join,) `costs` of those.

    A break adds the variance `broken`. Joins are broken one by one while that lowers the total,
    judged by each one's leave-one-out residual.
    """
    breaks, total = np.zeros(len(jumps), bool), _surprise(jumps, covariance)
    precision = np.linalg.inv(covariance)
    while True:
        growth = 1 + broken * np.diag(precision)
        changes = np.log(growth) - broken * (precision @ jumps) ** 2 / growth + costs
        worst = int(np.where(breaks, np.inf, changes).argmin())
        if breaks[worst] or changes[worst] >= 0:
            return breaks, total
        breaks[worst], total = True, total + changes[worst]
        precision -= broken / growth[worst] * np.outer(precision[worst], precision[worst])


def _surprise(values: np.ndarray, covariance: np.ndarray) -> float:
    """Twice the negative log-likelihood of Gaussian values of zero mean, less a constant."""
    return float(np.linalg.slogdet(covariance)[1] + values @ np.linalg.solve(covariance, values))
