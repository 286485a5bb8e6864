"""Finding navigator slices: one fixed view that takes turns with the slices of a stack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from distalign.formats.mr.dicom.clock import across_midnight
from distalign.formats.mr.dicom.headers import Frame
from distalign.formats.mr.dicom.selection import grouped, protocol_of

_OFTENER = 1.8  # than the slices beside it, which is how often it is taken among its own kind
_LEAST_TURNS, _LONGEST_PERIOD = 4, 16  # the second is in images
_KEPT_UP = 0.7  # the share of a scan over which a period must hold
_PAUSE_STEPS = 2.5  # of the usual time between images


@dataclass(frozen=True)
class Turns:
    """A navigator's frames in order, and where among them each data frame was taken."""

    frames: list[Frame]
    places: dict[int, float]  # by the `id` of a data frame; 2.5 is halfway between frames 2 and 3


def without_navigators(study: list[Frame]) -> tuple[list[Frame], list[Turns]]:
    """The data frames of a study, and its navigators."""
    views = Counter(map(_view, study))
    moving = [frame for frame in study if views[_view(frame)] > 1]
    if len(moving) < 2 * _LEAST_TURNS:
        return study, []
    ordered, clock, runs = _in_order(moving)
    numbers = {view: number for number, view in enumerate(views)}
    view_of = np.array([numbers[_view(frame)] for frame in ordered])
    found, gone = [], set()
    for view in _navigating(view_of, runs, [grid for grid, _ in views]):
        marked = _its_frames(ordered, view_of == view, runs)
        frames = [frame for frame, own in zip(ordered, marked, strict=True) if own]
        places = _places(marked, clock, runs)
        between = {id(f): place for f, place in zip(ordered, places, strict=True) if place >= 0}
        found.append(Turns(frames, between))
        gone |= set(map(id, frames))
    return [frame for frame in study if id(frame) not in gone], found


def _view(frame: Frame) -> tuple[Hashable, Hashable]:
    """Its grid, and its place."""
    grid = frame.shape, tuple(round(one, 2) for one in frame.orientation + frame.pixel_mm)
    return grid, tuple(round(mm, 1) for mm in frame.position)


def _in_order(frames: list[Frame]) -> tuple[list[Frame], np.ndarray, np.ndarray]:
    """Frames as they were taken; their seconds, or else turns; and each one's unbroken run."""
    seconds = np.array([frame.acquired_s for frame in frames], float)
    if not np.isnan(seconds).any() and len(np.unique(seconds)) > 0.9 * len(seconds):
        seconds = across_midnight(seconds)
        order = np.argsort(seconds, kind="stable")
        steps = np.diff(seconds[order])
        breaks = steps > _PAUSE_STEPS * np.quantile(steps, 0.75)
        return [frames[k] for k in order], seconds[order], np.r_[0, np.cumsum(breaks)]
    ordered = sorted(
        frames, key=lambda f: (f.series_number or 0, f.instance_number or 0, f.index or 0)
    )
    series = np.array([frame.series_number or 0 for frame in ordered])
    return ordered, np.arange(len(ordered), dtype=float), np.r_[0, np.cumsum(np.diff(series) != 0)]


def _navigating(view_of: np.ndarray, runs: np.ndarray, grids: list[Hashable]) -> list[int]:
    """The views that take turns with two or more slices of one grid."""
    counts, on_grid = np.bincount(view_of), Counter(grids[view] for view in set(view_of.tolist()))
    turning = (np.diff(view_of) != 0) & (np.diff(runs) == 0)
    pairs = np.c_[view_of[:-1], view_of[1:]][turning]
    pairs = np.r_[pairs, pairs[:, ::-1]]

    @cache
    def gap(view: int) -> float:
        return float(np.median(np.diff(np.flatnonzero(view_of == view))))

    found = []
    for view in np.flatnonzero(np.bincount(pairs[:, 0]) >= 2 * _LEAST_TURNS).tolist():
        met, meetings = np.unique(pairs[pairs[:, 0] == view, 1], return_counts=True)
        beside = [other for other in met[meetings > 1] if on_grid[grids[other]] > 1]
        if len(beside) > 1:
            turns = meetings.sum() / 2
            # A slice that two stacks share has more frames too, but comes round no sooner.
            sooner = gap(view) <= max(np.median(list(map(gap, beside))) / _OFTENER, 2)
            oftener = sooner and turns >= _OFTENER * np.median(counts[beside])
            if on_grid[grids[view]] == 1 or oftener:
                found.append(view)
    return found


def _its_frames(frames: list[Frame], there: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Of the images that are `there`, those that are not a data slice in the same place."""
    marked = _by_turns(frames, there, runs)
    beside = np.flatnonzero(~there & (np.roll(there, 1) | np.roll(there, -1)))
    usual = Counter(map(_view, frames))
    if (there & ~marked).sum() < np.median([usual[_view(frames[k])] for k in beside]) / 2:
        return there
    # If its protocol or its series are its own, they are surer than a count of turns.
    keys: tuple[Callable[[Frame], Hashable], ...] = (
        protocol_of,
        lambda f: (f.series, f.series_number),
    )
    for key in keys:
        groups = grouped(range(len(frames)), list(map(key, frames)).__getitem__)
        own = [group for group in groups if there[group].all() and marked[group].mean() > 0.75]
        if sum(map(len, own)) > 0.9 * marked.sum():
            return np.isin(np.arange(len(frames)), np.concatenate(own))
    return marked


def _by_turns(frames: list[Frame], there: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """The navigator comes round after a fixed number of images, counted from a series' start."""
    series = [(frame.series, frame.series_number) for frame in frames]
    last = {own: number for number, own in enumerate(series)}
    ended = np.maximum.accumulate([last[own] for own in series]) == np.arange(len(series))
    breaks = (np.diff(runs) != 0) | ended[:-1]
    parts = np.split(there, np.flatnonzero(breaks) + 1)
    period, phase = _rhythm([part for part in parts if 0 < part.sum() < len(part)])
    marks = []
    for part in parts:
        since = period - 1 - phase
        for number, here in enumerate(part):
            alone = period == 2 and not part[max(number - 1, 0) : number + 2].all()
            marks.append(here and (alone or since >= period - 1))
            since = 0 if marks[-1] else since + 1
    return np.array(marks)


def _rhythm(parts: list[np.ndarray]) -> tuple[int, int]:
    """The least period at which a view keeps coming round, and its first turn in each part."""
    for period in range(2, _LONGEST_PERIOD + 1):
        span = period * (_LEAST_TURNS - 1) + 1
        windows = [
            sliding_window_view(part, span)[:, ::period] for part in parts if len(part) >= span
        ]
        starts = [np.flatnonzero(own.all(axis=1)) for own in windows]
        if period * sum(map(len, starts)) > _KEPT_UP * sum(map(len, windows)):
            return period, int(
                np.bincount([own[0] % period for own in starts if len(own)]).argmax()
            )
    return 2, 0


def _places(marked: np.ndarray, clock: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Each data frame's place between two navigator frames of its run, or else -1."""
    own = np.flatnonzero(marked)
    after = np.searchsorted(own, np.arange(len(marked))).clip(1, len(own) - 1)
    first, second = own[after - 1], own[after]
    share = (clock - clock[first]) / np.maximum(clock[second] - clock[first], 1e-9)
    near = second - first <= 2 * np.median(np.diff(own))
    enclosed = ~marked & near & (share >= 0) & (share <= 1) & (runs[first] == runs[second])
    return np.where(enclosed, after - 1 + share, -1)
