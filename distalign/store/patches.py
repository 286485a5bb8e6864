"""A subject in the patches layout."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import xarray as xr

from distalign.data.patches import Batch, Patch, Patches, bounds, check_grid
from distalign.data.schema import PICTURE_DIMS
from distalign.errors import DataError
from distalign.store.reading import InputGroup, loaded

_NAMES = ["patches", "mask"]
_LEAST_VALUES = 2**22  # a read has a fixed cost, so small chunks are read several at a time
_MOST_BYTES = 2**29  # past this, patches that share a chunk are decoded again, not held at once


def read_patches(groups: Mapping[str, InputGroup]) -> Patches:
    """The subject that is this one group. No pixel is read."""
    if len(groups) > 1:
        raise DataError("it has groups of its own, where the variables `patches` and `mask` belong")
    (group,) = groups.values()
    with group.reading():
        subject = group.open()
        count, *shape = _checked_shape(subject)
        affine = _affine(subject, len(shape))
    parts = _parts(subject["patches"], math.prod(shape))
    batches = [Batch(part, partial(_read, group.part(_NAMES, patch=part))) for part in parts]
    return Patches(count, tuple(shape), affine, batches, (), group.fingerprint, group.touched)


def _read(part: InputGroup) -> Iterator[Patch]:
    with part.reading():
        yield from _each(part.open())


def _each(subject: xr.Dataset) -> Iterator[Patch]:
    def values_of(name: str, box: tuple[slice, ...] = ()) -> np.ndarray:
        part = subject[name].variable.isel(dict(zip(dims[1:], box, strict=False)))
        return loaded(part).transpose(*dims).values

    dims = _dims(subject)
    masks = values_of("mask")
    masks = masks if masks.dtype == bool else masks > 0
    # Chunks that no mask reaches are never decoded.
    box = bounds(np.asarray(masks.any(axis=0))) or (slice(0, 1),) * (len(dims) - 1)
    for values, mask in zip(values_of("patches", box), masks, strict=True):
        yield Patch(tuple(side.start for side in box), values, mask[box])


def _dims(subject: xr.Dataset) -> tuple[str, ...]:
    return ("patch", *(PICTURE_DIMS if "depth" in subject["patches"].dims else PICTURE_DIMS[1:]))


def _checked_shape(subject: xr.Dataset) -> list[int]:
    for name in _NAMES:
        if name not in subject:
            held = ", ".join(map(str, subject)) or "none"
            raise DataError(f"it has no variable `{name}`, only {held}")
        if set(subject[name].dims) != set(_dims(subject)):
            raise DataError(
                f"`{name}` has dimensions {subject[name].dims}; `patches` and `mask` must share "
                "one grid, as (patch, row, col) or (patch, depth, row, col)"
            )
        if subject[name].dtype.kind not in "biuf":
            raise DataError(f"`{name}` holds {subject[name].dtype}, not real numbers")
    count, *shape = (subject.sizes[dim] for dim in _dims(subject))
    check_grid(count, shape)
    return [count, *shape]


def _parts(patches: xr.DataArray, pixels: int) -> Iterator[range]:
    """Runs of patches that follow the chunks."""
    count = patches.sizes["patch"]
    chunk = patches.encoding.get("preferred_chunks", {}).get("patch", 1)
    chunk = patches.chunksizes.get("patch", (chunk,))[0]
    chunk *= max(1, _LEAST_VALUES // (chunk * pixels))
    most = max(1, _MOST_BYTES // (pixels * (patches.dtype.itemsize + 1)))
    for first in range(0, count, chunk):
        shared = range(first, min(first + chunk, count))
        step = math.ceil(len(shared) / math.ceil(len(shared) / most))
        yield from (shared[start : start + step] for start in range(0, len(shared), step))


def _affine(subject: xr.Dataset, axes: int) -> np.ndarray:
    given = subject["affine"] if "affine" in subject else subject.attrs.get("affine", np.eye(4))
    with suppress(TypeError, ValueError):
        affine = np.asarray_chkfinite(given, float).reshape(4, 4)
        if np.linalg.matrix_rank(affine[:3, :axes]) == axes:
            return affine
    raise DataError("its `affine` is not a 4 x 4 matrix from [col, row, depth, 1] to LPS mm")
