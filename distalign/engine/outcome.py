"""How a subject ended."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from distalign.store.location import Location


@dataclass(frozen=True)
class Outcome:
    """One subject's closing line, and its value where the result is not stored."""

    status: Literal["done", "skipped", "error"]
    message: str
    verdict: str | None = None
    value: Any = None
    notes: tuple[str, ...] = ()  # what its reader decided

    @property
    def failed(self) -> bool:
        return self.status == "error" or self.verdict == "failed"

    @property
    def word(self) -> str:
        """Its verdict, or else "error" or "done"."""
        return self.verdict or ("error" if self.status == "error" else "done")


class Listener(Protocol):
    """Hears how a run goes. `progressed` is called from several threads."""

    def noted(self, text: str, topic: str = "") -> None:
        """Notes of which there may be many share a `topic`."""

    def started(self, subjects: Mapping[str, Path | None]) -> None:
        """The run's subjects, and the folder or file of each that comes from one."""

    def progressed(self, name: str, share: float) -> None: ...

    def finished(self, name: str, outcome: Outcome) -> None: ...

    def wrote(self, what: str, place: Location, content: bytes) -> None:
        """The run has left its "report" or its "table"."""


class Quiet:
    """A listener that ignores everything."""

    def noted(self, text: str, topic: str = "") -> None:
        pass

    def started(self, subjects: Mapping[str, Path | None]) -> None:
        pass

    def progressed(self, name: str, share: float) -> None:
        pass

    def finished(self, name: str, outcome: Outcome) -> None:
        pass

    def wrote(self, what: str, place: Location, content: bytes) -> None:
        pass
