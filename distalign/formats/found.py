"""What every reader reports: the scans that it found and the files that it left out."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from distalign.errors import DataError
from distalign.scan import Scan


@dataclass(frozen=True)
class Found:
    """One acquisition, or the reason that it cannot be assembled."""

    name: str | None  # None for DICOM, whose folders are often named after the patient
    where: Path  # may identify the patient, so it does not belong in a store
    key: str  # identifies the acquisition across runs and moves
    scan: Scan | DataError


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
