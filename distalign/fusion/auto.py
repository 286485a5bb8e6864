"""The default fusion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.fusion.model import Fusion, Pictures, weighted_moments
from distalign.fusion.sketch import Sketch


@dataclass(frozen=True)
class _Mean:
    def __call__(
        self, places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
    ) -> Pictures:
        total, mean, spread = weighted_moments(
            np.ones((len(places), len(mask))), values, mask.astype("f4")
        )
        return Pictures(mean, total, spread)


def fit(sketch: Sketch) -> Fusion:
    """Find the poses."""
    count = len(sketch.values)
    return Fusion(np.zeros((count, 1)), np.zeros((1, 1)), np.zeros(count, int), _Mean())
