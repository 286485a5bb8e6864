"""Short stand-ins that tell whether two things are the same, and nothing else about them."""

from __future__ import annotations

import hashlib
from pathlib import Path

import numpy as np
from isal import isal_zlib

from distalign.errors import DataError

_CONCEALED = "uid-"


def digest(*facts: object) -> str:
    """A short, stable stand-in for plain values, from which they cannot be read back."""
    return hashlib.sha256(repr(facts).encode(errors="backslashreplace")).hexdigest()[:32]


def checksum(pixels: np.ndarray) -> int:
    """The CRC-32 of some pixels, which costs far less than reading them."""
    return isal_zlib.crc32(np.ascontiguousarray(pixels).data.cast("B"))


def check_unchanged(pixels: np.ndarray, expected: int) -> None:
    """Refuse pixels that are not those whose `checksum` an earlier read gave."""
    if checksum(pixels) != expected:
        raise DataError("its input has changed since its frames were first read; run it again")


def last_change(*files: Path) -> int:
    """When any of these files last changed. Unlike the time of modification, no copy keeps it."""
    return max((file.stat().st_ctime_ns for file in files), default=0)


def concealed_uid(instance: str) -> str:
    """`UID` or `UID#frame` with a digest for the UID, which may hold a date and a serial number."""
    uid, mark, frame = instance.partition("#")
    if not uid or uid.startswith(_CONCEALED):
        return instance
    return f"{_CONCEALED}{digest(uid)}{mark}{frame}"


def concealed_uids(instances: np.ndarray) -> np.ndarray:
    """The same for an array of them."""
    concealed = [concealed_uid(str(one)) for one in instances.ravel().tolist()]
    return np.array(concealed, str).reshape(instances.shape)
