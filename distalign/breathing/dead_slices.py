"""Slices inside the body that show nothing, or the same thing throughout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distalign.breathing.analysis import SliceAnalysis

# Empirical, from phantoms and real chests: shares of the dimmer or stiller live neighbour's.
_DARK, _MOTIONLESS = 0.5, 0.03
_VISIBLE = 10  # times a slice's noise: a change that it could not have hidden
_INSIDE = 0.1  # of the greatest change, in the neighbour of a slice at the end of the stack


def dead_slices(
    analyses: Sequence[SliceAnalysis], change: np.ndarray, still: np.ndarray
) -> list[int]:
    """Those that are `still` although their neighbours show that they should not be.

    `change` is each slice's squared change with the breath; it and `still` are (slice,).
    """
    live, level, dead = np.flatnonzero(~still), np.array([own.level for own in analyses]), []
    for number in np.flatnonzero(still).tolist():
        sides = np.r_[live[live < number][-1:], live[live > number][:1]]
        moving = analyses[number].moving
        if len(sides) == 2 and moving:
            expected, noise = change[sides].min(), moving.level**2 * moving.appearance.noise
            motionless = change[number] < _MOTIONLESS * expected and expected > _VISIBLE * noise
            found = motionless or level[number] < _DARK * level[sides].min()
        else:
            beside = sides[np.abs(sides - number) == 1]
            found = len(sides) == 2 or (not moving and any(change[beside] > _INSIDE * change.max()))
        dead += [number] * bool(found)
    return dead
