"""What every reader reports: the scans that it found and the files that it left out."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from distalign.data.origin import Origin
from distalign.data.stack import Stack
from distalign.data.subject import Subject
from distalign.errors import DataError

T = TypeVar("T")
SAMPLE_BYTES = 2**18
BEST_GZIP_RATIO = 1032


class Packed(Generic[T]):
    """A value kept compressed until its turn. As objects, a cohort's headers take gigabytes."""

    def __init__(self, value: T) -> None:
        self._bytes = zlib.compress(pickle.dumps(value))

    def open(self) -> T:
        return pickle.loads(zlib.decompress(self._bytes))


@dataclass(frozen=True)
class Found:
    """One acquisition or examination, or the reason that it cannot be assembled."""

    name: str | None  # None for DICOM and PAR/REC, which are often named after the patient
    where: Path  # may identify the patient, so it does not belong in a store
    origin: Origin
    packed: Packed[Stack | Subject | DataError]

    @property
    def scan(self) -> Stack | Subject | DataError:
        return self.packed.open()

    @classmethod
    def of(cls, name: str | None, path: Path, origin: Origin, read: Callable[[], Stack]) -> Found:
        """The scan that `read` gives. A fault is kept instead, so a bad file fails alone."""
        scan: Stack | Subject | DataError
        try:
            scan = read()
        except DataError as error:
            scan = DataError(f"{path}: {error}")
        return cls(name, path, origin, Packed(scan))


@dataclass(frozen=True)
class LeftOut:
    """One file that is not used, or `count` files under a folder that share a reason."""

    path: Path
    reason: str
    count: int = 1


class Unwanted(Exception):
    """A file is of a kind that is not imported. The message is the reason."""


class Damaged(Unwanted):
    """A file cannot be read. It may have been part of a scan, so it is listed by name."""


def stamp(path: Path) -> tuple[int, int]:
    """Size and modification time: a cheap sign that a file has changed."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def samples(path: Path) -> list[bytes]:
    """The start, middle and end of a file: headers alone are often the same for two people."""
    last = max(path.stat().st_size - SAMPLE_BYTES, 0)
    parts = []
    with path.open("rb") as file:
        for start in sorted({0, last // 2, last}):
            file.seek(start)
            parts.append(file.read(SAMPLE_BYTES))
    return parts


def ascending(affine: np.ndarray, slices: int, notes: list[str]) -> tuple[np.ndarray, bool]:
    """The affine with slices along row x column direction, and whether that reverses them."""
    affine = affine.copy()
    if backwards := bool(np.linalg.det(affine) < 0):
        affine[:, 3] += (slices - 1) * affine[:, 2]
        affine[:, 2] *= -1
        notes.append("Slices are numbered in reverse of the file; patient positions are kept.")
    return affine + 0.0, backwards  # no -0.0
