"""What the report shows of one subject's tracks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from distalign.modelling.grid import Grid
from distalign.reporting.layers import anatomy, scaled_map
from distalign.reporting.panel import Measure, Panel, Section, each_result, numbers
from distalign.reporting.planes import patient_space
from distalign.verbs.model.panel import COMPUTED
from distalign.verbs.model.stored import StoredModel
from distalign.verbs.track.result import Masks

_MOST_SIDE, _LEAST_MM = 120, 140  # of the cube around a structure
_MARGIN = 1.2
_MOST_SHOWN, _MOST_INSTANTS = 8, 2400


def section_of(result: xr.Dataset, masks: Mapping[str, Masks], model: StoredModel) -> Section:
    """Plain data for `panel.js`."""
    count = result.sizes["structure"]
    some = result.isel(instant=slice(None, None, 1 + result.sizes["instant"] // _MOST_INSTANTS))
    shown = [some.isel(structure=k) for k in range(min(count, _MOST_SHOWN))]
    timed = bool(np.isfinite(some["time_s"]).all())
    not_all = f"Only the first {_MOST_SHOWN} are shown; motion.csv has all."
    return {
        "warnings": [COMPUTED, *[not_all] * (count > len(shown))],
        "drawnOn": result.attrs["drawn_on"],
        "timed": timed,
        "instants": numbers(some["time_s"].values if timed else np.arange(some.sizes["instant"])),
        "structures": [_shown(own, masks.get(own["structure"].item()), model) for own in shown],
    }


def _shown(track: xr.Dataset, masks: Masks | None, model: StoredModel) -> dict[str, Any]:
    """A cube around its centre, with the image and with each mask."""
    grid, centre = model.grid, track["midposition"].values
    side = max(_LEAST_MM, _MARGIN * grid.spacing * max(masks.itv.shape) if masks else 0)
    spacing = max(grid.spacing, side / _MOST_SIDE)
    half = round(side / spacing / 2)
    # On the model's own voxels, so that the masks are those that were written.
    middle = grid.origin + grid.spacing * np.rint((centre[::-1] - grid.origin) / grid.spacing)
    cube = Grid((2 * half + 1,) * 3, spacing, middle - half * spacing)
    points = cube.points()

    def cut(volume: np.ndarray) -> np.ndarray:
        return (grid.sampled(volume, points) * grid.holds(points))[None]

    outlined = {"mask": masks.midposition, "ITV": masks.itv} if masks else {}
    return {
        "name": track["structure"].item(),
        "view": {
            "space": patient_space(cube.shape, cube.affine, "zyx"),
            "layers": [anatomy("Mid-position", cut(model.midposition))],
            "outlines": [
                scaled_map(name, cut(masks.whole(part)) >= 0.5, 1)
                for name, part in outlined.items()
                if masks
            ],
            "start": [half] * 3,
        },
        "voxels": numbers((track["path"].values[:, ::-1] - cube.origin) / spacing),
        "moved": numbers((track["path"].values - centre).T),
        **{
            name: numbers(track[name].values, 3)
            for name in ("peak_to_peak", "breath", "volume", "itv", "itv_of_bins")
        },
    }


PANEL = Panel(
    "track",
    __package__,
    # A section is drawn up while the masks are at hand, and travels with the result.
    partial(each_result, lambda result: result.encoding["section"]),
    (
        Measure("structures", "structures", decimals=0),
        Measure("largest_range_mm", "largest range along an axis", "mm"),
        Measure("largest_itv_ml", "largest ITV", "ml"),
    ),
)
