"""Frames that only seem to have an artefact, because they are in an unusually deep breath.

One slice cannot always tell the two apart. But a breath also shows in the frames of other slices
that were taken just before and after.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distalign.breathing.analysis import SliceAnalysis
from distalign.screening.reasons import LeftOut
from distalign.screening.robust import ranked

# Empirical, from phantoms.
_ORDINARY_QUANTILE, _DEEP = 0.75, 3.0  # of a frame's squared change; times that quantile
_WITNESSES = 3


def in_deep_breaths(
    analyses: Sequence[SliceAnalysis], time: np.ndarray | None
) -> dict[int, list[int]]:
    """By slice, such frames. With no `time`, slices are taken to have had their turns in order."""
    suspects = np.argwhere([own.left_out == LeftOut.ARTEFACT for own in analyses])
    moving = {n: (own.frames, own.moving) for n, own in enumerate(analyses) if own.moving}
    if not len(suspects) or not moving:
        return {}
    if time is None:
        time = np.arange(len(analyses) * len(analyses[0].left_out)).reshape(-1, len(analyses)).T
    changes = [(own.appearance.scores**2).sum(axis=1) for _, own in moving.values()]
    deep = np.concatenate([own > _DEEP * ranked(own, _ORDINARY_QUANTILE) for own in changes])
    when = np.concatenate([time[number, frames] for number, (frames, _) in moving.items()])
    order = np.argsort(when)
    when, deep = when[order], deep[order]

    found: dict[int, list[int]] = {}
    for number, frame in suspects.tolist():
        first = max(np.searchsorted(when, time[number, frame]) - _WITNESSES, 0)
        around = slice(first, first + 2 * _WITNESSES)
        nearest = np.argsort(np.abs(when[around] - time[number, frame]))[:_WITNESSES]
        if deep[around][nearest].mean() > 0.5:
            found.setdefault(number, []).append(frame)
    return found
