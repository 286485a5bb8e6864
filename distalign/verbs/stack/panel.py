"""What the report shows of one stacked subject."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from distalign.manifold.sampling import evenly_spaced
from distalign.reporting.panel import Measure, Panel, Section, each_result, numbers
from distalign.screening.reasons import REPORTED
from distalign.store.reading import loaded
from distalign.verbs.stack.preview import one_breath
from distalign.verbs.stack.settings import StackSettings
from distalign.verbs.stack.view import view_of
from distalign.verbs.subject_result import FIGURES

_MOST_POINTS = 1500
_MOST_SAMPLES = 4000

BREATHING_MEASURES = (
    Measure("error_mm", "estimated error", "mm"),
    Measure("breath_mm", "breath", "mm"),
    Measure("period_s", "period", "s"),
    Measure("right_dome_mm", "right dome", "mm"),
    Measure("left_dome_mm", "left dome", "mm"),
    Measure("signal_correlation", "r with the signal", decimals=2),
    Measure("frames", "frames", decimals=0),
    Measure("frames_left_out", "frames left out", decimals=0),
)


def _section(whole: xr.Dataset) -> Section:
    large = [
        name for name, one in whole.variables.items() if {"row", "down", "along"} & {*one.dims}
    ]
    unused = [*large, *(whole.coords.keys() - {"volume"}), "instance", "confidence", "enhancement"]
    result = loaded(whole.drop_vars(unused, errors="ignore"))
    view = view_of(whole, result)
    valid, state = result["valid"].values, result["state"].values
    moving = np.argwhere(valid & ~result["still"].values[:, None])
    points = tuple(moving[evenly_spaced(len(moving), _MOST_POINTS)].T)
    source = result["source"].values[view["volumes"]]
    picked = np.where(source[..., None] < 0, np.nan, state[np.arange(len(state)), source, :2])
    return {
        "warnings": _warnings(result),
        "view": view,
        "compensated": result.attrs["compensated"],
        "binBy": result.attrs["settings"]["bin_by"] if "bin" in result else None,
        "reference": result.attrs["reference_slice"],
        "frames": int(valid.sum(axis=1).max()),
        "signal": _signal(result),
        "embedding": {
            "state": numbers(state[points][:, :2]),
            "slice": points[0].tolist(),
            "amplitude": numbers(result["amplitude"].values[points], 1),
            "picked": numbers(picked[:, ~result["still"].values]),
        },
        "weight": numbers(result["weight"].values),
        "still": result["still"].values.tolist(),
        "missing": _missing(result, view["volumes"]),
        "leftOut": _left_out(result),
    }


def _warnings(result: xr.Dataset) -> list[str]:
    quality = result.attrs["quality"]
    warnings = [f"Not checked: {check}." for check in quality.get("not_checked", ())]
    if quality.get("motion") not in ("head-foot", None):
        warnings.insert(
            0, "The motion is not from head to foot, so the breath is measured in plane."
        )
    if result.attrs["compensated"]:
        warnings.insert(0, "The stacked pixels are computed, and are not acquired frames.")
    return warnings


def _missing(result: xr.Dataset, pictured: list[int]) -> dict[str, Any]:
    """Each gap's volume and slice, and for every volume the pictured one that is nearest."""
    missing = result["missing"].values
    place = np.argsort(one_breath(result))
    distance = result["missing_mm"].values if "missing_mm" in result else np.nan * missing
    return {
        "numbers": result["volume"].values.tolist(),
        "step": np.abs(place[:, None] - place[pictured]).argmin(axis=1).tolist(),
        "gaps": np.argwhere(missing).tolist(),
        "mm": numbers(distance[missing], 1),
        "blank": bool((result["source"].values < 0).any()),  # as older stores left such slices
    }


def _left_out(result: xr.Dataset) -> dict[str, Any]:
    """For each reason, the slice, first frame and last frame of every run of such frames."""
    reasons = result["left_out"].values if "left_out" in result else np.zeros((0, 0))
    runs = {}
    for why in REPORTED:
        number, edge = np.nonzero(np.diff(reasons == why, prepend=False, append=False))
        runs[why.word] = np.c_[number[::2], edge[::2], edge[1::2] - 1][:_MOST_SAMPLES].tolist()
    return {"frames": result.sizes["frame"], "runs": {k: own for k, own in runs.items() if own}}


def _signal(result: xr.Dataset) -> dict[str, Any]:
    """Amplitude against time where the times hold, else against the frame's place in its slice."""
    used = result.attrs["quality"]["time"]
    known = result["valid"].values & (~result["still"].values[:, None] | (used == "links slices"))
    timed = used != "not used"
    clock = result["time"].values if timed else np.arange(known.size).reshape(known.shape)
    order = np.argsort(clock[known], kind="stable")[:_MOST_SAMPLES]
    return {
        "timed": timed,
        "at": numbers(clock[known][order]),
        "amplitude": numbers(result["amplitude"].values[known][order], 1),
        "direction": result["direction"].values[known][order].tolist(),
    }


PANEL = Panel(
    "results",
    __package__,
    partial(each_result, _section),
    (*BREATHING_MEASURES, Measure("completeness", "states seen", "%")),
    StackSettings,
    tuple(FIGURES),
)
