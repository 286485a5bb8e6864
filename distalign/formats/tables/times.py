"""The time of each sample of each dataset, from files or arrays, on one clock.

No message names a time, since a date or a time of day may identify a patient.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from distalign.data.time_units import seconds_in_units
from distalign.errors import DataError, UsageError
from distalign.formats.files import naming
from distalign.formats.tables import sample_times
from distalign.formats.tables.columns import Column, read_columns
from distalign.formats.tables.sample_times import HALF_DAY_S
from distalign.formats.tables.samples import read_samples

_DATED = 1900e10, 2200e10  # YYYYMMDDHHMMSS; Unix time is far from it in any unit
_BARE_STEPS = 9e-4, 10  # with no unit, other steps are more likely in days or ms than in seconds
_START, _DURATION = re.compile("start|begin(ning)?|onset"), re.compile("duration|length|dauer")


def times_on_one_clock(given: Sequence[Any], names: Sequence[str]) -> list[np.ndarray]:
    """Each dataset's rising seconds since the first sample of any, from a file or an array."""
    if len(given) != len(names):
        raise UsageError(f"there are times for {len(given)} of {len(names)} datasets; give all")
    found = []
    for one, name in zip(given, names, strict=True):
        try:
            is_file = isinstance(one, str | os.PathLike)
            seconds, of_day = _read(Path(one)) if is_file else _converted(one)
            found.append((_checked(seconds), of_day))
        except DataError as error:
            raise UsageError(f"cannot use the times of {name}: {error}") from error
    # Times of day have no date, and one dataset may start after midnight.
    first = next((seconds[0] for seconds, of_day in found if of_day), 0)
    times = [
        seconds - of_day * HALF_DAY_S * np.rint((seconds[0] - first) / HALF_DAY_S)
        for seconds, of_day in found
    ]
    start = min(seconds[0] for seconds in times)
    return [np.round(seconds - start, 6) for seconds in times]


def _read(path: Path) -> tuple[np.ndarray, bool]:
    """A file's seconds, and whether they are times of day."""
    if path.suffix.lower() == ".npy":
        column = Column(1, "", _vector(read_samples(path)).astype(float), False)
        return _seconds(column, path)
    columns = read_columns(path, of_times=True)
    duration = next((one for one in columns if one.is_named(_DURATION)), None)
    with naming(path):
        column = _time_column(columns)
    seconds, of_day = _seconds(column, path)
    if duration and duration is not column and column.is_named(_START):
        seconds = seconds + duration.values / 2 * (duration.unit_s or column.unit_s or 1)
    return seconds, of_day


def _seconds(column: Column, path: Path) -> tuple[np.ndarray, bool]:
    values = column.values
    if column.clock:
        return sample_times.unwrapped(values), True
    if not column.name and values[:2].tolist() == [0, 0]:  # pandas heads an unnamed column 0
        values = values[1:]
    if column.unit_s in (None, 1) and (clock := _from_dicom_times(values)) is not None:
        return clock, True
    step = np.median(np.diff(_checked(values)))
    if not column.unit_s and not _BARE_STEPS[0] <= step <= _BARE_STEPS[1]:
        raise DataError(
            f"{path} has steps of {step:.4g} and no unit; save it as text, with the heading "
            "`time (s)`, `time (ms)` or `time (days)`"
        )
    return values * (column.unit_s or 1), False


def _time_column(columns: list[Column]) -> Column:
    """The only column that is called a time, or else the only one that does not just count."""
    if len(columns) == columns[-1].number > 2 and len(columns[0].values) == 1:  # MATLAB's row
        return Column(1, "", np.concatenate([one.values for one in columns]), columns[0].clock)
    rising = [one for one in columns if one.clock or sample_times.rises(one.values)]
    named = [one for one in (rising if columns[1:] else columns) if one.is_time]
    uncounted = [one for one in rising if (np.diff(one.values) != 1).any()]
    unnamed = [one for one in columns if not one.name and len(columns) == 1]
    for choice in (named, [] if named else uncounted, unnamed):
        if len(choice) == 1:
            return choice[0]
    raise DataError(
        "it is not clear which column holds the times; keep one, with the middle of each sample, "
        "and head it `time (s)`"
    )


def _from_dicom_times(values: np.ndarray) -> np.ndarray | None:
    """Seconds from DICOM's [YYYYMMDD]HHMMSS.FFFFFF, which leaps by 40 wherever a minute ends."""
    dated = bool(((values > _DATED[0]) & (values < _DATED[1])).all())
    values = values % 1e6 if dated else values
    hours, minutes, seconds = values // 10_000, values // 100 % 100, values % 100
    turns = np.diff(values // 100) != 0
    if not ((values >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60)).all():
        return None
    clock = 3600 * hours + 60 * minutes + seconds
    steps = np.diff(clock) % (2 * HALF_DAY_S)
    # A pause may hide the leap. But seconds that count from 0 are seldom long enough to show hours.
    leaps = turns.any() and not turns.all()
    if dated or (leaps and (hours.any() or np.median(steps[turns]) < 2 * np.median(steps))):
        return sample_times.unwrapped(clock)
    return None


def _converted(given: Any) -> tuple[np.ndarray, bool]:
    """An array's seconds, and whether they are times of day."""
    values = _vector(given)
    if values.dtype.kind in "mM":
        return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s"), False
    if values.dtype.kind in "OU":
        with suppress(TypeError, ValueError):  # as pydicom's times are, they may be numbers in text
            values = values.astype(float)
    if values.dtype.kind in "iuf":
        units = getattr(given, "attrs", {}).get("units")
        unit_s = seconds_in_units(units) if units else None
        clock = None if unit_s else _from_dicom_times(values.astype(float))
        return (values * np.float64(unit_s or 1), False) if clock is None else (clock, True)
    if all(isinstance(one, timedelta) for one in values):
        return np.array([one.total_seconds() for one in values]), False
    if all(isinstance(one, datetime) for one in values):
        aware = (one.replace(tzinfo=one.tzinfo or UTC) for one in values)
        return np.array([one.timestamp() for one in aware]), False
    if all(isinstance(one, time | str) for one in values):
        clock = sample_times.clock_seconds([str(one) for one in values])
        if np.isfinite(clock).all():
            return sample_times.unwrapped(clock), True
    raise DataError("they must be seconds, dates with times, or times of day")


def _vector(given: Any) -> np.ndarray:
    try:
        values = np.squeeze(np.asarray(given))
    except ValueError as error:
        raise DataError("they must be one for each sample") from error
    if values.ndim != 1 or not len(values):
        raise DataError(f"they must be one for each sample, and not of shape {values.shape}")
    return values


def _checked(seconds: np.ndarray) -> np.ndarray:
    if len(seconds) < 2:
        raise DataError("they must be one for each sample")
    if not (known := np.isfinite(seconds)).all():
        raise DataError(f"sample {known.argmin()} has no time; give it one, or remove the sample")
    steps = np.diff(seconds)
    if (steps < 0).any():
        raise DataError(
            f"they go back at sample {(steps < 0).argmax() + 1}; put the samples in order of time"
        )
    if (steps == 0).any():
        raise DataError(
            f"sample {(steps == 0).argmax() + 1} has the time of the one before it; save the "
            "times with more digits"
        )
    return seconds
