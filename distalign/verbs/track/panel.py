"""What the report shows of one subject's tracks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from distalign.exports.rtstruct import outlines
from distalign.reporting.page import Panel
from distalign.reporting.sprites import numbers, sprite
from distalign.verbs.model.preview import PLANES
from distalign.verbs.model.stored import StoredModel
from distalign.verbs.track.result import Masks

_SIDE, _LEAST_MM = 192, 140  # pixels; the width of a picture
_MOST_SHOWN, _MOST_INSTANTS = 8, 2400


def panel_data(
    result: xr.Dataset, masks: Mapping[str, Masks], model: StoredModel
) -> dict[str, Any]:
    """Plain data for `panel.js`."""
    count = result.sizes["structure"]
    some = result.isel(instant=slice(None, None, 1 + result.sizes["instant"] // _MOST_INSTANTS))
    shown = [some.isel(structure=k) for k in range(min(count, _MOST_SHOWN))]
    timed = bool(np.isfinite(some["time_s"]).all())
    return {
        "notes": [f"Only the first {_MOST_SHOWN} are shown; motion.csv has all."]
        * (count > len(shown)),
        "timed": timed,
        "instants": numbers(some["time_s"].values if timed else np.arange(some.sizes["instant"])),
        "structures": [_shown(own, masks.get(own["structure"].item()), model) for own in shown],
    }


def _shown(track: xr.Dataset, masks: Masks | None, model: StoredModel) -> dict[str, Any]:
    """Three planes through its centre. Outlines and the path are in shares of a picture's side."""
    grid, centre = model.grid, track["midposition"].values[::-1]
    side = max(_LEAST_MM, 1.2 * grid.spacing * max(masks.itv.shape) if masks else 0)
    steps = side * ((np.arange(_SIDE) + 0.5) / _SIDE - 0.5)
    planes = [
        centre + steps[:, None, None] * down + steps[:, None] * across for down, across in PLANES
    ]
    moved = track["path"].values - centre[::-1]

    def around(part: np.ndarray) -> list[Any]:
        assert masks
        cuts = grid.sampled(masks.whole(part), np.array(planes)) >= 0.5
        return [[numbers((one + 0.5) / _SIDE, 3) for one in outlines(cut)] for cut in cuts]

    return {
        "name": track["structure"].item(),
        "mm": [side, side],
        "pictures": sprite(
            grid.sampled(model.midposition, np.array(planes)) * grid.holds(np.array(planes)), _SIDE
        ),
        "outlines": {"mask": around(masks.midposition), "itv": around(masks.itv)} if masks else {},
        "moved": numbers(moved.T),
        **{
            name: numbers(track[name].values, 3)
            for name in ("peak_to_peak", "breath", "volume", "itv", "itv_of_bins")
        },
    }


# Its data are drawn up while the masks are at hand, and travel with the result.
PANEL = Panel("track", lambda result: result.encoding["panel"], __package__)
