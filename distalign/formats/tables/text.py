"""Delimited text, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from distalign.errors import UsageError
from distalign.formats.files import replacing

DELIMITERS = ",;\t|"


class MissingHeaderError(UsageError):
    """No row has the columns that were asked for."""


def read_table(
    path: Path, columns: Sequence[str], key: Callable[[str], str] = str
) -> dict[int, dict[str, str]]:
    """The rows under the header that has these columns, by line number, with lower-case keys.

    The header decides the delimiter, so decimal commas below it cannot mislead. `key` takes
    whatever else does not matter from a column's name.
    """
    try:
        text = path.read_text("utf-8-sig", "surrogateescape")
        for delimiter in DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            for _, row in rows:
                header = [key(cell.casefold()) for cell in row]
                if set(columns) <= set(header):
                    return {
                        line: dict(zip(header, cells + [""] * len(header), strict=False))
                        for line, cells in rows
                        if any(cells) and [key(cell.casefold()) for cell in cells] != header
                    }
    except (OSError, csv.Error) as error:
        raise UsageError(f"cannot read {path}: {error}") from error
    raise MissingHeaderError(
        f"{path} needs a header row with {' and '.join(columns)}, saved as UTF-8 CSV"
    )


def has_extra_cells(line: str, columns: int) -> bool:
    """Whether unquoted decimal commas between commas have shifted a line's later values."""
    commas_only = not any(mark in line for mark in DELIMITERS if mark != ",")
    return commas_only and any(map(str.strip, next(csv.reader([line]))[columns:]))


def write_text_table(path: Path, rows: Iterable[Sequence[str]]) -> None:
    """Write cells that a spreadsheet will not take for formulas, numbers or dates."""
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8-sig", errors="surrogateescape", newline="") as file,
    ):
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(as_text, row) for row in rows)


def plain_text(cell: str) -> str:
    """A cell without the mark that keeps it text."""
    return cell.removeprefix("'")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will show as it is."""
    return cell if not cell or cell[0].isalpha() or cell[0] in "/\\" else f"'{cell}"
