"""Writing a store so that no reader can take half a subject for a whole one.

A subject's arrays are written first and its group's metadata last. Until then, neither we nor
plain xarray see the subject at all.
"""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import Buffer
from zarr.storage import MemoryStore

from distalign.store.claim import Claim
from distalign.store.layout import FORMAT_VERSION, PICTURE_DIMS, VARIABLES, Variable, dims_of
from distalign.store.location import Location

_CHUNK_BYTES = 16 * 2**20
CHECKPOINT = "checkpoint"  # a folder of an unfinished subject that outlives an interrupted run


@dataclass(frozen=True)
class SubjectWriter:
    """Writes one subject. Tasks share it, and no two of them write to one chunk.

    After a worker is lost any task may run again, so no method undoes what another has written.
    """

    claim: Claim
    name: str
    layout: Mapping[str, Variable] = field(default_factory=lambda: VARIABLES)

    @property
    def group(self) -> Location:
        return self.claim.store / self.name

    def clear(self) -> None:
        """Delete the subject, its mark of completion first, but not its checkpoint."""
        self.claim.check()
        self.group.withdraw_group()
        self.group.remove(keep=CHECKPOINT)

    def begin(self, variables: Mapping[str, np.ndarray]) -> None:
        """Replace a finished subject, if there is one, and write the variables that are small."""
        if self.group.attributes() is not None:
            self.clear()
        self.put(variables)

    def put(self, variables: Mapping[str, np.ndarray]) -> None:
        """Write whole variables, each as one chunk."""
        for name, values in variables.items():
            files: dict[str, Buffer] = {}
            _create(files, name, values.shape, values.dtype, values.shape, self.layout)[...] = (
                values
            )
            self._copy(name, files)

    def reserve(
        self, name: str, shape: tuple[int, ...], dtype: np.dtype, by: str = "slice"
    ) -> None:
        """Create a variable of pixels, to be filled one step of dimension `by` at a time."""
        dims = dims_of(name, len(shape), self.layout)
        picture = [dim in PICTURE_DIMS for dim in dims]
        pictures = max(1, _CHUNK_BYTES // (math.prod(compress(shape, picture)) * dtype.itemsize))
        chunks = tuple(
            length if whole else 1 if dim == by else min(length, pictures)
            for dim, length, whole in zip(dims, shape, picture, strict=True)
        )
        self.reserve_chunks(name, shape, dtype, chunks)

    def reserve_chunks(
        self, name: str, shape: tuple[int, ...], dtype: np.dtype, chunks: tuple[int, ...]
    ) -> None:
        """Create a variable, to be filled in whole chunks."""
        files: dict[str, Buffer] = {}
        _create(files, name, shape, dtype, chunks, self.layout)
        self._copy(name, files)

    def fill(self, name: str, number: int, pixels: np.ndarray, by: str = "slice") -> None:
        """Write step `number` of a reserved variable."""
        axis = dims_of(name, pixels.ndim + 1, self.layout).index(by)
        region = (*[slice(None)] * axis, slice(number, number + 1))
        self.fill_chunks(name, region, np.expand_dims(pixels, axis))

    def fill_chunks(self, name: str, region: tuple[slice, ...], pixels: np.ndarray) -> None:
        """Write a region of a reserved variable that is made of whole chunks."""
        array = zarr.open_array((self.group / name).zarr_store(), mode="r+", zarr_format=3)
        self.claim.check()
        array.with_config({"write_empty_chunks": True})[region] = pixels

    def is_whole(self, variables: Collection[str]) -> bool:
        """Whether every chunk of these variables is there."""
        files = {name.lstrip("/") for name, *_ in self.group.listing()}
        return all(
            f"{name}/zarr.json" in files and files >= _chunk_keys(self.group, name)
            for name in variables
        )

    def finish(self, attributes: Mapping[str, Any], variables: Collection[str]) -> None:
        """Mark the subject complete, once it is seen to hold all of its `variables`."""
        if not self.is_whole(variables):
            raise InterruptedError("part of it went missing while it was being written")
        self.claim.check()
        mark = {"variables": sorted(variables), "format_version": FORMAT_VERSION, "complete": True}
        self.group.write_group({**attributes, **mark})

    def _copy(self, name: str, files: Mapping[str, Buffer]) -> None:
        self.claim.check()
        for key, content in files.items():
            (self.group / name / key).write(content.to_bytes())


def _chunk_keys(group: Location, name: str) -> set[str]:
    metadata = json.loads((group / name / "zarr.json").read())
    chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    counts = [-(-length // step) for length, step in zip(metadata["shape"], chunks, strict=True)]
    return {"/".join([name, "c", *map(str, index)]) for index in np.ndindex(*counts)}


def _create(
    files: dict[str, Buffer],
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    chunks: tuple[int, ...],
    layout: Mapping[str, Variable],
) -> zarr.Array:
    """An array in memory. In place, Zarr would delete its chunks first, and create the group."""
    return zarr.create_array(
        MemoryStore(files),
        shape=shape,
        dtype=str if dtype.kind in "UOT" else dtype.newbyteorder("="),
        chunks=tuple(max(length, 1) for length in chunks),
        compressors=[BloscCodec(cname="lz4", clevel=5), Crc32cCodec()],
        fill_value=_conspicuous(dtype),
        dimension_names=dims_of(name, len(shape), layout),
        attributes={"long_name": layout[name].meaning},
        config={"write_empty_chunks": True},
    )


def _conspicuous(dtype: np.dtype) -> Any:
    """What other readers see in place of a lost chunk; zeros would pass for air."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).max
    return np.nan if dtype.kind == "f" else None
