"""Finding which samples of two datasets correspond, by graph descriptors (section 2.3).

Descriptors alone match each sample on its own, and so mix up the two sides of a manifold. Here
they first choose one way to lay one dataset's chart on the other's, which the matching then keeps.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from distalign.alignment.outline import Outline
from distalign.manifold import descriptors
from distalign.manifold.matching import Links, best_matching

_SIGMA = 0.8  # of the WKS, in log-energy
_ANGLES = 48
_PROBES = 64  # landmarks that each turn is tried on, at least
# The cost, beyond the best, that rules out a quite different match; a random one costs 2.
# A view can skew a symmetric manifold enough to give the wrong side a smaller lead.
_CLEAR_LEAD = 1.0
_DESCRIPTOR_WEIGHT = 0.02  # beside distance in the chart, once the turn is chosen
_MISFIT_RATIO, _MISFIT_MARGIN = 1.5, 0.2  # a turn whose charts fit worse than this is not tried


@dataclass(frozen=True)
class DescriptorLinks(Links):
    """Links that descriptors found."""

    turn: np.ndarray  # (2, 2), from the first dataset's chart to the second's
    ambiguous: bool  # a mirrored or rotated match is about as good


def descriptor_links(
    n: int, m: int, first: Outline, second: Outline, descriptor: str
) -> DescriptorLinks:
    """Links for every sample of datasets n and m: to the match of its nearest landmark."""
    apart = descriptors.signature_distance(*_signatures(first, second, descriptor))
    apart /= apart.mean() + 1e-30
    turn, ambiguous = _best_turn(first.chart, second.chart, apart)
    cost = cdist(first.chart @ turn, second.chart, "sqeuclidean") + _DESCRIPTOR_WEIGHT * apart
    # Repeating some of the fewer landmarks keeps them from crowding into a part of the others.
    most = max(cost.shape)
    rows, cols = (np.arange(most) * count // most for count in cost.shape)
    match = best_matching(n, m, 1 - cost[np.ix_(rows, cols)] / (cost.max() + 1e-30))
    rows, cols = rows[match.rows], cols[match.cols]
    strength = descriptors.similarity(apart[rows, cols], 1 + np.median(apart[rows, cols]))
    ours, theirs = _match_of(rows)[first.cells], _match_of(cols)[second.cells]
    return DescriptorLinks(
        n,
        m,
        np.r_[np.arange(len(ours)), first.landmarks[rows[theirs]]],
        np.r_[second.landmarks[cols[ours]], np.arange(len(theirs))],
        strength[np.r_[ours, theirs]] / 2,
        turn,
        ambiguous,
    )


def _match_of(landmarks: np.ndarray) -> np.ndarray:
    return np.unique(landmarks, return_index=True)[1]


def _signatures(first: Outline, second: Outline, descriptor: str) -> list[np.ndarray]:
    spectra = [first.spectrum, second.spectrum]
    if descriptor == "rw":
        return [first.walk, second.walk]
    if descriptor == "hks":
        times = descriptors.heat_grid(spectra)
        return [descriptors.heat_kernel_signature(own, times) for own in spectra]
    sigma = _SIGMA if descriptor == "wks" else descriptors.adaptive_sigma(*spectra)
    grid = descriptors.wave_grid(spectra, sigma)
    return [descriptors.wave_kernel_signature(own, grid, sigma) for own in spectra]


def _best_turn(first: np.ndarray, second: np.ndarray, apart: np.ndarray) -> tuple[np.ndarray, bool]:
    """Of the turns and mirrors that fit one chart to the other, the one that descriptors favour."""
    angles = 2 * np.pi * np.arange(_ANGLES) / _ANGLES
    cos, sin = np.cos(angles), np.sin(angles)
    turns = np.r_[np.c_[cos, sin, -sin, cos], np.c_[cos, sin, sin, -cos]].reshape(-1, 2, 2)
    ours, theirs = (np.arange(0, count, max(1, count // _PROBES)) for count in apart.shape)
    there, cols = KDTree(second).query(first[ours] @ turns)
    back, rows = KDTree(first).query(second[theirs] @ turns.swapaxes(1, 2))
    misfit = there.mean(axis=1) + back.mean(axis=1)
    cost = apart[ours, cols].mean(axis=1) + apart[rows, theirs].mean(axis=1)
    cost[misfit > _MISFIT_RATIO * misfit.min() + _MISFIT_MARGIN] = np.inf
    best = cost.argmin()
    different = ((first @ (turns - turns[best])) ** 2).sum(axis=2).mean(axis=1) > 1
    return turns[best], bool((cost[different] < cost[best] + _CLEAR_LEAD).any())
