"""Every stored variable, declared once."""

from __future__ import annotations

import re
from dataclasses import dataclass

from distalign.errors import DataError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Variable:
    """A variable's dimensions and meaning."""

    dims: tuple[str, ...]
    meaning: str


_EACH_FRAME = ("slice", "frame")

VARIABLES = {
    "image": Variable((*_EACH_FRAME, "row", "col"), "the scanner's values"),
    "time": Variable(_EACH_FRAME, "seconds from the first frame"),
    "valid": Variable(_EACH_FRAME, "false for frames that are missing or cannot be used"),
    "instance": Variable(_EACH_FRAME, "the DICOM instance UID of the frame"),
    "state": Variable((*_EACH_FRAME, "component"), "the frame's place in the aligned manifold"),
    "amplitude": Variable(_EACH_FRAME, "breathing depth in mm, rising on inhaling"),
    "weight": Variable(("slice",), "the slice's weight in the alignment"),
    "source": Variable(("volume", "slice"), "the frame that each slice of each volume came from"),
    "volumes": Variable(("volume", "slice", "row", "col"), "the stacked volumes"),
    "profile": Variable((*_EACH_FRAME, "along"), "each frame's pixels on the cut across slices"),
}


def check_name(name: str) -> str:
    """A subject's name, if it can also name a group and a folder."""
    if not name.strip(". ") or re.search(r"[/\\\x00-\x1f]|^__|^zarr\.json$", name):
        raise DataError(f"{name!r} cannot name a subject; use letters, digits, - and _")
    return name
