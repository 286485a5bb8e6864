"""What every writer takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Label:
    """What to say of some pixels. Headers are short, so both parts are a few ASCII words."""

    title: str
    cautions: tuple[str, ...] = ()
    phase: float | None = None  # of a bin, in percent of a breath

    def __str__(self) -> str:
        return ", ".join((self.title, *self.cautions))


@dataclass(frozen=True)
class Picture:
    """One volume, or a sequence of them on one grid. A 2D picture is a volume of one slice."""

    name: str  # of its file, without a suffix
    label: Label
    shape: tuple[int, ...]  # ([volume,] slice, row, col)
    dtype: np.dtype  # little-endian
    affine: np.ndarray  # [col, row, slice, 1] to LPS mm
    # Gives all volumes in order, a few at a time, as C-ordered (volume, slice, row, col) arrays.
    runs: Callable[[], Iterable[np.ndarray]]
    items: tuple[tuple[str, Label], ...] = ()  # of a sequence: each volume's name and label
    vectors: bool = False  # whether each voxel of a lone volume has a last axis of 3, in LPS mm

    @classmethod
    def of(cls, name: str, label: Label, volume: np.ndarray, affine: np.ndarray) -> Picture:
        """One (slice, row, col) volume in memory, or a (slice, row, col, 3) displacement field."""
        volume = np.ascontiguousarray(volume)
        return cls(
            name,
            label,
            volume.shape[:3],
            volume.dtype,
            affine,
            _held(volume),
            vectors=volume.ndim == 4,
        )

    @property
    def is_sequence(self) -> bool:
        return len(self.shape) == 4

    def volumes(self) -> Iterator[np.ndarray]:
        """Each (slice, row, col) volume in turn."""
        for run in self.runs():
            yield from run

    def split(self) -> Iterator[Picture]:
        """Each volume as a picture of its own, from one pass over the pixels."""
        if not self.is_sequence:
            yield self
            return
        for (name, label), volume in zip(self.items, self.volumes(), strict=True):
            yield replace(
                self, name=name, label=label, shape=volume.shape, runs=_held(volume), items=()
            )


def _held(volume: np.ndarray) -> Callable[[], list[np.ndarray]]:
    return lambda: [volume[None]]
