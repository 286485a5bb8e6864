"""What all the tasks of one subject know, and how they hand in their parts of its pictures."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from distalign.engine.recording import Record
from distalign.errors import DataError
from distalign.store.scratch import Scratch, scratch
from distalign.store.writing import SubjectWriter
from distalign.verbs.fuse.schema import MAPS
from distalign.verbs.fuse.settings import FuseSettings
from distalign.verbs.fuse.slabs import Box, Slabs

_CHUNK_VALUES = 2**20
_MOST_HELD_BYTES = 2**31
_MOST_STORED_BYTES = 2**38


class Rendered(NamedTuple):
    """One slab of every picture."""

    region: Box
    maps: np.ndarray | None  # (map, picture, *region), unless they were stored


@dataclass(frozen=True)
class Work:
    """What all of a subject's tasks know."""

    count: int
    layers: int  # patches or pictures, whichever a slab holds more of
    settings: FuseSettings
    record: Record
    notes: tuple[str, ...]
    cine: bool
    interpolated: bool
    transforms: np.ndarray | None  # that the reader applies
    writer: SubjectWriter | None  # None if the pictures are handed back instead
    spilled: bool  # whether pieces go through scratch files

    def file(self, name: str) -> Scratch | None:
        return scratch(self.writer, name) if self.writer and self.spilled else None

    def check_output(self, pictures: int, shape: tuple[int, ...]) -> None:
        most = _MOST_STORED_BYTES if self.writer else _MOST_HELD_BYTES
        if (size := 4 * len(MAPS) * pictures * math.prod(shape)) > most:
            remedy = "use a coarser grid" if self.writer else "give an output store"
            raise DataError(
                f"{pictures} picture(s) on a grid of {shape} take {format_bytes(size)}, "
                f"past the limit of {format_bytes(most)}; ask for fewer pictures, or {remedy}"
            )

    def reserve(self, pictures: int, slabs: Slabs) -> None:
        """Make room for the maps, with one writer for each chunk."""
        self.check_output(pictures, slabs.shape)
        if self.writer:
            together = min(pictures, max(1, _CHUNK_VALUES // math.prod(slabs.size)))
            for name in MAPS:
                shape, chunks = (pictures, *slabs.shape), (together, *slabs.size)
                self.writer.reserve(name, shape, np.dtype("f4"), chunks)

    def handed_in(self, maps: np.ndarray, region: Box) -> Rendered:
        """Store (map, picture, *region) values, if there is a store."""
        if self.writer:
            for name, own in zip(MAPS, maps, strict=True):
                self.writer.fill(name, (slice(None), *region), own)
        return Rendered(region, None if self.writer else maps)
