"""What the report shows of one modelled subject."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from distalign.reporting.page import Panel
from distalign.reporting.sprites import sprite
from distalign.verbs.subject_result import FIGURES


def _data(result: xr.Dataset) -> dict[str, Any]:
    """Plain data for `panel.js`."""
    pictures = result["preview"].values
    side, travel = pictures.shape[-1], pictures[:, 1]
    span = (0.0, float(np.quantile(pictures[:, 0], 0.997)))
    farthest = float(np.ceil(np.quantile(travel, 0.997)))
    return {
        "notes": list(result.attrs["notes"]),
        "quality": result.attrs["quality"],
        "mm": [result.attrs["preview_mm"]] * 2,
        "midposition": sprite(pictures[:, 0], side, span),
        "travel": sprite(travel, side, (0.0, farthest)),
        "farthest": farthest,
        "breath": sprite(pictures[:, 2:].reshape(-1, side, side), side, span),
        "steps": pictures.shape[1] - 2,
    }


PANEL = Panel("model", _data, __package__, (*FIGURES, "unexplained", "folded"))
