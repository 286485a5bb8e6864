"""Put each slice's frames in order, and decide whether their times can be believed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distalign.errors import DataError
from distalign.formats.mr.dicom.headers import Frame
from distalign.formats.mr.rhythm import in_rhythm

DAY_S = 86_400.0
LONGEST_SCAN_S = 4 * 3600.0
LONGEST_STEP_S = 120.0
LONGEST_HEARTBEAT_MS = 2500.0
CLOCKS_AGREE_S = 0.1
_TICKS_S = (60, 1, 0.1)
_MOSTLY = 0.5
_LEAST_SPREAD = 0.3  # of a volume's time, over which slices that take turns begin
_STATED_ORDER = "TemporalPositionIdentifier"

Slices = list[list[Frame]]
Values = list[np.ndarray]  # for each slice, one number for each of its frames


@dataclass(frozen=True)
class Timeline:
    """For each slice, each frame's place on the frame axis and its time, if that is known."""

    places: Values
    seconds: Values | None
    notes: list[str]


def across_midnight(seconds: np.ndarray) -> np.ndarray:
    """Times of day as seconds from the first, which is the one that follows the longest silence.

    Dates are no help: scanners may keep the starting date, and anonymisers change or blank them.
    """
    ordered = np.sort(seconds)
    start = ordered[np.diff(ordered, prepend=ordered[-1] - DAY_S).argmax()]
    return (seconds - start) % DAY_S


def timeline(slices: Slices) -> Timeline:
    """Order by a believable clock if there is one, else by the header's counters."""
    trigger = _field(slices, lambda frame: frame.trigger_ms)
    if trigger and is_gated(slices):
        note = "Frames are phases of the heartbeat, ordered by TriggerTime; times are unknown."
        return Timeline(_places(trigger), None, [note])

    stated = {name: values for name, values in _counters(slices).items() if values}
    counters = {name: values for name, values in stated.items() if _distinct(values)}
    notes: list[str] = []
    clocks: dict[str, Values] = {}
    coarse: list[Values] = []
    repairs: dict[str, int] = {}
    for name, given in _clocks(slices).items():
        values, repairs[name] = _repaired(given, counters)
        if values is None:
            notes.append(f"{name.capitalize()} breaks the scan's own rhythm, and is not used.")
        elif not _distinct(values):
            notes.append(f"{name.capitalize()} does not tell the frames apart.")
            if np.concatenate(values).max() <= LONGEST_SCAN_S:
                coarse.append(values)
        elif not _plausible(values, counters):
            notes.append(f"{name.capitalize()} is implausible, perhaps anonymised: it is not used.")
        else:
            clocks[name] = values

    if not clocks:
        name, values = _order(stated, counters, coarse)
        notes.append(f"Frames are ordered by {name}; their times are unknown.")
        return Timeline(_places(values), None, notes)

    def merit(name: str) -> tuple[bool, bool, int]:
        confirmed = any(_same_order(clocks[name], values) for values in counters.values())
        return confirmed, not _per_volume(clocks[name]), -repairs[name]

    name = max(clocks, key=merit)
    seconds = clocks.pop(name)
    if _per_volume(seconds):
        notes.append(f"Frames are ordered by {name}. Slices share it, so their times are unknown.")
        return Timeline(_places(seconds), None, notes)
    notes.append(f"Times are from {name}.")
    if repairs[name]:
        notes.append(
            f"Those of {repairs[name]} volume(s) broke the scan's rhythm, and follow it now."
        )
    for other, values in clocks.items():
        if np.abs(np.concatenate(values) - np.concatenate(seconds)).max() > CLOCKS_AGREE_S:
            notes.append(f"{other.capitalize()} disagrees with it, and is not used.")
    return Timeline(_places(seconds, evenly_paced=True), seconds, notes)


def resolution_s(seconds: np.ndarray) -> float:
    """The coarsest usual tick that all of a clock's readings are multiples of."""
    return next(
        (
            tick
            for tick in _TICKS_S
            if np.allclose(seconds / tick, np.rint(seconds / tick), 0, 1e-4)
        ),
        0,
    )


def _repaired(seconds: Values, counters: dict[str, Values]) -> tuple[Values | None, int]:
    """A clock's readings in the scan's rhythm. Counters lead, since some may be wrong."""
    count = max(map(len, seconds))
    full = [n for n, row in enumerate(seconds) if len(row) == count]
    readings = np.array([seconds[n] for n in full])
    for values in (*counters.values(), seconds):
        order = np.argsort([values[n] for n in full], axis=1, kind="stable")
        ordered = np.take_along_axis(readings, order, axis=1)
        if count < 2 or np.mean(np.diff(ordered) > 0) > _MOSTLY:
            break
    right, repairs = in_rhythm(ordered, resolution_s(readings))
    if not repairs:
        return seconds, 0
    if right is None or len(full) < len(seconds):
        return None, repairs
    np.put_along_axis(readings, order, right - right.min(), axis=1)
    return list(readings), repairs


def _order(
    stated: dict[str, Values], counters: dict[str, Values], coarse: list[Values]
) -> tuple[str, Values]:
    """Without a clock: all fields together, each breaking the ties of the more trustworthy."""
    if _STATED_ORDER in counters:
        return _STATED_ORDER, counters[_STATED_ORDER]
    if "TriggerTime" in stated and _is_sawtooth(
        stated["TriggerTime"], counters.get("InstanceNumber")
    ):
        stated = dict(stated)
        stated["TriggerTime"] = stated.pop("TriggerTime")  # last, so that it only breaks ties
    ranks = []
    for columns in zip(*coarse, *stated.values(), strict=True):
        distinct, rank = np.unique(np.transpose(columns), axis=0, return_inverse=True)
        if len(distinct) < len(rank):
            break
        ranks.append(rank.ravel())
    else:
        if ranks:
            alone = (pair for pair in counters.items() if _same_order(pair[1], ranks))
            return next(alone, ("their times and numbers together", ranks))
    raise DataError(
        "frames of one slice have the same time and number, so their order is unknown: "
        "remove repeated images, or export the scan again"
    )


def _is_sawtooth(trigger: Values, numbers: Values | None) -> bool:
    """Whether it rises steadily by the frames' numbers, but starts again at each heartbeat."""
    if numbers is None:
        return False
    steps = np.concatenate(
        [np.diff(own[by.argsort()]) for own, by in zip(trigger, numbers, strict=True)]
    )
    return _steady(steps) and bool((steps < 0).any())


def _field(
    slices: Slices,
    read: Callable[[Frame], float | None],
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Values | None:
    values = np.array([read(frame) for frames in slices for frame in frames], float)
    if np.isnan(values).any():
        return None
    return np.split(convert(values), np.cumsum([len(frames) for frames in slices])[:-1])


def _clocks(slices: Slices) -> dict[str, Values]:
    clocks = {"the acquisition time": _field(slices, lambda f: f.acquired_s, across_midnight)}
    if len({frame.series for frames in slices for frame in frames}) == 1:  # it restarts in each
        clocks["the vendor's private timer"] = _field(
            slices, lambda f: f.private_s, lambda seconds: seconds - seconds.min()
        )
        trigger = _field(slices, lambda f: f.trigger_ms, lambda ms: (ms - ms.min()) / 1000)
        if trigger and _runs_through(trigger):
            clocks["the trigger time"] = trigger
    return {name: values for name, values in clocks.items() if values}


def _runs_through(seconds: Values) -> bool:
    """Whether trigger times are a clock, as GE's are without gating, and never start again."""
    if len(seconds) < 2 or not len(steps := _steps(seconds)) or not _steady(steps):
        return False
    spans = np.array(sorted((row.min(), row.max()) for row in seconds))
    in_turn = _LEAST_SPREAD <= np.ptp(spans[:, 0]) / (np.median(steps) + 1e-9) < 1
    one_by_one = (spans[1:, 0] > spans[:-1, 1]).all()
    return bool(1000 * spans.max() > LONGEST_HEARTBEAT_MS and (in_turn or one_by_one))


def _counters(slices: Slices) -> dict[str, Values | None]:
    """Fields that give an order but no time, the most trustworthy first."""
    return {
        "SeriesNumber": _field(slices, lambda f: f.series_number),
        _STATED_ORDER: _field(slices, lambda f: f.temporal_position),
        "TriggerTime": _field(slices, lambda f: f.trigger_ms),
        "AcquisitionNumber": _field(slices, lambda f: f.acquisition_number),
        "InstanceNumber": _field(slices, lambda f: f.instance_number),
        # The time of reconstruction, which may lag the acquisition by any amount.
        "ContentTime": _field(slices, lambda f: f.created_s, across_midnight),
        "their place in the file": _field(slices, lambda f: f.index),
    }


def is_gated(slices: Slices) -> bool:
    """Whether the frames are phases of one heartbeat."""
    trigger_ms = _field(slices, lambda frame: frame.trigger_ms)
    return bool(
        trigger_ms
        and _distinct(trigger_ms)
        and np.concatenate(trigger_ms).max() < LONGEST_HEARTBEAT_MS
        and all(max(len(frames), 2) <= (frames[0].heart_phases or 0) for frames in slices)
    )


def _distinct(values: Values) -> bool:
    return all(len(np.unique(row)) == len(row) for row in values)


def _same_order(a: Values, b: Values) -> bool:
    return all(np.array_equal(x.argsort(), y.argsort()) for x, y in zip(a, b, strict=True))


def _per_volume(seconds: Values) -> bool:
    """Whether most of every slice's times are also those of the fullest slice."""
    fullest = max(seconds, key=len)
    return len(seconds) > 1 and all(np.isin(row, fullest).mean() >= 0.5 for row in seconds)


def _steps(values: Values) -> np.ndarray:
    return np.concatenate([np.diff(np.sort(row)) for row in values])


def _plausible(seconds: Values, counters: dict[str, Values]) -> bool:
    if np.concatenate(seconds).max() > LONGEST_SCAN_S:
        return False
    steps = _steps(seconds)
    if not len(steps):
        return True
    step = np.median(steps)
    if step > LONGEST_STEP_S:
        return False
    if stated := counters.get(_STATED_ORDER):
        return _same_order(seconds, stated)
    # Either the times or the numbers may have been shuffled. A steady pace speaks for the times.
    return _steady(steps) or not counters or any(_same_order(seconds, c) for c in counters.values())


def _steady(steps: np.ndarray) -> bool:
    step = np.median(steps) if len(steps) else 0
    return not len(steps) or bool(np.mean(np.abs(steps - step) < 0.25 * step) > _MOSTLY)


def _places(values: Values, *, evenly_paced: bool = False) -> Values:
    """Each frame's index. A missing frame leaves a hole where it was, if that can be told."""
    fullest = np.sort(max(values, key=len))
    places = []
    for row in values:
        place = row.argsort().argsort()
        if len(row) < len(fullest):
            if np.isin(row, fullest).all():
                place = np.searchsorted(fullest, row)
            elif evenly_paced:
                paced = np.rint((row - row.min()) / np.median(_steps(values))).astype(int)
                if _distinct([paced]) and paced.max() < len(fullest):
                    place = paced
        places.append(place)
    return places
