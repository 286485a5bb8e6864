"""Finding navigator slices: one fixed view that takes turns with the slices of a stack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from distalign.formats.groups import grouped
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.readings import across_midnight
from distalign.formats.mr.dicom.selection import protocol_of

_RATE_RATIO = 1.8  # a navigator on the stack's own grid is taken so much more often than a slice
_LEAST_TURNS = 4
_LONGEST_PERIOD = 16  # images
_PERIODIC_SHARE = 0.7  # of a scan, over which a period must hold
_PAUSE_STEPS = 2.5  # of the usual time between images: it ends a run
_LONG_PAUSE_S = 120.0  # it ends a block of runs
_MOSTLY = 0.9


@dataclass(frozen=True)
class NavigatorFrames:
    """A navigator's frames in order, and where among them each data frame was taken."""

    frames: list[Frame]
    places: dict[int, float]  # by the `id` of a data frame; 2.5 is halfway between frames 2 and 3


def without_navigators(study: list[Frame]) -> tuple[list[Frame], list[NavigatorFrames]]:
    """The data frames of a study, and its navigators."""
    views = Counter(map(_view, study))
    moving = [frame for frame in study if views[_view(frame)] > 1]
    found = [own for block in _blocks(moving) for own in _navigators(*block)]
    gone = {id(frame) for own in found for frame in own.frames}
    return [frame for frame in study if id(frame) not in gone], found


def _navigators(
    frames: list[Frame], clock: np.ndarray, runs: np.ndarray
) -> Iterator[NavigatorFrames]:
    if len(frames) < 2 * _LEAST_TURNS:
        return
    views = list(map(_view, frames))
    numbers = {view: number for number, view in enumerate(dict.fromkeys(views))}
    view_of = np.array([numbers[view] for view in views])
    for view in _navigator_views(view_of, runs, [grid for grid, _ in numbers]):
        marked = _its_frames(frames, view_of == view, clock, runs)
        places = zip(frames, _places(marked, clock, runs), strict=True)
        yield NavigatorFrames(
            list(compress(frames, marked)), {id(f): at for f, at in places if at >= 0}
        )


def _view(frame: Frame) -> tuple[Hashable, Hashable]:
    """Its grid, and its place."""
    grid = frame.shape, tuple(round(one, 2) for one in frame.orientation + frame.pixel_mm)
    return grid, tuple(round(mm, 1) for mm in frame.position)


def _series(frame: Frame) -> Hashable:
    return frame.series_key


def _blocks(frames: list[Frame]) -> Iterator[tuple[list[Frame], np.ndarray, np.ndarray]]:
    """Frames in the order that they were taken; their seconds, or else turns; and their runs.

    A run has no pause in it, and a block no long one.
    """
    timed: list[Frame] = []
    numbered: list[Frame] = []
    for series in grouped(frames, _series):
        instants = {frame.acquired_s for frame in series}
        if None not in instants and len(instants) > _MOSTLY * len(series):
            timed += series
        else:
            numbered += series
    numbered.sort(key=lambda f: (f.series_number or 0, f.instance_number or 0, f.index or 0))
    changes = np.diff([frame.series_number or 0 for frame in numbered]) != 0
    yield numbered, np.arange(len(numbered), dtype=float), np.r_[0, np.cumsum(changes)]
    if len(timed) < 2:
        return
    seconds = across_midnight(np.array([frame.acquired_s for frame in timed]))
    order = np.argsort(seconds, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(seconds[order]) > _LONG_PAUSE_S) + 1):
        if len(steps := np.diff(seconds[own])):
            breaks = steps > _PAUSE_STEPS * np.quantile(steps, 0.75)
            yield [timed[k] for k in own], seconds[own], np.r_[0, np.cumsum(breaks)]


def _navigator_views(view_of: np.ndarray, runs: np.ndarray, grids: list[Hashable]) -> list[int]:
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
            sooner = gap(view) <= max(np.median(list(map(gap, beside))) / _RATE_RATIO, 2)
            more_often = sooner and turns >= _RATE_RATIO * np.median(counts[beside])
            if on_grid[grids[view]] == 1 or more_often:
                found.append(view)
    return found


def _its_frames(
    frames: list[Frame], there: np.ndarray, clock: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    """Of the images that are `there`, those that are not a data slice in the same place."""
    marked = _by_turns(frames, there, clock, runs)
    beside = np.flatnonzero(~there & (np.roll(there, 1) | np.roll(there, -1)))
    usual = Counter(map(_view, frames))
    if (there & ~marked).sum() < np.median([usual[_view(frames[k])] for k in beside]) / 2:
        return there
    # If its protocol or its series are its own, they are surer than a count of turns.
    for key in (protocol_of, _series):
        groups = grouped(range(len(frames)), list(map(key, frames)).__getitem__)
        own = [
            group
            for group in groups
            if there[group].all() and marked[group].mean() > _PERIODIC_SHARE
        ]
        if sum(map(len, own)) > _MOSTLY * marked.sum():
            return np.isin(np.arange(len(frames)), np.concatenate(own))
    return marked


def _by_turns(
    frames: list[Frame], there: np.ndarray, clock: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    """The navigator comes round after a fixed number of images, counted from a series' start."""
    series = list(map(_series, frames))
    last = {own: number for number, own in enumerate(series)}
    ended = np.maximum.accumulate([last[own] for own in series]) == np.arange(len(series))
    starts = np.flatnonzero((np.diff(runs) != 0) | ended[:-1]) + 1
    turns, sightings, parts = _turns(frames, clock, starts), np.split(there, starts), []
    for own, seen in zip(turns, sightings, strict=True):
        parts.append(np.zeros(own[-1] + 1, bool))
        parts[-1][own] = seen
    mixed = [not seen.all() for seen in sightings]
    period, phase = _period_and_phase(list(compress(parts, mixed)))
    marks = []
    for part, own, has_others in zip(parts, turns, mixed, strict=True):
        # Where other slices show its turn, they are surer than a count from the start.
        votes = np.bincount(np.flatnonzero(part) % period, minlength=period)
        marks.append(part[own] & (own % period == (votes.argmax() if has_others else phase)))
    return np.concatenate(marks)


def _turns(frames: list[Frame], clock: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """Each part's frames' turns, from 0. A file that is missing leaves its turn out."""
    numbers = np.split(np.array([frame.instance_number or 0 for frame in frames], int), starts)
    steps = np.concatenate(list(map(np.diff, numbers)))
    if (
        len(steps)
        and 0 < steps.min() <= steps.max() <= _LONGEST_PERIOD
        and np.mean(steps == 1) > _MOSTLY
    ):
        # Parts start at evenly spaced numbers, unless a part's first file is missing.
        firsts, place = np.array([own[0] for own in numbers]), np.arange(len(numbers))
        along = firsts - place * (round(np.median(np.diff(firsts))) if len(firsts) > 1 else 0)
        late = along - round(np.median(along))
        return [
            own - own[0] + k * (0 < k < _LEAST_TURNS) for own, k in zip(numbers, late, strict=True)
        ]
    # One step may be long and the next short, so time is counted in pairs of them.
    pairs = np.diff(clock) / np.median(clock[2:] - clock[:-2])
    whole = (np.rint(pairs) > 0) & (np.abs(pairs - np.rint(pairs)) < 1 - _MOSTLY)
    steps = np.where(whole, 2 * np.rint(pairs), 2 * np.floor(pairs) + 1).astype(int)
    return [own - own[0] for own in np.split(np.r_[0, np.cumsum(steps)], starts)]


def _period_and_phase(parts: list[np.ndarray]) -> tuple[int, int]:
    """The least period at which a view keeps coming round, and its first turn in each part."""
    for period in range(2, _LONGEST_PERIOD + 1):
        span = period * (_LEAST_TURNS - 1) + 1
        windows = [
            sliding_window_view(part, span)[:, ::period] for part in parts if len(part) >= span
        ]
        starts = [np.flatnonzero(own.all(axis=1)) for own in windows]
        if period * sum(map(len, starts)) > _PERIODIC_SHARE * sum(map(len, windows)):
            phases = [own[0] % period for own in starts if len(own)]
            return period, int(np.bincount(phases).argmax())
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
