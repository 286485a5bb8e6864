"""What every reader reports: the scans that it found and the files that it left out."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from distalign.data.origin import Origin
from distalign.data.stack import Stack
from distalign.data.subject import Subject
from distalign.errors import DataError

T = TypeVar("T")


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
