"""One subject's patches: what every reader of them returns, and what fusion takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from distalign.data.digests import checksum, digest
from distalign.errors import DataError

IN_PIXELS = "Distances are in pixels, not in mm."  # ends the note of an unknown pixel size


@dataclass(frozen=True)
class Patch:
    """The box of the grid that one patch lies in. It may be the whole grid, or empty."""

    start: tuple[int, ...]  # ([depth,] row, col) of its first pixel
    values: np.ndarray
    mask: np.ndarray  # bool, of the same shape

    @property
    def box(self) -> tuple[slice, ...]:
        return tuple(slice(a, a + n) for a, n in zip(self.start, self.mask.shape, strict=True))

    @property
    def thickness(self) -> float:
        """The mean number of its pixels along the axis on which it is thinnest."""
        shadows = (int(self.mask.any(axis=axis).sum()) for axis in range(self.mask.ndim))
        return int(self.mask.sum()) / max(*shadows, 1)

    def dense(self) -> Patch:
        return self

    def checksum(self, number: int) -> list[int]:
        """Numbers that change if this cropped patch does."""
        return [number, *self.start, *self.values.shape, checksum(self.values)]


@dataclass(frozen=True)
class Plane:
    """The voxels that a sweep's frame passes through. The box of a tilted one is nearly empty."""

    voxels: np.ndarray  # (voxel, 3) int32: depth, row and col, each voxel once
    values: np.ndarray  # (voxel,) float32

    def dense(self) -> Patch:
        """In its box, and NaN outside its mask."""
        start = self.voxels.min(axis=0)
        values = np.full(np.ptp(self.voxels, axis=0) + 1, np.nan, np.float32)
        values[tuple((self.voxels - start).T)] = self.values
        return Patch(tuple(start.tolist()), values, np.isfinite(values))

    def checksum(self, number: int) -> list[int]:
        return [number, checksum(self.voxels), checksum(self.values)]


@dataclass(frozen=True)
class Batch:
    """Consecutive patches that are cheapest to read together.

    `load` is pickled to workers, so it holds where the pixels are. It may yield them one by one.
    """

    patches: range
    load: Callable[[], Iterable[Patch | Plane]]

    def cropped(self, grid: tuple[int, ...]) -> Iterator[tuple[int, Patch | Plane]]:
        """Each patch that is not empty, with its number."""
        for number, given in zip(self.patches, self.load(), strict=True):
            if isinstance(given, Plane):
                if len(given.values):
                    yield number, given
            elif patch := _cropped(given, grid, number):
                yield number, patch


@dataclass(frozen=True)
class Footprint:
    """What headers say of the largest patch, from which memory is estimated."""

    box: int  # pixels of the grid in the box around it
    covered: int  # those that it falls on
    reading: int  # bytes that reading a batch holds


@dataclass(frozen=True, eq=False)
class Patches:
    """A subject's common grid, and the means to read its patches later."""

    count: int
    shape: tuple[int, ...]  # ([depth,] row, col)
    affine: np.ndarray  # [col, row, depth, 1] -> LPS mm, or the tracker's own mm
    batches: Sequence[Batch]  # every patch once, in order
    notes: tuple[str, ...] = ()  # what the reader decided; stored, so free of patient details
    fingerprint: str = ""  # a digest of its files' sizes and times; empty if it has no files
    touched: int = 0  # when any of them last changed
    footprint: Footprint | None = None  # None if each patch is stored on the whole grid
    sweep: bool = False  # whether each is a `Plane`
    cine: bool = False  # whether they are frames that are known to lie in one place
    interpolated: bool = False  # whether the reader resamples any of them
    transforms: np.ndarray | None = None  # (patch, 4, 4) in mm: those that the reader applies

    def __post_init__(self) -> None:
        check_grid(self.count, self.shape)

    def header_digest(self) -> str:
        """A digest of all that a result depends on, other than the pixels."""
        return digest(self.count, self.shape, self.affine.tolist())

    def signal_digest(self) -> str:
        return ""

    def checksum_readers(self) -> list[Callable[[], list[int]]]:
        """Calls that each read some of the patches, and give their checksums, in order."""
        return [partial(_checksums, batch, self.shape) for batch in self.batches]


MAX_PATCHES = 5000
MAX_GRID = 2**27


def check_grid(count: int, shape: Sequence[int]) -> None:
    """Refuse patches past the stated limits, before anything is read."""
    if count < 1 or min(shape) < 1:
        raise DataError(f"there is nothing to fuse: {count} patches on a grid of {tuple(shape)}")
    if count > MAX_PATCHES:
        raise DataError(f"{count:,} patches is past the limit of {MAX_PATCHES:,}")
    if (pixels := math.prod(shape)) > MAX_GRID:
        raise DataError(f"a grid of {pixels:,} pixels is past the limit of {MAX_GRID:,}")


def _checksums(batch: Batch, grid: tuple[int, ...]) -> list[int]:
    return [one for number, patch in batch.cropped(grid) for one in patch.checksum(number)]


def _cropped(patch: Patch, shape: tuple[int, ...], number: int) -> Patch | None:
    """The patch in its mask's box, as float32 that is NaN outside the mask; None if empty."""
    if (box := bounds(patch.mask)) is None:
        return None
    values = patch.values[box].astype(np.float32)
    mask = patch.mask[box] & np.isfinite(values)
    np.copyto(values, np.nan, where=~mask)
    start = tuple(int(a + side.start) for a, side in zip(patch.start, box, strict=True))
    cropped = Patch(start, values, mask)
    if any(s.start < 0 or s.stop > n for s, n in zip(cropped.box, shape, strict=True)):
        raise DataError(f"patch {number} reaches outside the common grid of {shape}")
    return cropped if mask.any() else None


def bounds(mask: np.ndarray) -> tuple[slice, ...] | None:
    """The smallest box that holds the mask, or None if it is empty."""
    box: list[slice] = []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        used = np.flatnonzero(mask[tuple(box)].any(axis=others))
        if not len(used):
            return None
        box.append(slice(int(used[0]), int(used[-1]) + 1))
    return tuple(box)
