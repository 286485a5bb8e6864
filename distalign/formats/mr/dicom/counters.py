"""The order of each slice's frames, from fields that give no time."""

from __future__ import annotations

import numpy as np

from distalign.errors import DataError
from distalign.formats.mr.dicom.readings import (
    Slices,
    Values,
    across_midnight,
    in_same_order,
    is_steady,
    readings_of,
)

STATED_ORDER = "TemporalPositionIdentifier"


def counters_of(slices: Slices) -> dict[str, Values | None]:
    """Fields that give an order but no time, the most trustworthy first."""
    return {
        "SeriesNumber": readings_of(slices, lambda f: f.series_number),
        STATED_ORDER: readings_of(slices, lambda f: f.temporal_position),
        "TriggerTime": readings_of(slices, lambda f: f.trigger_ms),
        "AcquisitionNumber": readings_of(slices, lambda f: f.acquisition_number),
        "InstanceNumber": readings_of(slices, lambda f: f.instance_number),
        # The time of reconstruction, which may lag the acquisition by any amount.
        "ContentTime": readings_of(slices, lambda f: f.created_s, across_midnight),
        "their place in the file": readings_of(slices, lambda f: f.index),
    }


def order_by_counters(
    stated: dict[str, Values], counters: dict[str, Values], coarse: list[Values]
) -> tuple[str, Values]:
    """Without a clock: all fields together, each breaking the ties of the more trustworthy."""
    if STATED_ORDER in counters:
        return STATED_ORDER, counters[STATED_ORDER]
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
            alone = (pair for pair in counters.items() if in_same_order(pair[1], ranks))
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
    return is_steady(steps) and bool((steps < 0).any())
