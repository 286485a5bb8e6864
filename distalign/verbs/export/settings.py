"""The settings of `export`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distalign.errors import UsageError
from distalign.settings import NAMES, Settings, option

FORMATS = ("nifti", "nrrd", "dicom", "ome-zarr", "csv")
_MOST_TIMES = 1000


@dataclass(frozen=True)
class ExportSettings(Settings):
    """What to export."""

    format: str = option("nifti", str, "the kind of file", choices=FORMATS)
    split: bool = option(False, bool, "a file for each bin or volume")
    grid: str | None = option(
        None, str, "of a model's bins and instants (default: axial)", choices=("axial", "acquired")
    )
    times: list[float] | None = option(
        None,
        float,
        "render a model at these seconds of the scan too",
        least=0,
        many=True,
        shown="S",
    )
    originals: str | None = option(
        None, Path, "the scanner files: dicom joins their patient and study, csv gets their UIDs"
    )
    subjects: list[str] | None = option(None, str, "export only these subjects", **NAMES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split and self.format == "csv":
            raise UsageError("split has no effect on csv, which holds no volumes")
        if len(self.times or ()) > _MOST_TIMES:
            raise UsageError(
                f"{len(self.times or ()):,} times are past the limit of {_MOST_TIMES:,}"
            )
        if self.originals is not None and self.format not in ("dicom", "csv"):
            raise UsageError("originals has no effect unless the format is dicom or csv")

    @property
    def particular(self) -> dict[str, Any]:
        """Those that were given, of the settings that only some kinds of result take."""
        return {name: value for name in ("grid", "times") if (value := getattr(self, name))}
