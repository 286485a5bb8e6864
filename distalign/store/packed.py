"""A stored subject's attributes, kept small, since a run holds those of a whole cohort."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any


class Packed(Mapping[str, Any]):
    """As compressed JSON they take 1 kB, and as Python's objects 12 kB."""

    __slots__ = ("_packed",)

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._packed = zlib.compress(json.dumps(attributes).encode(), 1)

    def __getitem__(self, key: str) -> Any:
        return _unpacked(self._packed)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(_unpacked(self._packed))

    def __len__(self) -> int:
        return len(_unpacked(self._packed))

    def __repr__(self) -> str:
        return repr(_unpacked(self._packed))


@lru_cache(maxsize=64)
def _unpacked(packed: bytes) -> dict[str, Any]:
    return dict(json.loads(zlib.decompress(packed)))
