"""What an unfinished subject keeps in its folder between tasks, and between runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from zarr.codecs.blosc import Blosc

from distalign.store.location import Location
from distalign.store.writing import CHECKPOINT, SubjectWriter

_SCRATCH = "scratch"
_CODEC = Blosc("lz4", 1, Blosc.SHUFFLE)


def packed(values: np.ndarray) -> bytes:
    """Values as compressed float32."""
    return _CODEC.encode(np.ascontiguousarray(values, "<f4"))


def unpacked(content: bytes | memoryview) -> np.ndarray:
    """Those values again, flat."""
    return np.frombuffer(_CODEC.decode(content), "<f4")


@dataclass(frozen=True)
class Scratch:
    """One file of an unfinished subject."""

    writer: SubjectWriter
    name: str
    folder: str = _SCRATCH

    @property
    def _file(self) -> Location:
        return self.writer.group / self.folder / self.name

    def save(self, content: bytes) -> None:
        self.writer.claim.check()
        self._file.write(content)

    def load(self, start: int = 0, length: int | None = None) -> bytes | None:
        """Part or all of the file, or None if it is not there."""
        try:
            return self._file.read(length, start)
        except FileNotFoundError:
            return None


def checkpoint(writer: SubjectWriter, made_from: str) -> Scratch:
    """A file that only a run with the same digest of input and settings finds again."""
    return Scratch(writer, made_from, CHECKPOINT)


def remove_scratch(writer: SubjectWriter) -> None:
    """Leave only the subject's variables."""
    writer.claim.check()
    for folder in (_SCRATCH, CHECKPOINT):
        (writer.group / folder).remove()
