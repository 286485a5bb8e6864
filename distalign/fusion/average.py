"""The paper's baseline: one picture, whatever moved."""

from __future__ import annotations

import numpy as np

from distalign.fusion.model import Fusion, Pictures
from distalign.fusion.moments import weighted_moments


def fit(count: int) -> Fusion:
    """A manifold of one point, for so many patches."""
    return Fusion(np.zeros((count, 1)), np.zeros((1, 1)), np.zeros(count, int), render, "average")


def render(
    places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
) -> Pictures:
    """Each pixel's mean over the patches that saw it, so that edges do not fade."""
    count, mean, spread = weighted_moments(np.ones((1, len(values))), values, mask.astype("f4"))
    return Pictures(*(part.repeat(len(places), axis=0) for part in (mean, count, spread)))
