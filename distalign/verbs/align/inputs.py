"""The datasets to align: arrays, files, or the volunteers of a results store."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import xarray as xr

from distalign.data.samples import check_dataset
from distalign.engine.sources import Place
from distalign.errors import DataError, UsageError
from distalign.store.location import Location
from distalign.store.members import Member, members_of
from distalign.store.ownership import is_zarr
from distalign.store.provenance import kind_of
from distalign.store.reading import loaded
from distalign.store.samples import read_zarr_samples

AlignInput = Place | Sequence[Any] | xr.DataTree | Mapping[str, xr.Dataset]


@dataclass(frozen=True)
class Datasets:
    """Named ways to load each dataset, which can travel to workers."""

    loaders: dict[str, Callable[[], Any]]  # of (sample, ...) arrays, or of volunteers' results
    volunteers: bool
    places: tuple[Location, ...] = ()
    files: dict[str, Path] = field(default_factory=dict)  # of those that may have a geometry


def datasets_of(given: AlignInput) -> Datasets:
    """Tell a cohort's results from a list of datasets."""
    if isinstance(given, xr.DataTree | Mapping):
        return _volunteers(members_of(given))
    listed: list[Any] = [given] if isinstance(given, str | os.PathLike) else list(given)
    items = [Location.of(one) if isinstance(one, str | os.PathLike) else one for one in listed]
    places = tuple(one for one in items if isinstance(one, Location))
    for place in places:
        if not place.exists():
            raise UsageError(f"{place} does not exist")
    if len(items) == len(places) == 1 and places[0].attributes() is not None:
        return _volunteers(members_of(places[0], "results"), places)
    if len(items) < 2:
        raise UsageError("give two or more datasets, or one results store")
    stems = [_stem(one) for one in items]
    repeats = Counter(stem.casefold() for stem in stems)
    loaders: dict[str, Callable[[], Any]] = {
        stem if repeats[stem.casefold()] == 1 else f"{stem}-{number}": partial(_samples, one)
        for number, (stem, one) in enumerate(zip(stems, items, strict=True))
    }
    files = {
        name: one.path
        for name, one in zip(loaders, items, strict=True)
        if isinstance(one, Location) and one.path and one.path.is_file()
    }
    return Datasets(loaders, False, places, files)


def _volunteers(members: Mapping[str, Member], places: tuple[Location, ...] = ()) -> Datasets:
    return Datasets({name: partial(_result, one) for name, one in members.items()}, True, places)


def _result(member: Member) -> xr.Dataset:
    member.check()
    result, *others = member.stacks().values()
    if others:
        raise DataError("it has several stacks, each with volumes of its own")
    if kind_of(result.attrs) != "results":
        raise DataError("it is not a result of stacking")
    return result


def _stem(item: Any) -> str:
    if not isinstance(item, Location):
        return "dataset"
    return PurePosixPath(item.url.removesuffix(".gz")).stem.lstrip("._") or "dataset"


def _samples(item: Any) -> np.ndarray:
    if isinstance(item, Location):
        if is_zarr(item):
            return read_zarr_samples(item)
        if item.path is None:
            raise UsageError(f"{item} is not Zarr, and other files must be on a file system")
        from distalign.formats.tables.samples import read_samples

        return read_samples(item.path)
    if isinstance(dtype := getattr(item, "dtype", None), np.dtype) and hasattr(item, "shape"):
        # A lazy array may not know the length of an axis until it is computed.
        check_dataset([n if isinstance(n, int) else 1 for n in item.shape], dtype)
    return np.asarray(loaded(item) if hasattr(item, "compute") else item)
