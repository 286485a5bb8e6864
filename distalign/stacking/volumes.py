"""What each volume shows, and making one slice's part of them all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from distalign.breathing.state import BreathingState
from distalign.manifold.nearest import nearest_points
from distalign.motion.compensation import compensator
from distalign.stacking.bins import Bins, bin_centres

# Conventions, which the manual states.
_SEEN = 0.15  # of a breath: a slice with no frame this near has missed the state
_MIDDLE_SHARE = 0.15  # of the frames: those nearest the mean amplitude make mid-ventilation
_REPEATS, _LEFT_MISSING = np.unique(np.r_[0, np.geomspace(1, 10_000, 200).round()]), 0.1
_CONTRAST_WEIGHT = 10  # so that a tenth more brightness counts as one SD of the breath
_PROJECTIONS = ("maximum", "minimum", "mid_ventilation")

Renderer = Callable[[Any], np.ndarray]  # gives one slice of the volumes that it indexes


@dataclass(frozen=True)
class Volumes:
    """The plan of a subject's volumes."""

    variables: dict[str, np.ndarray]  # `source`, `missing`, and the rest that describe them
    state: np.ndarray  # (slice, frame, component)
    targets: np.ndarray  # (volume, component)
    middle: np.ndarray | None  # (component,), of mid-ventilation; only with bins
    chance: np.ndarray  # (volume,), that any one frame shows the volume's state
    compensate: bool

    def repeats_needed(self) -> int | None:
        """How many more frames of each slice would fill nine in ten of the missing states.

        None if 10,000 would not, as for a bin that no slice ever saw.
        """
        gaps = self.variables["missing"].sum(axis=1)
        enough = gaps @ (1 - self.chance[:, None]) ** _REPEATS <= _LEFT_MISSING * gaps.sum()
        return int(_REPEATS[enough.argmax()]) if enough.any() else None

    def pictures(
        self, shape: tuple[int, ...], dtype: np.dtype
    ) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shape and type of each variable that `render` gives a slice of."""
        one = (shape[0], *shape[2:])
        pictures = {"volumes": ((len(self.targets), *one), dtype)}
        if self.middle is not None:
            pictures |= dict.fromkeys(_PROJECTIONS, (one, dtype))
            pictures["average"] = (one, np.dtype(np.float32))
        return pictures

    def renderer(self, number: int, pixels: np.ndarray) -> Renderer:
        """Makes slice `number` of any volumes from its frames. Mid-ventilation comes last."""
        state, source = self.state[number], self.variables["source"][:, number]
        targets = self.targets
        if self.middle is not None:
            middle = np.nanargmin(((state - self.middle) ** 2).sum(axis=1))
            source, targets = np.r_[source, middle], np.vstack([targets, self.middle])
        if self.compensate:
            return compensator(pixels, state, targets)
        return lambda volumes: pixels[source[volumes]]

    def render(self, number: int, pixels: np.ndarray, renderer: Renderer) -> dict[str, np.ndarray]:
        """Slice `number` of every picture, from its (frame, row, col) pixels."""
        shown = renderer(...)
        if self.middle is None:
            return {"volumes": shown}
        binned = self.variables["bin"][number] >= 0
        frames = pixels[binned if binned.any() else np.isfinite(self.state[number, :, 0])]
        return {
            "volumes": shown[:-1],
            "mid_ventilation": shown[-1],
            "maximum": shown.max(axis=0),
            "minimum": shown.min(axis=0),
            "average": frames.mean(axis=0, dtype=np.float64).astype(np.float32),
        }


def around_reference(state: BreathingState, compensate: bool, exclude_same_frame: bool) -> Volumes:
    """One volume for each frame of the reference slice, of every other slice's nearest frame."""
    reference, valid = state.reference, state.valid
    anchors = np.flatnonzero(valid[reference])
    targets, points = state.coordinates[reference, anchors], _with_contrast(state)
    source = np.empty((len(anchors), len(valid)), np.int32)
    for number, own in enumerate(points):
        frames = np.flatnonzero(valid[number])
        place = np.where(valid[number], np.cumsum(valid[number]) - 1, -1)  # among `frames`
        barred = place[anchors] if exclude_same_frame else None
        source[:, number] = frames[nearest_points(points[reference, anchors], own[frames], barred)]
    source[:, reference] = anchors  # even where a repeated frame ties with it

    wanted, near = state.amplitude[reference, anchors], _SEEN * state.breath_mm
    apart = _apart_mm(state, source, wanted)
    variables = {
        "source": source,
        "missing": apart > near,
        "missing_mm": apart,
        "volume_amplitude": wanted,
        "volume_direction": state.direction[reference, anchors],
    }
    seen = np.sort(state.amplitude[valid & ~state.still[:, None]])
    count = np.searchsorted(seen, wanted + near) - np.searchsorted(seen, wanted - near)
    chance = count / max(len(seen), 1)
    return Volumes(variables, state.coordinates, targets, None, chance, compensate)


def _with_contrast(state: BreathingState) -> np.ndarray:
    """The state, and if the contrast changes, the enhancement of each round of slices besides."""
    if state.events.enhancement is None:
        return state.coordinates
    rounds = np.broadcast_to(np.median(state.events.enhancement, axis=0), state.valid.shape)
    return np.dstack([state.coordinates, _CONTRAST_WEIGHT * rounds])


def in_bins(breathing: BreathingState, sorting: Bins, compensate: bool) -> Volumes:
    """One volume for each bin. A slice with no frame in a bin gives its nearest usable one."""
    state, amplitude, direction = breathing.coordinates, breathing.amplitude, breathing.direction
    known, of_frame = breathing.valid & breathing.known[:, None], sorting.of_frame
    count = len(sorting.amplitude)
    mean = amplitude[of_frame >= 0].mean()
    near = np.where(known & (direction <= 0), np.abs(amplitude - mean), np.inf)
    middle = state[near <= np.quantile(near[np.isfinite(near)], _MIDDLE_SHARE)].mean(axis=0)
    targets, levels = bin_centres(
        replace(sorting, of_frame=of_frame[known]), state[known], amplitude[known]
    )
    source, missing = np.empty((count, len(state)), np.int32), np.empty((count, len(state)), bool)
    for number, own in enumerate(state):
        frames = np.flatnonzero(breathing.valid[number])
        # Where nothing moves, any frame shows every state.
        inside = (of_frame[number, frames] == np.arange(count)[:, None]) | breathing.still[number]
        missing[:, number] = ~inside.any(axis=1)
        apart = np.where(inside | missing[:, [number]], cdist(targets, own[frames]), np.inf)
        source[:, number] = frames[apart.argmin(axis=1)]
    variables = {
        "source": source,
        "missing": missing,
        "missing_mm": _apart_mm(breathing, source, levels),
        "bin": of_frame,
        "volume_amplitude": levels,
        "volume_direction": sorting.direction.astype(np.int8),
    }
    chance = np.bincount(of_frame[of_frame >= 0], minlength=count) / known.sum()
    return Volumes(variables, state, targets, middle, chance, compensate)


def _apart_mm(state: BreathingState, source: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(volume, slice) amplitude between each frame given and its volume; 0 where nothing moves."""
    given = state.amplitude[np.arange(len(state.amplitude)), source]
    return np.where(state.still, 0, np.abs(given - wanted[:, None])).astype(np.float32)
