"""What the report shows of one aligned dataset."""

from __future__ import annotations

from functools import partial

import xarray as xr

from distalign.alignment.inhaling import UNKNOWN
from distalign.manifold.sampling import evenly_spaced
from distalign.reporting.panel import Measure, Panel, Section, each_result, numbers
from distalign.store.reading import loaded
from distalign.verbs.align.settings import AlignSettings

_MOST_POINTS = 3000


def _section(lazy: xr.Dataset) -> Section:
    result = loaded(lazy)
    shown = evenly_spaced(result.sizes["sample"], _MOST_POINTS)
    attributes = result.attrs  # those of an earlier release have no figures and no sign
    return {
        "notes": [*attributes.get("notes", ()), attributes.get("sign", UNKNOWN)],
        "inhaling": attributes.get("rises_on_inhaling", False),
        "seconds": numbers(result["time"].values[shown], 3) if "time" in result else None,
        "gates": _gate_counts(result) if "gate" in result else None,
        "number": shown.tolist(),
        "points": numbers(result["embedding"].values[shown, :2], 3),
        "paired": result["paired"].values[shown].tolist(),
        "others": result.attrs["outline"],
    }


def _gate_counts(result: xr.Dataset) -> list[list[int]]:
    """How many paired and unpaired samples each gate holds."""
    gate, paired = result["gate"].values, result["paired"].values
    return [
        [int(((gate == number) & own).sum()) for own in (paired, ~paired)]
        for number in range(result.attrs["settings"]["bins"])
    ]


PANEL = Panel(
    "aligned",
    __package__,
    partial(each_result, _section),
    (
        Measure("held_out_error", "held-out error; chance is 1", decimals=2),
        Measure("excess_error", "error beyond noise", decimals=2),
        Measure("lag_samples", "lag in samples", decimals=None),
        Measure("lag_s", "lag in time", "s", decimals=None),
    ),
    AlignSettings,
)
