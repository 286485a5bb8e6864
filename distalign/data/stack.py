"""A stack of parallel slices, each imaged many times: what every MR reader returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distalign.data.digests import checksum, digest
from distalign.data.navigator import Navigator
from distalign.data.trace import Trace
from distalign.errors import DataError

MAX_SLICES = 1024
MAX_FRAMES = 10_000
MAX_SIDE = 4096
MAX_SLICE_PIXELS = 2**31


def check_size(shape: Sequence[int]) -> None:
    """Refuse a (slice, frame, row, col) shape past the stated limits, before anything is read."""
    slices, frames, rows, cols = (int(length) for length in shape)
    if min(shape) < 1:
        raise DataError(f"the image is empty: its shape is {tuple(shape)}")
    for what, found, limit in (
        ("slices", slices, MAX_SLICES),
        ("frames in a slice", frames, MAX_FRAMES),
        ("pixels along a side", max(rows, cols), MAX_SIDE),
        ("pixels in one slice's frames", frames * rows * cols, MAX_SLICE_PIXELS),
    ):
        if found > limit:
            raise DataError(f"{found:,} {what} is past the limit of {limit:,}")


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive slices that are cheapest to read together.

    `load` returns (slice, frame, row, col) pixels. It is pickled to workers, so it holds where
    the pixels are, not the pixels or an open file.
    """

    slices: range
    load: Callable[[], np.ndarray]

    def checksums(self) -> list[int]:
        return [checksum(pixels) for pixels in self.load()]


@dataclass(frozen=True, eq=False)
class Stack:
    """A stack's geometry and timing, and the means to read its pixels later."""

    shape: tuple[int, int, int, int]  # slice, frame, row, col
    dtype: np.dtype
    affine: np.ndarray  # [col, row, slice, 1] -> LPS mm
    blocks: Sequence[Block]  # every slice once, in order
    valid: np.ndarray  # (slice, frame); false where a slice has fewer frames than the others
    time: np.ndarray | None = None  # (slice, frame), seconds from the first frame; NaN if not valid
    instance: np.ndarray | None = None  # (slice, frame), a digest of each DICOM instance UID
    thickness_mm: float | None = None  # of a slice, if it is known; else the spacing stands in
    subject_span_s: tuple[float, float] | None = None  # of all its stacks' times, if it has several
    signal: Trace | None = None  # from a belt or navigator, if the user gave one
    navigator: Navigator | None = None
    notes: tuple[str, ...] = ()  # what the reader decided; stored, so free of patient details
    fingerprint: str = ""  # a digest of its files' sizes and times; empty if it has no files
    touched: int = 0  # when any of them last changed

    def __post_init__(self) -> None:
        check_size(self.shape)
        affine = self.affine
        if affine.shape != (4, 4) or not np.isfinite(affine).all():
            raise DataError("the affine must be a 4 x 4 matrix of finite numbers")
        if np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise DataError("the affine is singular: a pixel size or the slice step is zero")

    def header(self) -> Stack:
        """The stack without the means to read it, for tasks that need no pixels."""
        return replace(
            self, blocks=(), navigator=self.navigator and replace(self.navigator, load=None)
        )

    @property
    def navigator_block(self) -> Block | None:
        """Its navigator, as a slice that follows the last."""
        if self.navigator is None or self.navigator.load is None:
            return None
        return Block(range(self.shape[0], self.shape[0] + 1), self.navigator.load)

    def frame_variables(self) -> dict[str, np.ndarray]:
        """What is known of each frame, as it is stored."""
        known = {"time": self.time, "valid": self.valid, "instance": self.instance}
        return {name: values for name, values in known.items() if values is not None}

    def attributes(self) -> dict[str, Any]:
        """What is known of the whole stack, as it is stored."""
        thickness = {"thickness_mm": float(self.thickness_mm)} if self.thickness_mm else {}
        return {"affine": self.affine.tolist(), "notes": list(self.notes), **thickness}

    def header_digest(self) -> str:
        """A digest of all that a result depends on, other than the pixels and the signal."""
        known = (self.affine, self.valid, self.time, self.instance)
        values = [None if one is None else one.tolist() for one in known]
        if own := self.navigator:
            values += [own.shape, own.affine.tolist(), own.place.round(4).tolist()]
        return digest(self.shape, self.dtype.name, values, self.attributes().get("thickness_mm"))
