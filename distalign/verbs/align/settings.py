"""The settings of `align`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distalign.alignment.settings import AlignmentSettings
from distalign.errors import UsageError
from distalign.settings import option


@dataclass(frozen=True)
class AlignSettings(AlignmentSettings):
    """The alignment's settings, and files of pairs or of times."""

    pair_file: str | None = option(
        None, Path, "a CSV of sample numbers from 0: a column for each input, a row for each state"
    )

    times: list[str] | None = option(
        None, Path, "a file for each input with its samples' times, which pair them", many=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pairs and self.pair_file:
            raise UsageError("give pairs or pair_file, not both")
        if self.times is not None and (self.pairs or self.pair_file):
            raise UsageError("give times or pairs, not both")

    def record(self) -> dict[str, Any]:
        # A path may name a patient. Stores from before there were times have None for them.
        given = {"pair_file": bool(self.pair_file), "times": bool(self.times) or None}
        return super().record() | given
