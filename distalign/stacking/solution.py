"""One subject's analysed slices, brought together into a plan for its volumes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from distalign.errors import DataError
from distalign.manifold.embedding import separation
from distalign.manifold.matching import Links
from distalign.scan import Scan
from distalign.settings import PAPER_METHODS, StackSettings
from distalign.stacking import paper, rank
from distalign.stacking.analysis import MovingSlice, SliceAnalysis, motion_weights
from distalign.stacking.appearance import shrink_factor
from distalign.stacking.choice import nearest_frames, reference_slice
from distalign.stacking.cut import Cut, cut_through_motion

MIN_SLICES = 2
MIN_FRAMES = 4
MAX_PAPER_FRAMES = 2000


@dataclass(frozen=True)
class Solution:
    """Everything about a subject's result but its pixels."""

    variables: dict[str, np.ndarray]
    reference: int
    cut: Cut
    quality: dict[str, Any]

    def pictures(self, scan: Scan) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shape and type of each variable that `render` gives a slice of."""
        return {"volumes": ((*self.variables["source"].shape, *scan.shape[2:]), scan.dtype)}

    def render(self, number: int, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Slice `number` of every volume, from its (frame, row, col) pixels."""
        return {"volumes": pixels[self.variables["source"][:, number]]}


def check_stackable(scan: Scan, settings: StackSettings) -> None:
    """Refuse what can be seen to be hopeless before any pixel is read."""
    slices, frames = scan.shape[:2]
    if slices < MIN_SLICES:
        raise DataError(f"there is only {slices} slice, and stacking needs {MIN_SLICES} or more")
    _check_frames(scan.valid.sum(axis=1))
    if (settings.reference_slice or 0) >= slices:
        raise DataError(
            f"reference slice {settings.reference_slice} is not among slices 0 to {slices - 1}"
        )
    if settings.method in PAPER_METHODS and frames > MAX_PAPER_FRAMES:
        raise DataError(
            f"{frames:,} frames in a slice is past the limit of {MAX_PAPER_FRAMES:,} for method "
            f"{settings.method}, whose cost grows with their cube"
        )


def _check_frames(counts: Sequence[int] | np.ndarray) -> None:
    number = int(np.argmin(counts))
    if counts[number] < MIN_FRAMES:
        raise DataError(
            f"slice {number} has {counts[number]} usable frame(s), and stacking needs "
            f"{MIN_FRAMES} or more: is this a dynamic scan?"
        )


def _moving(analyses: Sequence[SliceAnalysis]) -> list[MovingSlice]:
    return [analysis.moving for analysis in analyses if analysis.moving]


@dataclass(frozen=True)
class Described:
    """The descriptors of the slices that move, with the numbers of their frames."""

    signatures: list[np.ndarray]
    frames: list[np.ndarray]


def describe(analyses: Sequence[SliceAnalysis], settings: StackSettings) -> Described:
    """All that matching needs, which is far less than the analyses hold."""
    graphs = [own.graph for own in _moving(analyses) if own.graph]
    signatures = paper.signatures(graphs, settings) if graphs else []
    return Described(signatures, [a.frames for a in analyses if a.moving])


def match_batch(
    described: Described, batch: int, batches: int, settings: StackSettings
) -> list[Links]:
    """One of `batches` equal shares of the matchings between all pairs of slices."""
    pairs = list(combinations(range(len(described.signatures)), 2))[batch::batches]
    return [paper.match(described.signatures, described.frames, pair, settings) for pair in pairs]


def solve(
    analyses: Sequence[SliceAnalysis],
    batches: Sequence[Sequence[Links]],
    scan: Scan,
    settings: StackSettings,
) -> Solution:
    """Align the slices, and choose the frames of every volume."""
    _check_frames([len(analysis.frames) for analysis in analyses])
    reference = reference_slice(analyses, settings.reference_slice)
    slices = _moving(analyses)
    variances = np.array([a.moving.variance if a.moving else 0 for a in analyses])
    weight = motion_weights(variances, settings.max_weight)
    moves = np.array([analysis.moving is not None for analysis in analyses])
    if len(slices) < 2:
        states = [own.appearance.scores[:, :1] for own in slices]
    elif settings.method == "rank":
        states = rank.embed(slices)
    else:
        graphs = [own.graph for own in slices if own.graph]
        states = paper.embed(graphs, list(chain(*batches)), weight[moves], settings)

    state = _on_grid(states, analyses, scan)
    anchor = analyses[reference]
    travel = anchor.moving.travel if anchor.moving else np.zeros(len(anchor.frames))
    variables = {
        "state": state,
        "amplitude": _amplitude(state, state[reference, anchor.frames], travel),
        "valid": np.isfinite(state[..., 0]),
        "weight": weight,
        "source": nearest_frames(state, reference, settings.exclude_same_frame),
    }
    reasons = []
    if len(states) > 1 and separation(states) > 0.5:
        reasons.append("the embedding tells slices apart instead of breathing states")
    quality = {"verdict": "failed" if reasons else "good", "reasons": reasons}
    cut = cut_through_motion(slices, scan.affine, shrink_factor(*scan.shape[2:]))
    return Solution(variables, reference, cut, quality)


def _on_grid(
    values: Sequence[np.ndarray], analyses: Sequence[SliceAnalysis], scan: Scan
) -> np.ndarray:
    """The moving slices' values as (slice, frame, ...): 0 in still slices, NaN if unusable."""
    grid = np.full((*scan.shape[:2], *(values[0].shape[1:] if values else (1,))), np.nan, "f4")
    remaining = iter(values)
    for row, analysis in zip(grid, analyses, strict=True):
        row[analysis.frames] = next(remaining) if analysis.moving else 0
    return grid


def _amplitude(state: np.ndarray, anchors: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """(slice, frame) mm: what the reference slice's anatomy shows at the nearest states."""
    depth = travel - np.quantile(travel, 0.05)
    amplitude = np.full(state.shape[:2], np.nan, np.float32)
    for row, own in zip(amplitude, state, strict=True):
        usable = np.isfinite(own[:, 0])
        row[usable] = depth[cdist(own[usable], anchors).argmin(axis=1)]
    return amplitude
