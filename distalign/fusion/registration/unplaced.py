"""Places patches that came with no positions, by growing a mosaic from the surest matches."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distalign.data.patches import Patch
from distalign.fusion.registration import rigid
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.search import TURN, Mosaic, Thumbnails, turns

_TOGETHER = 0.25  # of a side: patches whose centres are all this near came with no positions
_AGREEING, _ODD = 0.4, 0.1  # a correlation, and the share of patches that may fall short of it
# The least score and lead of a match, lowered in turn, and whether any turn may be tried. Half a
# patch that correlates at 0.9 scores 1.0, and at 0.7 it scores 0.6.
_STANDARDS = ((1.0, 0.25, False), (0.7, 0.15, False), (0.7, 0.2, True), (0.5, 0.12, False))
_SEEDS = 3
_SWAYING = 0.5  # of a side: frames that travel no further may show an organ's motion
_FOLLOWING, _SHORTEST_CINE = 0.3, 8  # a correlation, and frames
_ONWARD = 0.4  # of its range, from its first third to its last; a steady pan goes 0.67


class Places(NamedTuple):
    matrices: np.ndarray  # each patch's transform in the frame
    placed: np.ndarray  # (patch,): whether it fits anywhere
    may_be_cine: bool  # part of a breath looks just like a short pan


def found_places(layout: Layout) -> Places | None:
    """Where the patches fit each other.

    None if the patches have positions, or agree where they are, or mostly fit nowhere, or are the
    frames of a cine.
    """
    centres, side = layout.pivots.centres, layout.pivots.side
    corners = layout.boxes[:, 0]  # files of different sizes start together
    if all(np.abs(x - np.median(x, axis=0)).max() > _TOGETHER * side for x in (centres, corners)):
        return None
    thumbnails, unmoved = Thumbnails.of(layout), rigid.translation(0 * centres)
    given = [thumbnails.placed(number, matrix) for number, matrix in enumerate(unmoved)]
    mean = Mosaic(thumbnails, given)
    if np.quantile([mean.correlation(one) for one in given], _ODD) > _AGREEING:
        return None
    detail = np.array([np.abs(one.values[one.mask]).sum() for one in given])
    for _ in range(_SEEDS):  # the first may be the one that fits nowhere
        matrices, placed = _grown(thumbnails, int(detail.argmax()))
        if placed.sum() > max(len(placed) / 2, 1):
            travel = (rigid.applied(matrices, centres) - centres)[placed]
            near = bool(np.ptp(travel, axis=0).max() < _SWAYING * side)
            may_be_cine = near and _follow_each_other(thumbnails, given)
            return None if may_be_cine and _sways(travel) else Places(matrices, placed, may_be_cine)
        detail[placed] = -1
    return None


def _sways(places: np.ndarray) -> bool:
    """Whether (patch, axis) places go to and fro."""
    if len(places) < _SHORTEST_CINE:
        return False
    first, _, last = (third.mean(axis=0) for third in np.array_split(places, 3))
    return bool(np.abs(last - first).max() <= _ONWARD * np.ptp(places, axis=0).max())


def _follow_each_other(thumbnails: Thumbnails, given: list[Patch]) -> bool:
    """Whether, as they lie, most patches are like the one before."""
    alike = [Mosaic(thumbnails, pair).correlation(pair[0]) for pair in pairwise(given)]
    return bool(np.median(alike) > _FOLLOWING)


def _grown(thumbnails: Thumbnails, seed: int) -> tuple[np.ndarray, np.ndarray]:
    count, axes = thumbnails.centres.shape
    matrices, placed = rigid.translation(0 * thumbnails.centres), np.arange(count) == seed
    mosaic, standard = Mosaic(thumbnails, [thumbnails.placed(seed, matrices[seed])]), 0
    every_turn = turns(axes, int(np.pi / TURN) if axes == 2 else 3)
    while standard < len(_STANDARDS) and not placed.all():
        score, lead, any_turn = _STANDARDS[standard]
        before, last = placed.sum(), seed
        # Outwards from the seed, since neighbours in order are often neighbours in place.
        for number in (*range(seed + 1, count), *range(seed - 1, -1, -1)):
            if placed[number]:
                last = number
                continue
            angles = every_turn if any_turn else turns(axes, 2 if axes == 2 else 1)
            turned = rigid.angles_of(matrices[[seed if number == seed - 1 else last], :-1, :-1])
            if np.abs(turned).max() > TURN and not any_turn:
                angles = np.r_[angles, turned + turns(axes, 1)]
            match = mosaic.match(number, angles)
            if match.score >= score and match.lead >= lead:
                matrices[number], placed[number], last = match.matrix, True, number
                mosaic.add([thumbnails.placed(number, match.matrix)])
        standard = 0 if placed.sum() > before else standard + 1
    return matrices, placed
