"""The rim that patches leave bare when their positions are corrected."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from distalign.data.patches import Patch
from distalign.fusion.model import Pictures, Renderer
from distalign.fusion.moments import plain_average
from distalign.fusion.sketch import Sketch, cells_of

_WIDEST = 10  # pixels of the sketch


@dataclass(frozen=True)
class WithRim:
    """Gives that rim the nearest value of the plain average, so the picture keeps its outline."""

    render: Renderer
    rim: np.ndarray  # on the sketch's grid; 0 where nothing is to be filled
    factor: int

    @classmethod
    def of(cls, render: Renderer, sketch: Sketch, before: Iterable[Patch]) -> WithRim:
        """`before` are the coarse patches, where they were given."""
        mean, counts = plain_average(sketch.values, sketch.mask)
        covered = np.zeros(counts.shape, bool)
        for patch in before:
            covered[patch.box] |= patch.mask
        distance, nearest = ndimage.distance_transform_edt(counts == 0, return_indices=True)
        return cls(render, mean[tuple(nearest)] * (covered & (distance <= _WIDEST)), sketch.factor)

    def __call__(
        self, places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
    ) -> Pictures:
        pictures, bare = self.render(places, values, mask, region), ~mask.any(axis=0)
        pictures.fused[:, bare] = self.rim[cells_of(region, self.factor)].ravel()[bare]
        return pictures
