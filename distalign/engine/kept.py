"""Pixels that are kept from one stage of a subject to the next, so that they are decoded once."""

from __future__ import annotations

import sys
import threading
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from distalign.data.stack import Block

MOST_KEPT_BYTES = 2**29  # in one process. Whatever does not fit is read again
_WORKERS_SHARE = 0.2  # of a worker's memory limit, if that is less

_lock = threading.Lock()
_keepers: weakref.WeakSet[Kept] = weakref.WeakSet()


class Kept:
    """One graph's pixels. They go with the graph, if no task has taken them."""

    def __init__(self, active: bool = True) -> None:
        self._active = active
        self._pixels: dict[Block, np.ndarray] = {}
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # Once its tasks are sent to several workers, the one that wants pixels may be on another.
        return Kept, (False,)

    def read(self, block: Block, wanted_again: bool) -> np.ndarray:
        """The block's pixels, which the caller must not change."""
        with _lock:
            if (pixels := self._pixels.pop(block, None)) is not None:
                self._bytes -= pixels.nbytes
        if pixels is None:
            pixels = block.load()
        if wanted_again and self._active:
            with _lock:
                _keepers.add(self)
                if pixels.nbytes + sum(one._bytes for one in _keepers) <= _room():
                    self._pixels[block] = pixels
                    self._bytes += pixels.nbytes
        return pixels


def _room() -> float:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # this is no worker
            if limit := distributed.get_worker().memory_manager.memory_limit:
                return min(MOST_KEPT_BYTES, _WORKERS_SHARE * limit)
    return MOST_KEPT_BYTES
