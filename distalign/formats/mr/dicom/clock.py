"""Which of a stack's clocks can be believed, and so each frame's place and time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.formats.mr.dicom.counters import STATED_ORDER, counters_of, order_by_counters
from distalign.formats.mr.dicom.readings import (
    MOSTLY,
    Slices,
    Values,
    across_midnight,
    are_distinct,
    in_same_order,
    is_steady,
    readings_of,
    resolution_s,
    steps_of,
)
from distalign.formats.mr.rhythm import in_rhythm

LONGEST_SCAN_S = 4 * 3600.0
LONGEST_STEP_S = 120.0
LONGEST_HEARTBEAT_MS = 2500.0
CLOCKS_AGREE_S = 0.1
_LEAST_SPREAD = 0.3  # of a volume's time, over which slices that take turns begin


@dataclass(frozen=True)
class Timeline:
    """For each slice, each frame's place on the frame axis and its time, if that is known."""

    places: Values
    seconds: Values | None
    notes: list[str]


def timeline(slices: Slices) -> Timeline:
    """Order by a believable clock if there is one, else by the header's counters."""
    trigger = readings_of(slices, lambda frame: frame.trigger_ms)
    if trigger and is_gated(slices):
        note = "Frames are phases of the heartbeat, ordered by TriggerTime; times are unknown."
        return Timeline(_places(trigger), None, [note])

    stated = {name: values for name, values in counters_of(slices).items() if values}
    counters = {name: values for name, values in stated.items() if are_distinct(values)}
    notes: list[str] = []
    clocks: dict[str, Values] = {}
    coarse: list[Values] = []
    repairs: dict[str, int] = {}
    for name, given in _clocks(slices).items():
        values, repairs[name] = _repaired(given, counters)
        if values is None:
            notes.append(f"{name.capitalize()} breaks the scan's own rhythm, and is not used.")
        elif not are_distinct(values):
            notes.append(f"{name.capitalize()} does not tell the frames apart.")
            if np.concatenate(values).max() <= LONGEST_SCAN_S:
                coarse.append(values)
        elif not _plausible(values, counters):
            notes.append(f"{name.capitalize()} is implausible, perhaps anonymised: it is not used.")
        else:
            clocks[name] = values

    if not clocks:
        name, values = order_by_counters(stated, counters, coarse)
        notes.append(f"Frames are ordered by {name}; their times are unknown.")
        return Timeline(_places(values), None, notes)

    def merit(name: str) -> tuple[bool, bool, int]:
        confirmed = any(in_same_order(clocks[name], values) for values in counters.values())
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


def _repaired(seconds: Values, counters: dict[str, Values]) -> tuple[Values | None, int]:
    """A clock's readings in the scan's rhythm. Counters lead, since some may be wrong."""
    count = max(map(len, seconds))
    full = [n for n, row in enumerate(seconds) if len(row) == count]
    readings = np.array([seconds[n] for n in full])
    for values in (*counters.values(), seconds):
        order = np.argsort([values[n] for n in full], axis=1, kind="stable")
        ordered = np.take_along_axis(readings, order, axis=1)
        if count < 2 or np.mean(np.diff(ordered) > 0) > MOSTLY:
            break
    right, repairs = in_rhythm(ordered, resolution_s(readings))
    if not repairs:
        return seconds, 0
    if right is None or len(full) < len(seconds):
        return None, repairs
    np.put_along_axis(readings, order, right - right.min(), axis=1)
    return list(readings), repairs


def _clocks(slices: Slices) -> dict[str, Values]:
    clocks = {"the acquisition time": readings_of(slices, lambda f: f.acquired_s, across_midnight)}
    if len({frame.series for frames in slices for frame in frames}) == 1:  # it restarts in each
        clocks["the vendor's private timer"] = readings_of(
            slices, lambda f: f.private_s, lambda seconds: seconds - seconds.min()
        )
        trigger = readings_of(slices, lambda f: f.trigger_ms, lambda ms: (ms - ms.min()) / 1000)
        if trigger and _runs_through(trigger):
            clocks["the trigger time"] = trigger
    return {name: values for name, values in clocks.items() if values}


def _runs_through(seconds: Values) -> bool:
    """Whether trigger times are a clock, as GE's are without gating, and never start again."""
    if len(seconds) < 2 or not len(steps := steps_of(seconds)) or not is_steady(steps):
        return False
    spans = np.array(sorted((row.min(), row.max()) for row in seconds))
    in_turn = _LEAST_SPREAD <= np.ptp(spans[:, 0]) / (np.median(steps) + 1e-9) < 1
    one_by_one = (spans[1:, 0] > spans[:-1, 1]).all()
    return bool(1000 * spans.max() > LONGEST_HEARTBEAT_MS and (in_turn or one_by_one))


def is_gated(slices: Slices) -> bool:
    """Whether the frames are phases of one heartbeat."""
    trigger_ms = readings_of(slices, lambda frame: frame.trigger_ms)
    return bool(
        trigger_ms
        and are_distinct(trigger_ms)
        and np.concatenate(trigger_ms).max() < LONGEST_HEARTBEAT_MS
        and all(max(len(frames), 2) <= (frames[0].heart_phases or 0) for frames in slices)
    )


def _per_volume(seconds: Values) -> bool:
    """Whether most of every slice's times are also those of the fullest slice."""
    fullest = max(seconds, key=len)
    return len(seconds) > 1 and all(np.isin(row, fullest).mean() >= 0.5 for row in seconds)


def _plausible(seconds: Values, counters: dict[str, Values]) -> bool:
    if np.concatenate(seconds).max() > LONGEST_SCAN_S:
        return False
    steps = steps_of(seconds)
    if not len(steps):
        return True
    step = np.median(steps)
    if step > LONGEST_STEP_S:
        return False
    if stated := counters.get(STATED_ORDER):
        return in_same_order(seconds, stated)
    # Either the times or the numbers may have been shuffled. A steady pace speaks for the times.
    return (
        is_steady(steps)
        or not counters
        or any(in_same_order(seconds, c) for c in counters.values())
    )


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
                paced = np.rint((row - row.min()) / np.median(steps_of(values))).astype(int)
                if are_distinct([paced]) and paced.max() < len(fullest):
                    place = paced
        places.append(place)
    return places
