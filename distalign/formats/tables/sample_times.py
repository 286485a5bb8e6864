"""When each row of a recording was taken, from stamps that may be coarse, corrupt or unitless."""

from __future__ import annotations

import math
import re
from bisect import bisect_right

import numpy as np

from distalign.data.time_units import TIME_UNIT, seconds_in
from distalign.errors import DataError

_HOUR_S = 3600
HALF_DAY_S = 12 * _HOUR_S  # a clock's turn, as AM and PM are not read
CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?")
UNIT = re.compile(rf"[\[(]?({TIME_UNIT})[\])]?", re.IGNORECASE)

# With no stated unit, the first of these is taken in which the step is at least the shortest.
_USUAL_UNITS_S, _SHORTEST_STEP_S = (1e-9, 1e-6, 1e-3, 1.0, 86400.0), 2e-4
_LONGEST_STEP_S = 2.0  # two samples in a breath
_SHORTEST_S, _LONGEST_S = 10, 6 * _HOUR_S  # a few breaths; and half of a 12-hour clock's turn
_LONGEST_WRAPPED_STEP_S = 60  # between the stamps on either side of a clock's turn
_MOST_CORRUPT = 0.1  # of the stamps
_END_ROWS, _STRAY_STEPS = 10, 100  # so few rows at an end, so far from the rest, are corrupt


def clock_seconds(cells: list[str]) -> np.ndarray:
    """Seconds from `10:31:05.2`, `31:05.2` or a date with such a time. The date is not read."""
    return np.fromiter(map(_clock, cells), float, len(cells))


def _clock(cell: str) -> float:
    if not (found := CLOCK.search(cell)):
        return math.nan
    first, second, third, fraction = found.groups()
    seconds = 60 * int(first) + int(second)
    if third or (found.start() and not fraction):  # after a date come hours and minutes
        seconds = 60 * seconds + int(third or 0)
    return seconds + float(f"0.{fraction or 0}")


def unwrapped(clock: np.ndarray) -> np.ndarray:
    """Clock times that go on rising past noon and midnight, or past the hour if none is shown."""
    known, clock = np.isfinite(clock), clock.copy()
    turn = _HOUR_S if clock[known].max() < _HOUR_S else HALF_DAY_S
    steps = np.diff(clock[known])
    turns = np.rint(steps / turn)
    # Only a step that a whole turn all but cancels is one; any other is a gap or a corrupt stamp.
    turns[np.abs(steps - turn * turns) > _LONGEST_WRAPPED_STEP_S] = 0
    clock[known] -= turn * np.r_[0, np.cumsum(turns)]
    return clock


def rises(stamps: np.ndarray) -> bool:
    """Whether a column counts up, as no breath or phase does: from row to row, and overall."""
    stamps = stamps[np.isfinite(stamps)]
    return all(
        (steps < 0).sum() < 2 * _MOST_CORRUPT * (steps > 0).sum()
        for steps in (np.diff(stamps), np.diff(stamps[:: 1 + len(stamps) // 100]))
    )


def repaired(stamps: np.ndarray) -> np.ndarray:
    """Strictly rising stamps, with NaN for corrupt ones. Equal ones share out their step."""
    rows = np.flatnonzero(np.isfinite(stamps))
    if (np.diff(stamps[rows]) < 0).any():
        count, rows = len(rows), rows[_longest_rise(stamps[rows].tolist())]
        if len(rows) < (1 - _MOST_CORRUPT) * count:
            raise DataError("its times go back; save one recording, with its rows in order of time")
    ticks, first, counts = np.unique(stamps[rows], return_index=True, return_counts=True)
    steps = np.diff(ticks)
    usual = np.median(steps) if len(steps) else 0
    shares = np.repeat(np.minimum(np.r_[steps, usual], usual) / counts, counts)
    if np.median(counts) == 1:  # the clock is fine enough, so a repeated stamp is a repeated row
        rows, times = rows[first], ticks
    else:
        times = stamps[rows] + shares * (np.arange(len(rows)) - np.repeat(first, counts))
    breaks = np.flatnonzero(np.diff(times) > _STRAY_STEPS * usual) + 1
    start = breaks[breaks <= _END_ROWS].max(initial=0)
    end = breaks[breaks >= len(rows) - _END_ROWS].min(initial=len(rows))
    result = np.full(len(stamps), np.nan)
    result[rows[start:end]] = times[start:end]
    return result


def _longest_rise(values: list[float]) -> list[int]:
    """The places of a longest subsequence that never falls, by patience sorting."""
    ends: list[float] = []
    lengths = []
    for value in values:
        length = bisect_right(ends, value)
        ends[length : length + 1] = [value]
        lengths.append(length)
    places: list[int] = []
    for place in reversed(range(len(values))):
        if lengths[place] == len(ends) - 1 - len(places):
            places.append(place)
    return places[::-1]


def stated_unit(words: list[str]) -> float | None:
    """The seconds in the unit that one of a heading's words names."""
    return min(filter(None, map(seconds_in, words)), default=None)


def likely_unit(step: float, span: float) -> float | None:
    """The seconds in the unit that makes stamps a plausible recording of breathing, if one does."""
    unit = next((one for one in _USUAL_UNITS_S if step * one >= _SHORTEST_STEP_S), 0)
    return unit if _is_plausible(step * unit, span * unit) else None


def check_timing(seconds: np.ndarray) -> None:
    """Refuse a recording in which breaths could not be seen, as when its unit is wrong."""
    step, span = np.median(np.diff(seconds)), np.ptp(seconds)
    if not _is_plausible(step, span):
        raise DataError(
            f"it has a sample every {step:.3g} s for {span:.3g} s, but a signal needs one every "
            f"{_LONGEST_STEP_S:g} s or less, for {_SHORTEST_S} s to {_LONGEST_S // _HOUR_S} hours; "
            "check the unit of its times, or its rate"
        )


def _is_plausible(step_s: float, span_s: float) -> bool:
    return step_s <= _LONGEST_STEP_S and _SHORTEST_S <= span_s <= _LONGEST_S
