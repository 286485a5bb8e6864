"""What the report shows of one fused subject."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from distalign.data.geometry import spacing
from distalign.reporting.page import Panel
from distalign.reporting.sprites import numbers, sprite

_LONGEST = 256
_NOISES, _AVERAGES = 4, 2  # white is so many times the noise, or the plain average's error


def _data(result: xr.Dataset) -> dict[str, Any]:
    """Plain data for `panel.js`."""
    about, preview = result.attrs["previews"], result["preview"].values
    grid, pose_of = about["grid"], result["pose_of"].values
    mm = (spacing(np.array(result.attrs["affine"], float))[-len(grid) :] * grid).tolist()
    quality = result.attrs["quality"]
    spans = [
        (0.0 if k else float(np.quantile(one, 0.002)), float(np.quantile(one, 0.998)))
        for k, one in enumerate(preview)
    ]
    # On its own scale, a map of nothing but noise would look the worst of all.
    if quality.get("average_error"):
        spans[2] = 0.0, max(_NOISES * quality["noise"], _AVERAGES * quality["average_error"])
    planes = [
        {
            "mm": mm if len(grid) == 2 else mm[:k] + mm[k + 1 :],
            "maps": [
                sprite(one[:, k, :down, :across], _LONGEST, span)
                for one, span in zip(preview, spans, strict=True)
            ],
        }
        for k, (down, across) in enumerate(about["sizes"])
    ]
    return {
        "notes": list(result.attrs["notes"]),
        "method": result.attrs["settings"]["method"],
        "grid": grid,
        "pictures": result.sizes["pose"],
        "shown": about["shown"],
        "planes": planes,
        "white": [high for _, high in spans],
        "errors": [quality.get(name) for name in ("held_out_error", "noise", "average_error")],
        "poseOf": pose_of.tolist(),
        "points": numbers(result["embedding"].values[:, :2], 5),
    }


PANEL = Panel("fused", _data, __package__)
