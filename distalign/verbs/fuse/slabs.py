"""Turns patches, which are read one by one, into slabs of the grid that hold all of them.

Each patch is decoded once, cropped, and cut along the slabs' borders. A task's pieces are
compressed and laid end to end by slab, so a slab costs one ranged read from each task.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np

from distalign.data.patches import Batch, Patch, Patches
from distalign.store.scratch import Scratch, packed, unpacked

SLAB_VALUES = 2**24  # of (patch, pixel) or (picture, pixel)
TASK_VALUES = 2**26  # of whole grids, in one reading task
_FEWEST_TASKS = 8  # that read a subject, so that a small one still uses several threads

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Slabs:
    """A grid, divided into boxes of one size along its first axes."""

    shape: tuple[int, ...]
    size: tuple[int, ...]

    @classmethod
    def holding(cls, layers: int, shape: tuple[int, ...]) -> Slabs:
        """The thickest slabs of which so many layers can be held at once."""
        pixels = SLAB_VALUES // layers
        size = [min(n, max(1, pixels // math.prod(shape[k + 1 :]))) for k, n in enumerate(shape)]
        return cls(shape, tuple(size))

    def touching(self, box: Box | None = None) -> Iterator[tuple[tuple[int, ...], Box]]:
        """The first pixel of each slab that meets the box, and what the two share."""
        sides = [
            [
                (first, slice(max(first, side.start), min(first + step, side.stop)))
                for first in range(side.start // step * step, side.stop, step)
            ]
            for side, step in zip(box or [slice(0, n) for n in self.shape], self.size, strict=True)
        ]
        for parts in product(*sides):
            yield tuple(first for first, _ in parts), tuple(side for _, side in parts)


@dataclass(frozen=True)
class Pieces:
    """Where one task left its patches."""

    boxes: dict[int, Box]  # of each patch, by its number
    # By slab: its first byte, and for each piece the patch and its byte count.
    index: dict[tuple[int, ...], tuple[int, dict[int, int]]]
    content: bytes | Scratch

    def patches(self, slabs: Slabs) -> Iterator[tuple[int, Patch]]:
        """Each of them, whole again."""
        content = self.read(0, sum(sum(sizes.values()) for _, sizes in self.index.values()))
        offsets = {first: offset for first, (offset, _) in self.index.items()}
        for number, box in self.boxes.items():
            start = tuple(side.start for side in box)
            values = np.empty(shape_of(box), np.float32)
            for first, part in slabs.touching(box):
                offset, size = offsets[first], self.index[first][1][number]
                piece = unpacked(content[offset : offset + size]).reshape(shape_of(part))
                values[_within(part, start)], offsets[first] = piece, offset + size
            yield number, Patch(start, values, np.isfinite(values))

    def read(self, start: int, length: int) -> memoryview:
        if isinstance(self.content, bytes):
            return memoryview(self.content)[start : start + length]
        content = self.content.load(start, length) if length else b""
        if content is None or len(content) != length:
            raise InterruptedError("its scratch files went missing while it was being fused")
        return memoryview(content)


def reading_tasks(patches: Patches) -> list[list[Batch]]:
    """The batches that each task reads."""
    step = max(1, min(TASK_VALUES // math.prod(patches.shape), -(-patches.count // _FEWEST_TASKS)))
    return [list(own) for _, own in groupby(patches.batches, lambda b: b.patches.start // step)]


def cut(patches: Iterable[tuple[int, Patch]], slabs: Slabs, scratch: Scratch | None) -> Pieces:
    """The pieces of numbered patches, which are NaN outside their masks."""
    boxes: dict[int, Box] = {}
    by_slab: dict[tuple[int, ...], dict[int, bytes]] = defaultdict(dict)
    for number, patch in patches:
        boxes[number] = patch.box
        for first, box in slabs.touching(patch.box):
            by_slab[first][number] = packed(patch.values[_within(box, patch.start)])
    index, offset = {}, 0
    for first, pieces in by_slab.items():
        index[first] = offset, {number: len(content) for number, content in pieces.items()}
        offset += sum(map(len, pieces.values()))
    whole = b"".join(content for pieces in by_slab.values() for content in pieces.values())
    if scratch:
        scratch.save(whole)
    return Pieces(boxes, index, scratch or whole)


def slab_of(region: Box, count: int, cuts: Sequence[Pieces]) -> tuple[np.ndarray, np.ndarray]:
    """The (patch, pixel) values and mask of one slab."""
    first = tuple(side.start for side in region)
    values = np.zeros((count, *shape_of(region)), np.float32)
    mask = np.zeros(values.shape, bool)
    for pieces in (pieces for pieces in cuts if first in pieces.index):
        offset, sizes = pieces.index[first]
        content = pieces.read(offset, sum(sizes.values()))
        for number, size in sizes.items():
            box = _within(pieces.boxes[number], first)
            seen = mask[number][box]
            piece, content = unpacked(content[:size]).reshape(seen.shape), content[size:]
            np.copyto(values[number][box], piece, where=np.isfinite(piece, out=seen))
    return values.reshape(count, -1), mask.reshape(count, -1)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def _within(box: Box, origin: Sequence[int]) -> Box:
    """The part of a box that lies in an array with this first pixel, as that array's index."""
    return tuple(slice(max(s.start - a, 0), s.stop - a) for s, a in zip(box, origin, strict=True))
