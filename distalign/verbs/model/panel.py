"""What the report shows of one modelled subject."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from distalign.reporting.page import Panel
from distalign.reporting.sprites import sprite
from distalign.verbs.subject_result import FIGURES

_WHITE_RESIDUAL = 0.3  # the same in every report, so that a better fit looks darker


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
        "residual": sprite(pictures[:, 2], side, (0.0, _WHITE_RESIDUAL)),
        "white": _WHITE_RESIDUAL,
        "breath": sprite(pictures[:, 3:].reshape(-1, side, side), side, span),
        "steps": pictures.shape[1] - 3,
    }


PANEL = Panel("model", _data, __package__, (*FIGURES, "unexplained", "folded"))
