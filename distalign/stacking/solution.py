"""From a stack's breathing state to the plan of its volumes, and their verdict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from distalign.breathing.state import BreathingState
from distalign.data.digests import check_unchanged
from distalign.data.stack import Stack
from distalign.motion.appearance import shrink_factor
from distalign.stacking.bins import Bins
from distalign.stacking.cut import Cut, cut_through_motion
from distalign.stacking.measures import measure
from distalign.stacking.quality import assess
from distalign.stacking.volumes import Renderer, Volumes, around_reference, in_bins


@dataclass(frozen=True)
class Solution:
    """Everything about a subject's result but its pixels."""

    variables: dict[str, np.ndarray]  # all that is stored of frames, slices and volumes
    volumes: Volumes
    reference: int
    cut: Cut
    quality: dict[str, Any]
    checksums: list[int]  # of the slices that the state was found from

    def renderer(self, number: int, pixels: np.ndarray) -> Renderer:
        """Makes slice `number` of any volumes, unless these are not the pixels that were sorted."""
        check_unchanged(pixels, self.checksums[number])
        return self.volumes.renderer(number, pixels)

    def render(
        self, number: int, pixels: np.ndarray
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Slice `number` of every picture, and of both profiles, from its frames."""
        pictures = self.volumes.render(number, pixels, self.renderer(number, pixels))
        shown = {"profile": pixels, "volume_profile": pictures["volumes"]}
        return pictures, {name: self.cut.of(values) for name, values in shown.items()}


def plan_volumes(
    state: BreathingState,
    stack: Stack,
    bins: Bins | None = None,
    *,
    compensate: bool = False,
    exclude_same_frame: bool = False,
) -> Solution:
    """Choose the frames of every volume."""
    stacked = around_reference(state, compensate, exclude_same_frame)
    volumes = in_bins(state, bins, compensate) if bins else stacked
    measures = measure(state, stacked.variables["source"], stack.affine)
    quality = assess(state, measures, volumes.variables)
    quality["repeats_needed"] = volumes.repeats_needed()
    cut = cut_through_motion(state.slices.values(), stack.affine, shrink_factor(*stack.shape[2:]))
    variables = state.variables | volumes.variables
    return Solution(variables, volumes, state.reference, cut, quality, state.checksums)
