"""What the report shows of one stacked subject."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from distalign.manifold.sampling import evenly_spaced
from distalign.reporting.page import Panel
from distalign.reporting.sprites import numbers, sprite
from distalign.screening.reasons import REPORTED
from distalign.verbs.stack.cut_view import cut_view
from distalign.verbs.subject_result import FIGURES

_MOST_VOLUMES = 40
_MOST_POINTS = 1500
_MOST_SAMPLES = 4000


def _data(result: xr.Dataset) -> dict[str, Any]:
    """Plain data for `panel.js`."""
    binned = "bin" in result
    order = np.arange(result.sizes["volume"]) if binned else _one_breath(result)
    played = order if binned else order[evenly_spaced(len(order), _MOST_VOLUMES)]
    view = cut_view(result)
    valid, state = result["valid"].values, result["state"].values
    moving = np.argwhere(valid & ~result["still"].values[:, None])
    points = tuple(moving[evenly_spaced(len(moving), _MOST_POINTS)].T)
    source = result["source"].values[played]
    picked = np.where(source[..., None] < 0, np.nan, state[np.arange(len(state)), source, :2])
    return {
        "method": result.attrs["settings"]["method"],
        "quality": result.attrs["quality"],
        "notes": list(result.attrs.get("notes", ())),
        "compensated": result.attrs["compensated"],
        "binned": binned,
        "reference": result.attrs["reference_slice"],
        "frames": int(valid.sum(axis=1).max()),
        "cut": {
            "sprite": sprite(np.concatenate([view.before[played], view.after[played]]), 200),
            "mm": view.size_mm,
            "sides": view.sides,
        },
        "volumes": {
            "number": played.tolist(),
            "depth": numbers(result["volume_amplitude"].values[played], 1),
            "direction": result["volume_direction"].values[played].tolist(),
            "picked": numbers(picked[:, ~result["still"].values]),
        },
        "signal": _signal(result),
        "embedding": {
            "state": numbers(state[points][:, :2]),
            "slice": points[0].tolist(),
            "depth": numbers(result["amplitude"].values[points], 1),
        },
        "weight": numbers(result["weight"].values),
        "still": result["still"].values.tolist(),
        "missing": [np.flatnonzero(row).tolist() for row in result["missing"].values[order]],
        "blank": bool((result["source"].values < 0).any()),  # as older stores left such slices
        "farthest": _farthest_mm(result),
        "left_out": _left_out(result),
    }


def _left_out(result: xr.Dataset) -> dict[str, Any]:
    """For each reason, the slice, first frame and last frame of every run of such frames."""
    reasons = result["left_out"].values if "left_out" in result else np.zeros((0, 0))
    runs = {}
    for why in REPORTED:
        number, edge = np.nonzero(np.diff(reasons == why, prepend=False, append=False))
        runs[why.word] = np.c_[number[::2], edge[::2], edge[1::2] - 1][:_MOST_SAMPLES].tolist()
    return {"frames": result.sizes["frame"], "runs": {k: own for k, own in runs.items() if own}}


def _farthest_mm(result: xr.Dataset) -> float | None:
    """How far the frames given for missing states are from them at most, if the store says."""
    if "missing_mm" not in result:
        return None
    return round(float(result["missing_mm"].values[result["missing"].values].max(initial=0)), 1)


def _one_breath(result: xr.Dataset) -> np.ndarray:
    """The volumes in the order of one breath, out and in again, so that they play smoothly."""
    deepest_first = np.argsort(-result["volume_amplitude"].values, kind="stable")
    direction = result["volume_direction"].values[deepest_first]
    inhaling = np.where(direction == 0, np.arange(len(direction)) % 2, direction > 0).astype(bool)
    return np.r_[deepest_first[~inhaling], deepest_first[inhaling][::-1]]


def _signal(result: xr.Dataset) -> dict[str, Any]:
    """Depth against time where the times hold, else against the frame's place in its slice."""
    used = result.attrs["quality"]["time"]
    known = result["valid"].values & (~result["still"].values[:, None] | (used == "links slices"))
    timed = used != "not used"
    clock = result["time"].values if timed else np.arange(known.size).reshape(known.shape)
    order = np.argsort(clock[known], kind="stable")[:_MOST_SAMPLES]
    return {
        "timed": timed,
        "at": numbers(clock[known][order]),
        "depth": numbers(result["amplitude"].values[known][order], 1),
        "direction": result["direction"].values[known][order].tolist(),
    }


PANEL = Panel("results", _data, __package__, tuple(FIGURES))
