"""Many volunteers' breathing in one space, so that the same state can be taken from each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from distalign.alignment.rotation import turn_towards
from distalign.manifold.descriptors import similarity
from distalign.manifold.matching import Links, best_matching
from distalign.manifold.sampling import evenly_spaced

LANDMARKS = 96
LEVELS = np.linspace(0, 1, 11)
_RANGE = (0.05, 0.95)  # quantiles of the amplitude, which are taken for the ends of a breath
_DIRECTION_WEIGHT = 0.1  # in the descriptor, beside the level
_SIGMA = 0.5  # of the similarity of two descriptors
_SLOPE_BEYOND = 0.1  # of the mean slope, for amplitudes outside those of the landmarks


@dataclass(frozen=True)
class Breaths:
    """One volunteer's landmark frames, in order of amplitude."""

    state: np.ndarray  # (landmark, component)
    amplitude: np.ndarray  # (landmark,), mm
    descriptor: np.ndarray  # (landmark, 2), free of the volunteer's anatomy and range of breathing


def breaths_of(state: np.ndarray, amplitude: np.ndarray, direction: np.ndarray) -> Breaths:
    """Landmarks among (frame, ...) values, at even quantiles of amplitude.

    Graph descriptors cannot tell inhale from exhale, so this one is signed: how far through the
    volunteer's own range a frame is, and which way it is going.
    """
    count = min(LANDMARKS, len(amplitude))
    share = (np.arange(count) + 0.5) / count
    order = np.argsort(amplitude, kind="stable")
    chosen = order[evenly_spaced(len(order), count, midpoints=True)]
    low, high = np.quantile(amplitude, _RANGE)
    level = (amplitude[chosen] - low) / (high - low + 1e-9)
    going = direction[chosen] * np.sin(np.pi * np.clip(level, 0, 1))
    return Breaths(
        state[chosen], amplitude[chosen], np.c_[(level + share) / 2, _DIRECTION_WEIGHT * going]
    )


def matched(n: int, m: int, first: Breaths, second: Breaths) -> Links:
    """One-to-one links between two volunteers' landmarks."""
    return best_matching(n, m, similarity(cdist(first.descriptor, second.descriptor), _SIGMA))


def matched_levels(links: Sequence[Links], breaths: Sequence[Breaths]) -> list[np.ndarray]:
    """For each volunteer's landmarks, how far through their own breath their partners are."""
    sums, counts = ([np.zeros(len(own.amplitude)) for own in breaths] for _ in range(2))
    for link in links:
        ends = ((link.first, link.rows), (link.second, link.cols))
        for (n, rows), (m, cols) in (ends, ends[::-1]):
            np.add.at(sums[n], rows, breaths[m].descriptor[cols, 0])
            np.add.at(counts[n], rows, 1)
    return [
        np.where(count, total / np.maximum(count, 1), np.nan)
        for total, count in zip(sums, counts, strict=True)
    ]


def amplitude_first(
    embeddings: Sequence[np.ndarray], breaths: Sequence[Breaths]
) -> list[np.ndarray]:
    """The embeddings, all turned alike so that the first component rises with amplitude."""
    joint, level = np.concatenate(embeddings), np.concatenate([b.descriptor[:, 0] for b in breaths])
    turn = turn_towards(joint, level)
    return [own @ turn for own in embeddings]


def coordinates(
    breaths: Breaths, embedding: np.ndarray, state: np.ndarray, amplitude: np.ndarray
) -> np.ndarray:
    """(..., component) common coordinates of any frames or volumes; NaN where amplitude is.

    The first never falls as amplitude rises: an eigenmap is flat at its ends, where most frames
    are, and there its wobble would outweigh the order.
    """
    known = np.isfinite(amplitude) & np.isfinite(state).all(axis=-1)
    result = np.full((*amplitude.shape, embedding.shape[1]), np.nan, np.float32)
    nearest = KDTree(breaths.state).query(state[known], [1, 2, 3])[1]
    result[known] = embedding[nearest].mean(axis=1)
    first = np.sort(embedding[:, 0])
    beyond = amplitude - np.clip(amplitude, breaths.amplitude[0], breaths.amplitude[-1])
    slope = _SLOPE_BEYOND * np.ptp(first) / (np.ptp(breaths.amplitude) + 1e-9)
    result[known, 0] = (np.interp(amplitude, breaths.amplitude, first) + slope * beyond)[known]
    return result
