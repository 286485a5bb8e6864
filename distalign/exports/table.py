"""CSV in which a spreadsheet neither runs text as a formula nor rounds it as a number."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

_NOT_TAKEN_AS_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|\d+(\.\d*)?([eE][+-]?\d+)?$")


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """Write `table_text` to a file."""
    path.write_bytes(table_text(columns).encode())


def table_text(columns: Mapping[str, np.ndarray]) -> str:
    """Columns of one length. NaN is an empty cell, as is None in a column of objects."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(columns)
    table.writerows(zip(*map(_cells, columns.values()), strict=True))
    return text.getvalue()


def _cells(column: np.ndarray) -> list[Any]:
    if column.dtype.kind == "f":
        return np.where(np.isnan(column), "", column.astype(str)).tolist()
    if column.dtype.kind in "biu":
        return column.astype(int).astype(str).tolist()
    return [
        f"'{cell}" if isinstance(cell, str) and _NOT_TAKEN_AS_TEXT.match(cell) else cell
        for cell in column.tolist()
    ]
