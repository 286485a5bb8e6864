"""How a subject ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Protocol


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


class Listener(Protocol):
    """Hears how a run goes. `progressed` is called from several threads."""

    def noted(self, text: str) -> None: ...

    def started(self, names: list[str]) -> None: ...

    def progressed(self, name: str, share: float) -> None: ...

    def finished(self, name: str, outcome: Outcome) -> None: ...


class Quiet:
    """A listener that ignores everything."""

    def noted(self, text: str) -> None:
        pass

    def started(self, names: list[str]) -> None:
        pass

    def progressed(self, name: str, share: float) -> None:
        pass

    def finished(self, name: str, outcome: Outcome) -> None:
        pass
