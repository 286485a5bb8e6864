"""A stacked subject in the report's viewer: as it was acquired, and as it is stacked."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from distalign.data.schema import selected_affine
from distalign.exports.content import values_of
from distalign.reporting.layers import anatomy, resized
from distalign.reporting.planes import patient_space
from distalign.verbs.breath_titles import volume_titles
from distalign.verbs.stack.preview import Preview


def view_of(result: xr.Dataset, small: xr.Dataset) -> dict[str, Any]:
    """Plain data for `viewer.js`. `small` has the result's variables other than pixels."""
    whole = _is_whole(result)
    preview, pictures = _stored(result) if whole else _made(result, small)
    played, titles = len(preview.volumes), volume_titles(small)
    computed = result.attrs["compensated"]
    title = "Compensated: the pixels are computed" if computed else "Stacked"
    layers = [anatomy(title, pictures[:played])]
    if preview.frames:
        layers.insert(0, _as_acquired(small, preview, pictures[played:]))
    shape = result["volumes"].shape[1:]
    affine = np.array(result.attrs["affine"]) if whole else selected_affine(result)
    return {
        "space": patient_space(shape, affine, ("slice", "row", "column")),
        "layers": layers,
        "steps": [titles[number] for number in preview.volumes],
        "volumes": preview.volumes,
        "start": _start(result, whole),
    }


def _stored(result: xr.Dataset) -> tuple[Preview, np.ndarray]:
    """The preview, and its (picture, slice, row, col) values."""
    pictures = values_of(result["preview"].variable)
    return Preview(**result.attrs["previewed"]), pictures.swapaxes(0, 1)


def _made(result: xr.Dataset, small: xr.Dataset) -> tuple[Preview, np.ndarray]:
    """The same from the volumes: an earlier release kept none, and a selection has the whole's."""
    volumes = result["volumes"].variable
    preview = replace(Preview.of(small, 0, volumes.shape[2:]), frames=[])
    slices = (volumes[preview.volumes, number] for number in range(volumes.shape[1]))
    return preview, np.stack([resized(values_of(own), preview.size) for own in slices], axis=1)


def _is_whole(result: xr.Dataset) -> bool:
    """Whether it has a preview, and all of its volumes in their order."""
    if "preview" not in result or result.attrs["previewed"]["whole"] != [*result["volumes"].shape]:
        return False
    # Only a result in memory has indexes, and only it can have been put in another order.
    return all(index.is_monotonic_increasing for index in result["volumes"].indexes.values())


def _as_acquired(small: xr.Dataset, preview: Preview, pictures: np.ndarray) -> dict[str, Any]:
    """Beside each volume is the frame at which the reference slice was nearest to its state."""
    reference = small.attrs["reference_slice"]
    source, state = small["source"].values[:, reference], small["state"].values[reference]
    apart = np.linalg.norm(state[source[preview.volumes], None] - state[preview.frames], axis=-1)
    valid = small["valid"].values
    captions = [
        f"As acquired: frame {frame} of every slice"
        + ("" if valid[:, frame].all() else ", or the nearest usable")
        for frame in preview.frames
    ]
    return anatomy("As acquired", pictures, captions=captions, ofStep=apart.argmin(1).tolist())


def _start(result: xr.Dataset, whole: bool) -> list[int]:
    """The voxel on the reference slice and on the cut through most motion."""
    start = [side // 2 for side in result["volumes"].shape[1:]]
    if whole:
        cut = result.attrs["cut"]
        start[0] = result.attrs["reference_slice"]
        start[1 if cut["line"] == "row" else 2] = cut["index"]
    return start
