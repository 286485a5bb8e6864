"""A result's cut across slices, turned the way that radiologists look at it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from distalign.reporting.planes import patient_space


@dataclass(frozen=True)
class CutView:
    """The cut through the frames as they were acquired, and through the stacked volumes."""

    before: np.ndarray  # (volume, down, across)
    after: np.ndarray
    size_mm: tuple[float, float]  # height, width
    sides: tuple[str, ...]  # top, bottom, left, right


def cut_view(result: xr.Dataset) -> CutView:
    """Head at the top, and the patient's right (or front) on the left."""
    profile, source = result["profile"].values, result["source"].values
    valid = result["valid"].values
    numbers = np.arange(len(profile))
    # Unsorted, a volume is every slice's frame of one number: that of the reference slice's.
    same = np.clip(source[:, result.attrs["reference_slice"]], 0, None)
    unsorted = np.where(valid[:, same].T, same[:, None], valid.argmax(axis=1))
    pair = np.stack([profile[numbers, unsorted], result["volume_profile"].values.swapaxes(0, 1)])

    along = 1 if result.attrs["cut"]["line"] == "col" else 2
    space = patient_space(result["volumes"].shape[1:], np.array(result.attrs["affine"]), "src")
    plane = next(one for one in space["planes"] if one["normal"] not in (0, along))
    down, across = plane["down"], plane["across"]
    if across == 0:
        pair = pair.swapaxes(2, 3)
    pair = np.flip(pair, tuple(2 + np.flatnonzero(np.take(space["reversed"], [down, across]))))
    height, width = (space["shape"][axis] * space["spacing"][axis] for axis in (down, across))
    return CutView(
        pair[0], pair[1], (height, width), (*space["ends"][down], *space["ends"][across])
    )
