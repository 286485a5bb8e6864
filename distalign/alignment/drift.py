"""Datasets whose main variation is a drift, with a rhythm such as breathing beneath it.

Two drifts predict each other under any pairing that keeps the order of time, so only the rhythm
can test the pairs.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distalign.alignment.scores import Scores
from distalign.alignment.trend import MOST, detrended, drifts, is_rhythm
from distalign.alignment.trial import Side

FOLLOWS_DRIFT = (
    "component 1 follows a slow drift, and not the faster rhythm beneath it; remove the drift, or "
    "any column of times, from the data"
)
_PART = 0.2  # of the variance: less than the excess error that is tolerated
_FEWEST_SAMPLES = 50  # with fewer, the high-pass filter takes most of any series


def vouches_by_drift(reference: Side, other: Side) -> bool:
    """Whether a drift is most of the reference's state, or part of it and most of the other's."""
    return drifts(reference.scores.state, share=_PART if drifts(other.scores.state) else MOST)


def has_a_rhythm(side: Side) -> bool:
    """Whether a rhythm leads once any drift is removed."""
    return len(side.scores.state) >= _FEWEST_SAMPLES and is_rhythm(without_drift(side).scores.state)


def without_drift(side: Side) -> Side:
    """The side with the principal scores of what a high-pass filter leaves."""

    def rest(scores: np.ndarray) -> np.ndarray:
        fast = detrended(scores.astype(float), side.seconds)
        return fast @ np.linalg.eigh(fast.T @ fast)[1][:, ::-1]

    scores = Scores(rest(side.scores.whole), tuple(map(rest, side.scores.halves)))
    return replace(side, scores=scores, inhaling=None)
