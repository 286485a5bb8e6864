"""Tests of pairs that descriptors found."""

from __future__ import annotations

import numpy as np

from distalign.alignment.agreement import Agreement
from distalign.alignment.held_out import FEWEST_PAIRS, held_out
from distalign.alignment.trial import Side
from distalign.manifold.matching import Links

_MOST_FOUND = 600  # pairs that are tested: three for each landmark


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
