"""What training asks of whoever keeps its state."""

from __future__ import annotations

from typing import Protocol


class Checkpoint(Protocol):
    """Holds one string of bytes across runs."""

    def load(self) -> bytes | None:
        """What was last saved, if anything."""

    def save(self, state: bytes, /) -> None:
        """Replace what was saved."""
