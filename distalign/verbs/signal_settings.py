"""The settings of reading a belt's or navigator's trace. They are input, and so are not stored."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from distalign.errors import UsageError
from distalign.settings import Settings, option


@dataclass(frozen=True)
class SignalSettings(Settings):
    """Where the traces are, and what their files do not say."""

    signal: str | None = option(
        None, Path, "a belt's or navigator's table, or a folder of them named after the subjects"
    )
    signal_rate: float | None = option(
        None, float, "samples a second, for a signal without times", least=0.5, most=1e5, shown="HZ"
    )
    signal_column: str | None = option(
        None, str, "the signal's column, by its name or its number from 1", shown="NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.signal is None and (given := self.without_paths()):
            raise UsageError(f"{next(iter(given))} has no effect without signal")

    def folders(self) -> list[Path]:
        """The folder that holds the traces, if there are any. It may lie among the scans."""
        if self.signal is None:
            return []
        place = Path(self.signal).resolve()
        return [place if place.is_dir() else place.parent]
