"""The files of an array that we write.

Zarr describes the array, and numcodecs encodes its chunks. Going through Zarr's own arrays would
cost some milliseconds for each, and three more copies of every pixel.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import google_crc32c
import numpy as np
import xarray as xr
import zarr
from numcodecs import Blosc, VLenUTF8
from zarr.abc.buffer import Buffer
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import MemoryStore

from distalign.store.location import METADATA

Metadata = Mapping[str, Any]  # of an array, as in its zarr.json

_SHUFFLES = {"noshuffle": Blosc.NOSHUFFLE, "shuffle": Blosc.SHUFFLE, "bitshuffle": Blosc.BITSHUFFLE}
_CHECKSUM_BYTES = 4


def conspicuous(dtype: np.dtype) -> Any:
    """What other readers see in place of a lost chunk of ours; zeros would pass for air."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).max
    return np.nan if dtype.kind == "f" else None


def chunk_shape(array: Metadata) -> list[int]:
    return list(array["chunk_grid"]["configuration"]["chunk_shape"])


def chunk_keys(array: Metadata) -> Iterator[str]:
    """The name of every chunk's file, within the array's folder."""
    steps = zip(array["shape"], chunk_shape(array), strict=True)
    return map(_key, product(*(range(-(-length // step)) for length, step in steps)))


def metadata_of(variable: xr.Variable, chunks: Sequence[int]) -> Metadata:
    """That of an array for this variable."""
    dtype = "str" if variable.dtype.kind in "UOT" else variable.dtype.name
    grid = {"name": "regular", "configuration": {"chunk_shape": [max(n, 1) for n in chunks]}}
    return _metadata_for(dtype) | {
        "shape": list(variable.shape),
        "chunk_grid": grid,
        "attributes": variable.attrs,
        "dimension_names": list(map(str, variable.dims)),
    }


def encoded(
    array: Metadata, corner: Sequence[int], values: np.ndarray
) -> Iterator[tuple[str, bytes]]:
    """The name and content of each chunk of a region, whose first index is `corner`."""
    shape = chunk_shape(array)
    for start, length, step, end in zip(corner, values.shape, shape, array["shape"], strict=True):
        if start % step or (length % step and start + length != end):
            raise ValueError("a region must be made of whole chunks, or it would blank their rest")
    for offset in product(*map(range, [0] * values.ndim, values.shape, shape)):
        part = values[tuple(slice(a, a + n) for a, n in zip(offset, shape, strict=True))]
        if list(part.shape) != shape:  # at the array's end, a chunk is stored whole too
            part = np.pad(part, [(0, n - own) for n, own in zip(shape, part.shape, strict=True)])
        index = [(a + b) // n for a, b, n in zip(corner, offset, shape, strict=True)]
        yield _key(index), _encoded(array, part)


def has_checksums(array: Metadata) -> bool:
    return bool(array["codecs"][-1]["name"] == "crc32c")


def is_intact(chunk: bytes) -> bool:
    """Whether a chunk of such an array is as it was written."""
    return (
        chunk[-_CHECKSUM_BYTES:] == _checksum(chunk[:-_CHECKSUM_BYTES])
        and len(chunk) > _CHECKSUM_BYTES
    )


def _key(index: Sequence[int]) -> str:
    return "/".join(["c", *map(str, index)])


@cache
def _metadata_for(dtype: str) -> dict[str, Any]:
    """All that does not depend on an array's shape or name."""
    files: dict[str, Buffer] = {}
    zarr.create_array(
        MemoryStore(files),
        shape=(1,),
        dtype=dtype,
        compressors=[BloscCodec(cname="lz4", clevel=5), Crc32cCodec()],
        fill_value=conspicuous(np.dtype(dtype)),
    )
    return dict(json.loads(files[METADATA].to_bytes()))


def _encoded(array: Metadata, chunk: np.ndarray) -> bytes:
    if array["data_type"] == "string":
        plain = np.frombuffer(VLenUTF8().encode(chunk.astype(object).ravel()), np.uint8)
    else:
        plain = np.ascontiguousarray(chunk, np.dtype(array["data_type"]).newbyteorder("<"))
    blosc = array["codecs"][1]["configuration"]
    packed = Blosc(blosc["cname"], blosc["clevel"], _SHUFFLES[blosc["shuffle"]]).encode(plain)
    return bytes(packed) + _checksum(packed)


def _checksum(content: bytes) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(_CHECKSUM_BYTES, "little")
