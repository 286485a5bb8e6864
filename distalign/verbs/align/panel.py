"""What the report shows of one aligned dataset."""

from __future__ import annotations

from typing import Any

import xarray as xr

from distalign.alignment.inhaling import UNKNOWN
from distalign.manifold.sampling import evenly_spaced
from distalign.reporting.page import Panel
from distalign.reporting.sprites import numbers

_MOST_POINTS = 3000


def _data(result: xr.Dataset) -> dict[str, Any]:
    """Plain data for `panel.js`."""
    shown = evenly_spaced(result.sizes["sample"], _MOST_POINTS)
    attributes = result.attrs  # those of an earlier release have no figures and no sign
    return {
        "notes": [*attributes.get("notes", ()), attributes.get("sign", UNKNOWN)],
        "quality": attributes["quality"],
        "inhaling": attributes.get("rises_on_inhaling", False),
        "seconds": numbers(result["time"].values[shown], 3) if "time" in result else None,
        "gates": _gate_counts(result) if "gate" in result else None,
        "weight": result.attrs["weight"],
        "samples": result.sizes["sample"],
        "unpaired": int((~result["paired"].values).sum()),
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


PANEL = Panel("aligned", _data, __package__)
