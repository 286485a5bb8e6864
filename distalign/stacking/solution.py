"""One subject's analysed slices, brought together into a plan for its volumes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from distalign.errors import DataError
from distalign.manifold.matching import Links
from distalign.scan import Scan
from distalign.settings import StackSettings
from distalign.stacking import auto, paper, rank
from distalign.stacking.analysis import SliceAnalysis, motion_weights, moving_slices
from distalign.stacking.appearance import shrink_factor
from distalign.stacking.breathing import breathing_of, read_off
from distalign.stacking.choice import most_telling, reference_slice
from distalign.stacking.cut import Cut, cut_through_motion
from distalign.stacking.ensemble import Ensemble, PerSlice
from distalign.stacking.limits import check_frames
from distalign.stacking.measures import measure
from distalign.stacking.quality import assess
from distalign.stacking.volumes import Volumes, around_reference, in_bins


@dataclass(frozen=True)
class Solution:
    """Everything about a subject's result but its pixels."""

    frames: dict[str, np.ndarray]  # the stored variables that describe frames and slices
    volumes: Volumes
    reference: int
    cut: Cut
    quality: dict[str, Any]

    @property
    def variables(self) -> dict[str, np.ndarray]:
        return self.frames | self.volumes.variables

    def render(
        self, number: int, pixels: np.ndarray
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Slice `number` of every picture, and of both profiles, from its frames."""
        pictures = self.volumes.render(number, pixels)
        shown = {"profile": pixels, "volume_profile": pictures["volumes"]}
        return pictures, {name: self.cut.of(values) for name, values in shown.items()}


def solve(
    analyses: Sequence[SliceAnalysis],
    batches: Sequence[Sequence[Links]],
    scan: Scan,
    settings: StackSettings,
    evidence: auto.Evidence = auto.ALL_EVIDENCE,
) -> Solution:
    """Align the slices, and choose the frames of every volume."""
    check_frames([len(analysis.frames) for analysis in analyses])
    reference = reference_slice(analyses, settings.reference_slice)
    variances = np.array([a.moving.variance if a.moving else 0 for a in analyses])
    weight = motion_weights(variances, settings.max_weight)
    numbers = [number for number, analysis in enumerate(analyses) if analysis.moving]
    if not numbers:
        raise DataError(
            "every frame of each slice is the same picture, so there is nothing to sort"
        )
    times = None if scan.time is None else [scan.time[n, analyses[n].frames] for n in numbers]
    ensemble = Ensemble(moving_slices(analyses), np.array(numbers), weight[numbers], times)
    estimate = _estimate(ensemble, batches, numbers.index(reference), settings, evidence)
    if settings.method == "auto" and settings.reference_slice is None:
        reference = numbers[most_telling(ensemble, estimate.state)]
    breathing = breathing_of(ensemble, estimate)

    def on_grid(values: PerSlice, frozen: float = 0) -> np.ndarray:
        """(slice, frame, ...) values: `frozen` in slices that never change, NaN if unusable."""
        grid = np.full((*scan.shape[:2], *values[0].shape[1:]), np.nan, np.float32)
        remaining = iter(values)
        for row, analysis in zip(grid, analyses, strict=True):
            row[analysis.frames] = next(remaining) if analysis.moving else frozen
        return grid

    still, placed = np.ones(len(analyses), bool), np.zeros(len(analyses), bool)
    still[numbers], placed[numbers] = breathing.trust <= 0.5, breathing.placed
    state = on_grid(estimate.state)
    frames = {
        "state": state,
        "valid": np.isfinite(state[..., 0]),
        "amplitude": on_grid(breathing.amplitude, np.concatenate(breathing.amplitude).mean()),
        "direction": np.nan_to_num(on_grid(breathing.direction)).astype(np.int8),
        "confidence": on_grid(breathing.confidence),
        "weight": weight,
        "still": still,
    }
    volumes = stacked = around_reference(frames, reference, breathing.range_mm, settings)
    if settings.bins:
        seconds = scan.time if breathing.clock else None
        volumes = in_bins(
            frames, frames["valid"] & placed[:, None], seconds, settings.bins, settings
        )
    picks = [
        np.searchsorted(analyses[n].frames, stacked.variables["source"][:, n]) for n in numbers
    ]
    measures = measure(ensemble, estimate, breathing, picks, scan.affine)
    missing = volumes.variables["missing"]
    quality = assess(measures, breathing, estimate.linked, missing, bool(settings.bins))
    quality["repeats_needed"] = volumes.repeats_needed()
    cut = cut_through_motion(ensemble.slices, scan.affine, shrink_factor(*scan.shape[2:]))
    return Solution(frames, volumes, reference, cut, quality)


def _estimate(
    ensemble: Ensemble,
    batches: Sequence[Sequence[Links]],
    reference: int,
    settings: StackSettings,
    evidence: auto.Evidence,
) -> auto.Estimate:
    slices = ensemble.slices
    if len(slices) == 1 or settings.method == "rank":
        states = rank.embed(slices)
    elif settings.method == "auto":
        return auto.estimate(ensemble, evidence)
    else:
        graphs = [own.graph for own in slices if own.graph]
        states = paper.embed(graphs, list(chain(*batches)), ensemble.weights, settings)
    return read_off(ensemble, states, reference)
