"""Coordinates for samples that were taken between two samples of a clearer dataset."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.alignment.held_out import held_out_error
from distalign.alignment.timing import covered, interpolated, nearest_in_time, step_of
from distalign.alignment.trial import Side

_SIMULTANEOUS = 0.05  # of a step, within which interpolation would change nothing


@dataclass(frozen=True)
class Guide:
    """A clearer dataset's times and (sample, component) coordinates."""

    seconds: np.ndarray
    embedding: np.ndarray


def filled_in(
    own: Side, embedding: np.ndarray, paired: np.ndarray, guide: Guide
) -> tuple[np.ndarray, np.ndarray]:
    """The embedding and what is paired, with the guide's coordinates interpolated in time.

    If the guide is too slow for the motion, interpolation is worse than the dataset's own samples
    are. The dataset's held-out error shows which it is, and nothing moves unless it is better.
    """
    if (seconds := own.seconds) is None:
        return embedding, paired
    coincide = nearest_in_time(guide.seconds, seconds, _SIMULTANEOUS * step_of(guide.seconds)) >= 0
    between = covered(guide.seconds, seconds) & ~(coincide & paired)
    values = interpolated(guide.seconds, guide.embedding, seconds)

    def explained(rows: np.ndarray, target: np.ndarray) -> float:
        error = held_out_error(own.scores.whole[rows], target[rows, 0])
        return 0.0 if error is None else 1 - error

    if not between.any():
        return embedding, paired
    nearest = guide.embedding[nearest_in_time(guide.seconds, seconds, np.inf)]
    as_paired = explained(paired, nearest)
    moved = between & paired & (explained(paired, values) > as_paired)
    # The share of the truth that interpolation keeps is the ratio of these two, and the share that
    # regression keeps is the second.
    if explained(between & ~paired, values) > max(as_paired, 0) ** 2:
        moved |= between & ~paired
    return np.where(moved[:, None], values, embedding), paired | moved
