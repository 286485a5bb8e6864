"""Delimited text that holds only numbers, so that no known header can settle its layout."""

from __future__ import annotations

import csv
import math
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from distalign.data.samples import MOST_SAMPLES, MOST_VALUES
from distalign.errors import DataError

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)|na", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# A spreadsheet's errors, such as #N/A and #DIV/0!, start with a hash too, but are not comments.
NO_CONTENT = re.compile(r"\s*($|#(?![A-Z#][A-Z/0#]+[!?]?([,;\t|]|$)|[A-Z/0]+[!?]|N/A))")
_INDEX_NAMES = ("", "Unnamed: 0")
LINES_SAMPLED = 200
_PIECE = 2**20  # characters held at a time while a file is sized up
_MOST_CELLS_PER_BYTE = 64  # so that padding short rows cannot fill the memory
_MOST_HEADINGS = 1000  # lines of titles and headers, which cannot be told from rows that early

Row = tuple[int, list[str]]  # a line's number, and its cells


@dataclass(frozen=True)
class NumberTable:
    """A table's body, without title, header, index column or empty rows."""

    path: Path
    lines: list[int]
    cells: list[list[str]]
    values: np.ndarray  # (row, column), NaN where a cell is not a number
    headed: bool

    def refuse(self, wrong: np.ndarray, why: str) -> None:
        """Raise for the first cell that the (row, column) mask marks, if there is one."""
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            cell = repr(self.cells[row][column][:40]) if self.cells[row][column] else "a blank"
            raise DataError(f"{self.path}, line {self.lines[row]}: {cell} {why}")

    def starts_with_column_numbers(self) -> bool:
        """Whether the first row could be the header that pandas gives to unnamed columns."""
        return not self.headed and len(self.cells) > 1 and _counts_up(self.cells[0])


def read_numbers(path: Path, *, whole: bool = False) -> NumberTable:
    """The numbers in a file. If they should be `whole`, a bare comma is never a decimal mark."""
    _check_size(path)
    with _opened(path) as file:
        lines = (line.removesuffix("\n").replace("\N{MINUS SIGN}", "-") for line in file)
        kept = [(n, line) for n, line in enumerate(lines, 1) if not NO_CONTENT.match(line)]
    delimiter = delimiter_of([line for _, line in kept[-LINES_SAMPLED:]])
    rows = [(n, cells) for n, line in kept if (cells := cells_of(line, delimiter, path, n))]
    above, body = _split_heading(rows, path, delimiter)
    if delimiter == "," and not whole:
        _refuse_one_decimal_column(path, above, body)
    header = above[-1][1] if above and len(above[-1][1]) > 1 else None
    body = [row for row in body if row[1] != header]
    if not body:
        raise DataError(f"{path} has a header, but no rows of numbers")
    width = max(len(cells) for _, cells in body)
    if not whole and (short := next((row for row in body if len(row[1]) < width), None)):
        longest = next(n for n, cells in body if len(cells) == width)
        raise DataError(
            f"{path}, line {short[0]}: it ends after {len(short[1])} value(s), at "
            f"{short[1][-1][:40]!r}, but line {longest} has {width}; fill in or remove the row"
        )
    if len(body) * width > _MOST_CELLS_PER_BYTE * path.stat().st_size:
        raise DataError(f"{path} has rows of very different lengths, up to {width} cells")
    first = int(_has_index(header, body, width))
    if not whole:  # a sheet may leave empty columns to the left of its table
        while first < width - 1 and not any(cells[first] for _, cells in body):
            first += 1
    grid = [row[first:] + [""] * (width - len(row)) for _, row in body]
    lines_of_body = [n for n, _ in body]
    values = numbers_in(path, lines_of_body, grid, delimiter).reshape(len(grid), -1)
    return NumberTable(path, lines_of_body, grid, values, header is not None)


def _opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _check_size(path: Path) -> None:
    """Refuse a table past a dataset's limits. It has no header to ask, so it is counted through."""
    size = path.stat().st_size
    if size < 2 * min(MOST_SAMPLES, MOST_VALUES):  # a value takes a digit and a separator
        return
    with path.open("rb") as raw:
        raw.seek(max(0, size - _PIECE))
        delimiter = delimiter_of(raw.read().decode(errors="replace").split("\n")[-LINES_SAMPLED:])
    rows = values = 0
    with _opened(path) as file:
        while piece := file.readline(_PIECE):
            ended = len(piece) < _PIECE or piece.endswith("\n")
            if not ended and not re.search(r"\d", piece):
                raise DataError(f"{path} is not a table of numbers. Save numbers as UTF-8 CSV")
            filled = piece.strip(f"{delimiter} \n")
            if filled and not NO_CONTENT.match(piece):
                rows += ended
                # The first cell is not counted, since it may be an index.
                values += len(filled.split()) - 1 if delimiter == " " else filled.count(delimiter)
            if rows > MOST_SAMPLES + _MOST_HEADINGS or values > MOST_VALUES:
                raise DataError(
                    f"{path} is past the limits of {MOST_SAMPLES:,} rows and {MOST_VALUES:,} "
                    "values; use a part of it"
                )


def delimiter_of(lines: list[str]) -> str:
    """Judged from the last lines, where no title can mislead."""
    lines = [line.strip(" ") for line in lines if re.search(r"\d", line)]
    lines = lines[len(lines) // 2 :]
    for mark in ";\t|":
        if 2 * sum(mark in line for line in lines) > len(lines):
            return mark
    bare = [re.sub(r'"[^"]*"', "0", line) for line in lines]
    spaced = sum(bool(re.fullmatch(r"([^\s,]+(,\d\S*)?\s+)+[^\s,]+(,\d\S*)?", b)) for b in bare)
    many_commas = any(re.search(r",\S*,", line) for line in bare)
    return " " if 2 * spaced > len(lines) and not many_commas else ","


def cells_of(line: str, delimiter: str, path: Path, number: int) -> list[str]:
    """A line's cells, without the empty ones that trailing separators leave."""
    if '"' in line:
        text = line.strip() if delimiter == " " else line
        try:
            split = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise DataError(f"{path}, line {number}: {error}") from error
    else:
        split = line.split(None if delimiter == " " else delimiter)
    cells = list(map(str.strip, split))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _split_heading(rows: list[Row], path: Path, delimiter: str) -> tuple[list[Row], list[Row]]:
    """The title and header, and the body."""
    for start, (_, cells) in enumerate(rows):
        numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells if cell]
        # A first row with one mistyped value is to be refused, not skipped as a header.
        mistyped = 2 * sum(numbers) >= len(numbers) and len(cells) == len(rows[-1][1])
        if all(numbers) or mistyped:
            below = rows[start + 1 :]
            if cells[0] in _INDEX_NAMES and _counts_up(cells[1:]) and all(c[0] for _, c in below):
                start += bool(below)
            return rows[:start], rows[start:]
    last = f"; line {rows[-1][0]} is {delimiter.join(rows[-1][1])[:40]!r}" if rows else ""
    raise DataError(f"{path} has no rows of numbers{last}. Save numbers as UTF-8 CSV")


def _counts_up(cells: list[str]) -> bool:
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells))


def _has_index(header: list[str] | None, body: list[Row], width: int) -> bool:
    """pandas and R's write.csv leave the index's name blank; R's write.table leaves it out."""
    if header is None or width < 2:
        return False
    labels = [cells[0] for _, cells in body]
    if len(header) == width - 1:
        return labels == [str(n) for n in range(1, len(body) + 1)]
    return header[0] in _INDEX_NAMES and all(labels)


def _refuse_one_decimal_column(path: Path, above: list[Row], body: list[Row]) -> None:
    if above and len(above[-1][1]) == 2:
        return
    if all(len(c) == 2 and c[0].lstrip("-").isdigit() and c[1].isdigit() for _, c in body):
        raise DataError(
            f"{path}, line {body[0][0]}: {','.join(body[0][1])!r} is two whole numbers, or one "
            "with a decimal comma; add a header that names two columns, or use decimal points"
        )


def numbers_in(path: Path, lines: list[int], cells: list[list[str]], delimiter: str) -> np.ndarray:
    """The cells' values, row after row, with either decimal mark; NaN for what is not a number."""
    flat = list(chain.from_iterable(cells))
    text = "\n".join(flat)
    if "," in text:
        commas = [cell for cell in flat if "," in cell]
        # Semicolons are the sign of a locale in which the comma is decimal.
        unclear = delimiter != ";" and all(map(_THOUSANDS.fullmatch, commas))
        if unclear or "." in text:
            line = lines[flat.index(commas[0]) // len(cells[0])]
            raise DataError(
                f"{path}, line {line}: the comma in {commas[0][:40]!r} may mark decimals or "
                "thousands; save with decimal points and no thousands separator"
            )
        flat = text.replace(",", ".").split("\n")
    return np.fromiter(map(_value, flat), float, len(flat))


def _value(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
