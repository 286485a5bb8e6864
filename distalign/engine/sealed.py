"""A call that crosses the scheduler as plain bytes, so that it neither parses nor imports it."""

from __future__ import annotations

import pickle
import time
from typing import Any

from distalign import __version__
from distalign.errors import RunError

_SILENT_S = 1.0  # between two words on its progress, each of which costs the scheduler too


def require_version(version: str) -> None:
    """Workers are checked when a run starts, but others may join it later."""
    if version != __version__:
        raise RunError(
            f"a worker has distalign {__version__} and the client {version}; make them match"
        )


def call_sealed(version: str, sealed: bytes, topic: str, number: int) -> Any:
    """Call the pickled function on a worker, with the means to say how far it has come."""
    from distributed import get_worker

    require_version(version)
    worker, due = get_worker(), time.monotonic() + _SILENT_S

    def progressed(share: float) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 2 * _SILENT_S
            worker.log_event(topic, (number, share))

    return pickle.loads(sealed)(progressed)
