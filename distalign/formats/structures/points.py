"""A table of points: our own columns, or 3D Slicer's markups as CSV or FCSV."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from distalign.data.geometry import LPS_TO_RAS
from distalign.data.structure import MOST_POINTS, Structure
from distalign.errors import DataError, UsageError
from distalign.formats.tables.numbers import numbers_in
from distalign.formats.tables.text import (
    MissingHeaderError,
    has_extra_cells,
    plain_text,
    read_table,
)

_MOST_BYTES = 2**24
_AXES = ("xyz", "lps", "ras")
_NAMES = ("name", "label", "structure", "point", "id")
_DECORATION = re.compile(r"^#\s*(columns\s*=\s*)?|[\s_]*[(\[]?mm[)\]]?$")
_UNDECODED = re.compile("[\udc80-\udcff]")
_SAYS_RAS = re.compile(rb"^#\s*CoordinateSystem\s*=\s*(RAS|0)\b", re.IGNORECASE | re.MULTILINE)


def read_points(path: Path) -> dict[str | None, list[Structure]]:
    """The points of each subject that the table names, or under None if it names none."""
    if path.stat().st_size > _MOST_BYTES:
        raise UsageError(f"{path} is past the limit of {_MOST_BYTES >> 20} MiB for points")
    axes, rows = _rows(path)
    rows = {line: row for line, row in rows.items() if row.get("defined") != "0"}  # 3D Slicer's
    if any(_UNDECODED.search(cell) for row in rows.values() for cell in row.values()):
        raise UsageError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    if not rows:
        raise UsageError(f"{path} has a header, but no points")
    cells = [[row[axis].replace("\N{MINUS SIGN}", "-") for axis in axes] for row in rows.values()]
    places = numbers_in(path, list(rows), cells, ";").reshape(-1, 3)
    if axes == "ras" or _SAYS_RAS.search(path.read_bytes()):
        places = places @ LPS_TO_RAS[:3, :3]
    lines = path.read_text("utf-8-sig", "replace").split("\n")
    found: dict[str | None, list[Structure]] = {}
    for (line, row), place, given in zip(rows.items(), places, cells, strict=True):
        if not np.isfinite(place).all():
            raise DataError(f"{path}, line {line}: {', '.join(given)!r} is not three numbers")
        if "." not in "".join(given) and has_extra_cells(lines[line - 1], len(row)):
            raise DataError(
                f"{path}, line {line}: it has more cells than the header; are its commas decimal?"
            )
        own = found.setdefault(plain_text(row["subject"]) if "subject" in row else None, [])
        name = next((row[key] for key in _NAMES if row.get(key)), f"point {len(own) + 1}")
        own.append(Structure.point(plain_text(name), place))
        if len(own) > MOST_POINTS:
            raise UsageError(f"{path} is past the limit of {MOST_POINTS:,} points for a subject")
    return found


def _rows(path: Path) -> tuple[str, dict[int, dict[str, str]]]:
    for axes in _AXES:
        try:
            return axes, read_table(path, list(axes), lambda name: _DECORATION.sub("", name))
        except MissingHeaderError:
            continue
    raise UsageError(
        f"{path} needs a header row with x, y and z, in LPS mm, or with r, a and s, "
        "saved as UTF-8 CSV"
    )
