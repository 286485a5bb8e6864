"""A subject in the cohort layout, from a store or from xarray, as its stacks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from distalign.data.digests import concealed_uids
from distalign.data.navigator import Navigator
from distalign.data.schema import COHORT, check_name
from distalign.data.stack import Block, Stack, check_size
from distalign.data.subject import LONE_STACK, Subject, in_stack
from distalign.data.time_units import seconds_in_units
from distalign.errors import DataError
from distalign.store.integrity import check_not_filled_in
from distalign.store.reading import InputGroup, loaded, reading

_BLOCK_BYTES = 2**29  # past this, slices that share a chunk are decoded again, not held at once


def read_subject(groups: Mapping[str, InputGroup]) -> Subject:
    """The subject whose stacks are these groups. No pixel is read."""
    stacks = {}
    for name, group in groups.items():
        with in_stack(name):
            stacks[name and check_name(name)] = _stack(group)
    with reading():
        times = _seconds({name: group.open() for name, group in groups.items()})
        stacks = {name: replace(one, time=times.get(name)) for name, one in stacks.items()}
    return Subject.of(stacks)


def stack_of(dataset: xr.Dataset) -> Stack:
    """The same for one stack that the caller holds."""
    return read_subject({LONE_STACK: InputGroup(dataset)}).stacks[LONE_STACK]


def _stack(group: InputGroup) -> Stack:
    with group.reading():
        dataset = group.open()
        if "image" not in dataset:
            held = ", ".join(map(str, dataset)) or "none"
            raise DataError(f"it has no variable `image`, only {held}")
        image = _variable(dataset, "image")
        check_size(image.shape)
        if image.dtype.kind not in "iuf":
            raise DataError(f"`image` holds {image.dtype}, not real numbers; take its magnitude")
        slices, frames, rows, cols = image.shape
        valid, instance = np.ones((slices, frames), bool), None
        if "valid" in dataset:
            valid = _variable(dataset, "valid").values == 1
        if "instance" in dataset:
            instance = concealed_uids(_variable(dataset, "instance").values)
        navigator = _navigator(group, dataset) if "navigator" in dataset else None
    together = dataset["image"].encoding.get("preferred_chunks", {}).get("slice", 1)
    together = min(together, max(1, _BLOCK_BYTES * slices // image.nbytes))
    parts = [range(a, min(a + together, slices)) for a in range(0, slices, together)]
    notes = list(dataset.attrs.get("notes", ())) if dataset.attrs.get("complete") else []
    thickness = dataset.attrs.get("thickness_mm")
    is_length = isinstance(thickness, Real) and 0 < float(thickness) < np.inf
    if thickness is not None and not is_length:
        notes.append("`thickness_mm` is not a number above 0, and is left out.")
    if others := len(dataset.data_vars.keys() - COHORT.variables.keys()):
        notes.append(f"{others} further variable(s) of the input are not read.")
    return Stack(
        shape=(slices, frames, rows, cols),
        dtype=image.dtype,
        affine=_affine(dataset.attrs.get("affine")),
        blocks=[Block(part, partial(_pixels, group.part(["image"], slice=part))) for part in parts],
        navigator=navigator,
        valid=valid,
        instance=instance,
        thickness_mm=thickness if is_length else None,
        notes=tuple(dict.fromkeys(notes)),
        fingerprint=group.fingerprint,
        touched=group.touched,
    )


def _navigator(group: InputGroup, dataset: xr.Dataset) -> Navigator:
    pictures = _variable(dataset, "navigator")
    check_size((1, *pictures.shape))
    if "navigator_place" not in dataset or pictures.dtype.kind not in "iuf":
        raise DataError("`navigator` needs real numbers, and the variable `navigator_place`")
    place = _variable(dataset, "navigator_place").values.astype(float)
    if (place < 0).any() or (place > len(pictures) - 1).any():
        raise DataError(f"`navigator_place` must be NaN, or from 0 to {len(pictures) - 1}")
    frames, rows, cols = pictures.shape
    affine = _affine(dataset.attrs.get("navigator_affine", dataset.attrs.get("affine")))
    load = partial(_navigator_pixels, group.part(["navigator"]))
    return Navigator((frames, rows, cols), pictures.dtype, affine, place, load)


def _navigator_pixels(part: InputGroup) -> np.ndarray:
    return _pixels(part, "navigator")[None]


def _pixels(part: InputGroup, name: str = "image") -> np.ndarray:
    with part.reading():
        dataset = part.open()
        pixels = loaded(dataset[name].variable).transpose(*COHORT.variables[name].dims).values
    if dataset.attrs.get("complete") and "chunks" in dataset[name].encoding:
        check_not_filled_in(pixels)  # plain xarray may have opened it
    return pixels


def _variable(dataset: xr.Dataset, name: str) -> xr.Variable:
    dims, found = COHORT.variables[name].dims, dataset[name].variable
    if set(found.dims) != set(dims):
        raise DataError(f"`{name}` has dimensions {found.dims}, not {dims}")
    return found.transpose(*dims)


def _affine(stored: Any) -> np.ndarray:
    try:
        return np.array(stored, float).reshape(4, 4)
    except (TypeError, ValueError):
        raise DataError(
            "it needs an attribute `affine`: a 4 x 4 matrix from [col, row, slice, 1] to LPS mm"
        ) from None


def _seconds(stacks: Mapping[str, xr.Dataset]) -> dict[str, np.ndarray]:
    """Each timed stack's seconds from one zero, given as numbers, durations or dates."""
    times = {name: _variable(one, "time") for name, one in stacks.items() if "time" in one}
    kinds = {time.dtype.kind if time.dtype.kind in "Mm" else "f" for time in times.values()}
    if len(kinds) > 1:
        raise DataError(
            "its stacks' `time`s mix dates, durations or numbers; put them on one clock"
        )
    if kinds & {"M", "m"}:
        zero = min(np.nanmin(time.values) for time in times.values())
        return {name: (time.values - zero) / np.timedelta64(1, "s") for name, time in times.items()}
    return {name: _numbers_as_seconds(time) for name, time in times.items()}


def _numbers_as_seconds(time: xr.Variable) -> np.ndarray:
    if time.dtype.kind not in "iuf":
        raise DataError(f"`time` holds {time.dtype}, not seconds")
    return time.values.astype(float) * seconds_in_units(time.attrs.get("units") or "s")
