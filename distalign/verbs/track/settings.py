"""The settings of `track`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from distalign.engine.settings import Repeatable
from distalign.errors import UsageError
from distalign.settings import NAMES, option


@dataclass(frozen=True)
class TrackSettings(Repeatable):
    """What to follow, and how to write it."""

    points: str | None = option(None, Path, "a table with x, y and z in LPS mm")
    mask: str | None = option(
        None,
        Path,
        "NIfTI, NRRD or RTSTRUCT; for a cohort, a folder with one named after each subject",
    )
    structures: list[str] | None = option(None, str, "only these of the mask's structures", **NAMES)
    drawn_on: str | None = option(
        None, str, "midposition (the default), or the number of a bin", shown="PICTURE"
    )
    format: str = option("nifti", str, "the kind of file for masks", choices=("nifti", "nrrd"))
    originals: str | None = option(
        None, Path, "the scanner files, so that the RTSTRUCT joins their patient and study"
    )
    subjects: list[str] | None = option(None, str, "track only these subjects", **NAMES)
    overwrite: bool = option(False, bool, "replace the tracks of other points or masks")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("structures", "originals"):
            if getattr(self, name) and self.mask is None:
                raise UsageError(f"{name} has no effect without a mask")
        if self.drawn_on is not None:
            plain = re.sub(r"[\s_-]", "", self.drawn_on.lower())
            found = re.fullmatch(r"midposition|(?:bin)?(\d{1,3})", plain)
            if not found or self.drawn_on.startswith("-"):
                raise UsageError(
                    f"drawn_on is {self.drawn_on!r}; give midposition or a bin's number"
                )
            object.__setattr__(self, "drawn_on", f"bin-{int(found[1]):02}" if found[1] else plain)
