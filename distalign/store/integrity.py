"""Noticing that part of a stored subject is gone. Zarr would fill in a lost chunk silently."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store

from distalign.data.schema import FRAME_VARIABLES
from distalign.errors import DataError
from distalign.store.chunks import chunk_keys, chunk_shape, conspicuous, has_checksums, is_intact
from distalign.store.location import METADATA, Group, Location


def check_not_filled_in(pixels: np.ndarray) -> None:
    """Refuse (..., row, col) pixels of ours in which plain xarray has filled in a lost chunk."""
    fill = conspicuous(pixels.dtype)
    corners = pixels[..., 0, 0]
    for picture in pixels[np.isnan(corners) if pixels.dtype.kind == "f" else corners == fill]:
        if np.array_equal(picture, np.broadcast_to(fill, picture.shape), equal_nan=True):
            raise lost(f"a whole picture reads as {fill}, as one in a lost chunk does")


def lost(what: str) -> DataError:
    return DataError(f"its stored data is damaged: {what}; run the command that wrote it again")


def required(group: Group) -> list[str]:
    """The variables that a subject must have. A copy may leave out those that are optional."""
    if not group.attributes.get("complete"):
        return []
    if group.original:
        return written_arrays(group.attributes)
    return [name for name in group.attributes.get("variables", ()) if name not in FRAME_VARIABLES]


def written_arrays(attributes: Mapping[str, Any]) -> list[str]:
    """The variables and coordinates that we wrote in a group."""
    return [*attributes.get("variables", ()), *attributes.get("coordinates", "").split()]


def _fully_written(place: Location, group: Group) -> list[str]:
    """The variables of which every chunk must be there.

    We write every chunk. xarray leaves out those that hold only the fill value, so in its copy
    this is known only of pixels that keep our fill value, which no picture is made of.
    """
    if group.original:
        return required(group)
    return [name for name in required(group) if _has_no_blank_chunk(_metadata(place, name))]


def _has_no_blank_chunk(array: dict[str, Any]) -> bool:
    whole_pictures = chunk_shape(array)[-2:] == array["shape"][-2:]
    return array["dimension_names"][-1] == "col" and whole_pictures and bool(array["fill_value"])


def check_whole(place: Location) -> None:
    """Raise if a variable or a chunk is missing. No chunk is read."""
    if group := place.group():
        check_chunks(place, _fully_written(place, group))
        for name in group.attributes.get("stacks", ()) if group.attributes.get("complete") else ():
            if group.original and (place / name).group() is None:  # a copy may leave it out
                raise lost(f"the stack `{name}` is missing")
            check_whole(place / name)


def check_chunks(place: Location, variables: Collection[str]) -> None:
    """Raise unless every chunk of these variables is there."""
    files = set(place.files()) if variables else set()
    arrays = place.each(partial(_metadata, place), variables)
    for name, array in zip(variables, arrays, strict=True):
        for key in (f"{name}/{key}" for key in chunk_keys(array)):
            if key not in files and not (place / key).exists():  # it may lie behind a link
                raise _lost_chunk(key)


def verify_array(place: Location, name: str) -> None:
    """Raise unless every chunk of a variable can be read as it was written."""
    array = _metadata(place, name)
    if not has_checksums(array):  # in a copy that another program made
        copied = zarr.open_array((place / name).zarr_store(read_only=True), mode="r")
        for index in np.ndindex(*copied.cdata_shape):
            copied.get_block_selection(index)
        return
    for key in chunk_keys(array):
        with suppress(FileNotFoundError):  # `check_whole` knows which chunks a copy may lack
            if not is_intact((place / name / key).read()):
                raise lost(f"a chunk of `{name}` does not match its checksum")


def _metadata(place: Location, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((place / name / METADATA).read()))
    except FileNotFoundError:
        raise lost(f"the variable `{name}` is missing") from None
    except ValueError:
        raise lost(f"the variable `{name}` cannot be read") from None


def _lost_chunk(key: str) -> DataError:
    name, _, index = key.partition("/c")
    return lost(f"chunk ({index.strip('/').replace('/', ', ')}) of `{name}` is missing")


class GuardedStore(Store):
    """A subject's files, read only, among which an absent chunk is an error.

    Zarr's own wrapper hands each new way of reading, such as `get_sync`, straight to the store
    within. Here there is only `get`, so every way of reading passes through it.
    """

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, place: Location, group: Group, pinned: bool) -> None:
        """If `pinned`, it is an error too that the subject has been replaced since."""
        super().__init__(read_only=True)
        self._files = place.zarr_store(read_only=True)
        self._guarded = _fully_written(place, group)
        self._pin = (place / METADATA).read() if pinned else None

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await self._files.get(key, prototype, byte_range)
        name, is_chunk, _ = key.partition("/c/")
        if is_chunk and self._pin:
            now = await self._files.get(METADATA, prototype)
            if now is None or now.to_bytes() != self._pin:
                raise DataError("the subject has been replaced since it was opened; open it again")
        if content is None and is_chunk and name in self._guarded:
            raise _lost_chunk(key)
        return content

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self._files.exists(key)

    def list(self) -> AsyncIterator[str]:
        return self._files.list()

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        return self._files.list_prefix(prefix)

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        return self._files.list_dir(prefix)

    async def set(self, key: str, value: Buffer) -> None:
        raise ValueError("the store is read only")

    async def delete(self, key: str) -> None:
        raise ValueError("the store is read only")

    def __eq__(self, other: object) -> bool:
        return self is other
