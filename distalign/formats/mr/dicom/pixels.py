"""Read the pixels of slices. This is the part that runs on workers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pydicom
from pydicom.pixels import iter_pixels
from pydicom.pixels.utils import get_expected_length

from distalign.data.stack import Block
from distalign.errors import DataError
from distalign.formats.dicom_file import is_seekable, read_dicom
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.groups import grouped
from distalign.formats.mr.dicom.frame import Frame

UNSCALED = (1.0, 0.0)
BLOCK_BYTES = 2**28


class Source(NamedTuple):
    """Where one frame's pixels are, and their place on the frame axis."""

    path: str
    number: int | None  # in a multi-frame file, from 0
    tile: tuple[int, int] | None
    rescale: tuple[float, float]
    place: int


def blocks_of(slices: list[list[Source]], shape: tuple[int, ...], dtype: np.dtype) -> list[Block]:
    """Neighbouring slices that share files are read together, as far as memory allows."""
    most = max(1, BLOCK_BYTES // (math.prod(shape) * dtype.itemsize))
    paths = [{source.path for source in sources} for sources in slices]
    edges = [0]
    for index in range(1, len(slices)):
        if index - edges[-1] == most or paths[index].isdisjoint(paths[index - 1]):
            edges.append(index)
    return [
        Block(range(start, stop), _Loader(shape, dtype, slices[start:stop]))
        for start, stop in zip(edges, [*edges[1:], len(slices)], strict=True)
    ]


@dataclass(frozen=True)
class _Loader:
    """Returns (slice, frame, row, col) pixels, zero where a slice lacks a frame."""

    shape: tuple[int, ...]
    dtype: np.dtype
    slices: list[list[Source]]

    def __call__(self) -> np.ndarray:
        block = np.zeros((len(self.slices), *self.shape), self.dtype)
        wanted = [(n, source) for n, sources in enumerate(self.slices) for source in sources]
        for file in grouped(wanted, lambda pair: pair[1].path):
            try:
                images = _images([source for _, source in file])
                for (n, source), stored in zip(file, images, strict=True):
                    block[n, source.place] = self._values(source, stored)
            except Exception as error:  # each decoder has errors of its own
                raise_if_out_of_memory(error)
                raise DataError(f"cannot read the pixels of {file[0][1].path}: {error}") from error
        return block

    def _values(self, source: Source, stored: np.ndarray) -> np.ndarray:
        if source.tile:
            stored = stored[source.tile[0] :, source.tile[1] :][: self.shape[1], : self.shape[2]]
        if stored.shape != self.shape[1:]:
            raise ValueError("it has changed since its header was read; import it again")
        slope, intercept = source.rescale
        return stored if source.rescale == UNSCALED else stored * slope + intercept


def stored_pixels(frame: Frame) -> np.ndarray:
    """One frame's, before any rescaling."""
    source = Source(str(frame.path), frame.index, frame.tile, UNSCALED, 0)
    return _Loader((1, *frame.shape), np.dtype(frame.dtype), [[source]])()[0, 0]


def _images(sources: list[Source]) -> Iterable[np.ndarray]:
    """The stored image of each source, from one pass over the file that they share."""
    path = sources[0].path
    if sources[0].number is None:
        return [_without_padding(read_dicom(path)).pixel_array] * len(sources)
    seekable = is_seekable(path)
    numbers = [source.number or 0 for source in sources]
    return iter_pixels(path if seekable else _without_padding(read_dicom(path)), indices=numbers)


def _without_padding(dataset: pydicom.Dataset) -> pydicom.Dataset:
    """pydicom would warn of it, once for every file."""
    if not dataset.file_meta.TransferSyntaxUID.is_compressed:
        length = get_expected_length(dataset)
        if len(dataset.PixelData) > length + 1:
            dataset.PixelData = dataset.PixelData[:length]
    return dataset
