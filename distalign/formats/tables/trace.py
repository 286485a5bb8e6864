"""A belt's or navigator's table as a trace: which column is the time, and which the breath."""

from __future__ import annotations

import re
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np

from distalign.data.trace import Trace
from distalign.errors import DataError
from distalign.formats.files import naming, read_sidecar
from distalign.formats.own_exports import is_export
from distalign.formats.tables import sample_times
from distalign.formats.tables.columns import Column, read_columns

SUFFIX = re.compile(r"\.(csv|tsv|txt)(\.gz)?$", re.IGNORECASE)

_BREATH = re.compile(r"rsp|(resp|breath|belt|bellow|nav|atem|atmung|amplitude).*")
_DERIVED = {"rate", "phase", "trigger", "peak", "peaks"}
_LEAST_SAMPLES = 10
_SAME_SPAN = 0.1  # relative: columns of times that agree so far are of one clock
_NAMES_SHOWN = 12


def read_trace(
    path: Path, rate: float | None = None, column: str | None = None
) -> tuple[Trace, str]:
    """The trace, in seconds from its first whole row; and a note on it that names no file or date.

    `rate`, in Hz, serves a file that has no times. `column` is a name, or a number from 1.
    """
    if is_export(path):
        raise DataError(f"{path} was written by distalign, and is not a signal")
    columns = read_columns(path)
    if re.search(r"(physio\.tsv|\.gz)$", path.name.lower()):
        with naming(path):
            sidecar = read_sidecar(path.with_name(f"{SUFFIX.sub('', path.name)}.json"))
            columns, rate = _as_bids(columns, sidecar, rate)
    with naming(path):
        columns = [
            replace(one, values=sample_times.unwrapped(one.values)) if one.clock else one
            for one in columns
        ]
        rising = [one for one in columns if sample_times.rises(one.values)]
        signal = _signal([one for one in columns if not one.clock], rising, column)
        seconds, timed_by = _seconds([one for one in rising if one is not signal], signal, rate)
        kept = np.isfinite(seconds) & np.isfinite(signal.values) & ~_dropouts(signal.values)
        if kept.sum() < _LEAST_SAMPLES or not np.ptp(signal.values[kept]):
            raise DataError(f"column {signal.number} has too few samples, or they never change")
        trace = Trace(seconds[kept] - np.nanmin(seconds), signal.values[kept])
        sample_times.check_timing(trace.seconds)
    note = (
        f"The signal is column {signal.number} of its file, timed by {timed_by}: {kept.sum():,} "
        f"samples in {np.ptp(trace.seconds):.1f} s"
    )
    lost = "" if kept.all() else f"; {(~kept).sum():,} empty or corrupt row(s) are left out"
    return trace.thinned(), f"{note}{lost}."


def _as_bids(
    columns: list[Column], sidecar: dict[str, object], rate: float | None
) -> tuple[list[Column], float | None]:
    """BIDS keeps a recording's header and rate in its sidecar."""
    names, own = sidecar.get("Columns", []), sidecar.get("SamplingFrequency", rate)
    if not isinstance(names, list) or 0 < len(names) < columns[-1].number:
        raise DataError("its sidecar's Columns must list the name of every column")
    if own is not None and not (isinstance(own, Real) and 0 < float(own) < np.inf):
        raise DataError("its sidecar's SamplingFrequency must be a number above 0")
    if names:
        columns = [replace(one, name=str(names[one.number - 1])) for one in columns]
    return columns, None if own is None else float(own)


def _signal(columns: list[Column], rising: list[Column], asked: str | None) -> Column:
    """The column that was asked for, or else the only one that can be the breath."""
    counters = {one.number for one in rising}
    levels = {one.number: len(np.unique(one.values[np.isfinite(one.values)])) for one in columns}
    varying = [one for one in columns if one.number not in counters and levels[one.number] > 1]
    if asked is not None:
        choices = [
            [one for one in columns if asked.strip().casefold() == name(one).casefold()]
            for name in (
                lambda one: one.name,
                lambda one: re.split(r"\s*[\[(]", one.name)[0],
                lambda one: str(one.number),
            )
        ]
    else:
        measured = [one for one in varying if _DERIVED.isdisjoint(one.words)]
        choices = [
            varying,
            [one for one in measured if one.is_named(_BREATH)],
            [one for one in measured if levels[one.number] > 2],  # the others are triggers or flags
        ]
    if found := next((own for own in choices if len(own) == 1), None):
        return found[0]
    if not varying:
        raise DataError("none of its columns of plain numbers goes up and down, as a breath does")
    listed = ", ".join(
        f"{one.number} {one.name[:30]!r}".removesuffix(" ''") for one in varying[:_NAMES_SHOWN]
    )
    fault = "several columns may be the signal" if asked is None else f"no one column is {asked!r}"
    raise DataError(f"{fault}; give --signal-column the name or number of one of these: {listed}")


def _seconds(rising: list[Column], signal: Column, rate: float | None) -> tuple[np.ndarray, str]:
    """Each row's time, NaN where it is corrupt; and where those came from."""
    named = [one for one in rising if one.is_time]
    found = []
    # A date and time in whole seconds may lie beside a finer count of them.
    for column in sorted(named or rising, key=lambda one: one.clock):
        stamps = sample_times.repaired(column.values)
        known = stamps[np.isfinite(stamps)]
        if len(known) < _LEAST_SAMPLES:
            continue
        step = float(np.median(np.diff(known)))
        unit = column.unit_s
        if not unit and (named or step != 1):  # without a name, steps of 1 only count the rows
            unit = sample_times.likely_unit(step, np.ptp(known))
        # A stated rate is surer than a guess at a column that is not even called a time.
        if rate and not (named and unit):
            found.append((stamps / (step * rate), f"column {column.number} at {rate:g} Hz"))
        elif unit:
            in_units = "" if column.clock else f" in units of {unit:g} s"
            found.append((stamps * unit, f"column {column.number}{in_units}"))
    spans = [np.nanmax(seconds) - np.nanmin(seconds) for seconds, _ in found]
    if found and np.allclose(spans, spans[0], rtol=_SAME_SPAN):
        return found[0]
    if rate and not found:
        return np.arange(len(signal.values)) / rate, f"its rate of {rate:g} Hz"
    if rising:
        raise DataError(
            "it is not clear which column holds the time, or in what unit; head one column "
            "`time (s)` or `time (ms)`, or give --signal-rate"
        )
    raise DataError(
        "it has no column of rising times, as plain numbers or clock times; give --signal-rate, in "
        "samples a second, if its rows are evenly spaced and in order"
    )


def _dropouts(values: np.ndarray) -> np.ndarray:
    """Recorders write 0 for a lost sample. It is one where the signal never comes near 0."""
    others = values[np.isfinite(values) & (values != 0)]
    return (values == 0) & (len(others) > 0 and np.abs(others).min() > np.std(others))
