"""The error of a set of volumes: how far apart in amplitude their slices are expected to be."""

from __future__ import annotations

import numpy as np

from distalign.breathing.state import BreathingState
from distalign.manifold.sampling import evenly_spaced

_MOST_VOLUMES = 100  # that stand for all


def error_mm(state: BreathingState, source: np.ndarray) -> float:
    """The expected mean distance of a slice's true amplitude from its volume's median.

    It is taken over the middle half of the stack, and over all slices weighted by how much
    breathing changes them, in case the organs lie at one end. The greater counts.
    """
    truths = state.uncertainty.sampled(source[evenly_spaced(len(source), _MOST_VOLUMES)])
    count = source.shape[1]
    middle = truths[..., count // 4 : max(3 * count // 4, count // 4 + 2)]
    central = np.abs(middle - np.median(middle, axis=-1, keepdims=True)).mean()
    moving = truths[..., state.variance_share > 0]
    apart = np.abs(moving - np.median(moving, axis=-1, keepdims=True)).mean(axis=(0, 1))
    return float(max(central, apart @ state.variance_share[state.variance_share > 0]))
