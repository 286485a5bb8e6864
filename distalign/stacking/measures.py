"""How well the slices of the stacked volumes move together, judged with no truth."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from distalign.breathing.analysis import MovingSlice
from distalign.breathing.features import FlowFeatures
from distalign.breathing.signals import PerSlice, correlation, standardised
from distalign.breathing.state import BreathingState
from distalign.data.geometry import LEFT, MAINLY_ALONG, along

# Empirical, from the verdicts on phantoms.
_TRACKED = 0.7  # the least correlation of the diaphragm's height with the slice's own motion
_LEAST_CONTRAST = 0.4  # of the best slice's
_SIDE_PARTS = 3  # the outer thirds of the slices stand for the two sides


@dataclass(frozen=True)
class Measures:
    """`docs/quality.md` says what each one means. None is for one that does not apply."""

    diaphragm_correlation: float | None
    smoothness: float | None
    motion_agreement: float
    weakest_join: float


def measure(state: BreathingState, source: np.ndarray, affine: np.ndarray) -> Measures:
    """`source` is the (volume, slice) frame that each slice gives to each volume."""
    slices, valid = list(state.slices.values()), state.valid
    picks = [np.searchsorted(np.flatnonzero(valid[n]), source[:, n]) for n in state.slices]
    share = state.variance_share[list(state.slices)]
    clear, share = np.flatnonzero(share).tolist(), share[share > 0]
    joins = [
        _agreement(slices[n].features, slices[m].features, picks[n], picks[m])
        for n, m in pairwise(clear)
    ]
    # A bad join is worst in the middle, where it sets half of the volume against the other.
    on_one_side = np.cumsum(share)[:-1]
    harm = 4 * on_one_side * (1 - on_one_side) * (1 - np.array(joins))
    heights = _diaphragm_heights(slices, picks, clear) if state.scale.head_foot else {}
    steps = [correlation(heights[n], heights[n + 1]) for n in heights if n + 1 in heights]
    both_sides = len(heights) > 1 and abs(along(affine, LEFT)[0]) > MAINLY_ALONG
    weights = np.sqrt(share[1:] * share[:-1])
    return Measures(
        diaphragm_correlation=_left_with_right(list(heights.values())) if both_sides else None,
        smoothness=float(np.mean(steps)) if steps else None,
        motion_agreement=float(np.average(joins, weights=weights)) if joins else 1.0,
        weakest_join=float(1 - harm.max(initial=0)),
    )


def _agreement(one: FlowFeatures, two: FlowFeatures, own: np.ndarray, other: np.ndarray) -> float:
    """The correlation over volumes of the motion that two slices have in common."""
    left, common, right = np.linalg.svd((one.flows @ two.flows.T).astype(float))
    a, b = one.whitened[own] @ left, two.whitened[other] @ right.T
    a, b = ((x - x.mean(axis=0)) * np.sqrt(common) for x in (a, b))
    return float((a * b).sum() / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-30))


def _diaphragm_heights(
    slices: list[MovingSlice], picks: PerSlice, clear: list[int]
) -> dict[int, np.ndarray]:
    """The diaphragm's height in each volume, for the slices in which it was tracked well."""
    found = {
        n: edge
        for n in clear
        if (edge := slices[n].diaphragm) and correlation(edge.height, slices[n].footward) > _TRACKED
    }
    least = _LEAST_CONTRAST * max((edge.contrast for edge in found.values()), default=0)
    return {n: edge.height[picks[n]] for n, edge in found.items() if edge.contrast > least}


def _left_with_right(heights: PerSlice) -> float:
    """Section 3.3: the mean correlation of every left slice with every right one."""
    scores = np.array([standardised(height) for height in heights])
    side = max(1, len(scores) // _SIDE_PARTS)
    return float(np.mean(scores[:side].mean(axis=0) * scores[-side:].mean(axis=0)))
