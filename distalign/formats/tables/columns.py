"""The columns of a recording, which holds numbers and clock times among cells of any other kind."""

from __future__ import annotations

import gzip
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distalign.errors import DataError
from distalign.formats.tables.numbers import (
    LINES_SAMPLED,
    NO_CONTENT,
    NUMBER,
    cells_of,
    delimiter_of,
    numbers_in,
)
from distalign.formats.tables.sample_times import CLOCK, UNIT, clock_seconds, rises, stated_unit

MOST_ROWS = 4_000_000  # over an hour at 1 kHz
MOST_BYTES = 2**27  # unzipped
_BATCH_CELLS = 100_000  # held as text at a time
# The spaces in a date with its time do not separate columns.
_SPACED_CLOCK = re.compile(r"(\d[-/. ]\w+[-/. ]\d+ +)?\d+:\d\d[:.\d]*( [AP]M)?", re.IGNORECASE)
_TIME = re.compile(r"t|.*(time|zeit|temps|tiempo|tempo|tijd|clock|date|elapsed).*")
_NO_CELLS = re.compile(r"[\s,;|]*")


@dataclass(frozen=True)
class Column:
    """One column below the title and header."""

    number: int  # its place in the file, from 1
    name: str  # with its unit; empty if there is no header
    values: np.ndarray  # (row,), NaN where a cell is something else
    clock: bool  # whether the values are seconds, from times of day or durations

    @property
    def words(self) -> list[str]:
        """The words of its name, in lower case."""
        return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", self.name).lower())

    @property
    def unit_s(self) -> float | None:
        """The seconds in one of its units, if it is a clock or its name states a unit of time."""
        return 1.0 if self.clock else stated_unit(self.words)

    @property
    def is_time(self) -> bool:
        """Whether its cells or its name say that it holds times."""
        return bool(self.unit_s) or self.is_named(_TIME)

    def is_named(self, form: re.Pattern[str]) -> bool:
        """Whether a word of its name has this form."""
        return any(map(form.fullmatch, self.words))


def read_columns(path: Path, *, of_times: bool = False) -> list[Column]:
    """The columns that hold numbers or clock times. The last rows show which those are.

    A file `of_times` needs no signal, so there a rising `3,84` may well be one number.
    """
    lines = _lines(path)
    filled = [n for n, line in enumerate(lines) if not _NO_CELLS.fullmatch(line)]
    content = [n for n in filled if not NO_CONTENT.match(lines[n])]
    last = content[-LINES_SAMPLED:]
    delimiter = delimiter_of([_SPACED_CLOCK.sub("0", lines[n]) for n in last])
    if delimiter == "," and _is_one_decimal_column(path, [lines[n] for n in content], of_times):
        delimiter = ";"

    def cells(n: int) -> list[str]:
        return cells_of(lines[n].lstrip("#"), delimiter, path, n + 1)

    clocks = _kinds([cells(n) for n in last[len(last) // 2 :]])

    def count(row: list[str]) -> int:
        return sum(_kind(row[k]) == clock for k, clock in clocks.items() if k < len(row))

    start = next((n for n in content if clocks and count(cells(n)) == len(clocks)), None)
    if start is None:
        raise DataError(f"{path} has no columns of plain numbers. Save the signal as UTF-8 CSV")
    above = [n for n in filled if n < start and not count(cells(n))][-2:]
    header = _header([cells(n) for n in above], cells(start), max(clocks) + 1)
    repeated = {lines[n] for n in above}
    body = [n for n in content if n >= start and lines[n] not in repeated]

    parts: dict[int, list[np.ndarray]] = {k: [] for k in clocks}
    numeric = [k for k, clock in clocks.items() if not clock]
    padding = [""] * (max(clocks) + 1)
    for batch in np.array_split(body, 1 + len(body) * len(padding) // _BATCH_CELLS):
        rows = [cells(n) + padding for n in batch.tolist()]
        for k in clocks.keys() - numeric:
            parts[k].append(clock_seconds([row[k] for row in rows]))
        grid = [[row[k] for k in numeric] for row in rows]
        numbers = numbers_in(path, (batch + 1).tolist(), grid, delimiter).reshape(len(rows), -1)
        for k, values in zip(numeric, numbers.T, strict=True):
            parts[k].append(values)
    # A unit after each value, as in `640 ms`, counts as one in the heading.
    units = [cell if UNIT.fullmatch(cell) else "" for cell in [*cells(start)[1:], ""]]
    names = [f"{name} {unit}".strip() for name, unit in zip(header or padding, units, strict=False)]
    return [
        Column(k + 1, names[k], np.concatenate(parts[k]), clock)
        for k, clock in sorted(clocks.items())
    ]


def _lines(path: Path) -> list[str]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from error
    if len(raw) > MOST_BYTES or max(map(raw.count, (b"\n", b"\r"))) > MOST_ROWS:
        raise DataError(
            f"{path} is past the limits of {MOST_ROWS:,} rows and {MOST_BYTES >> 20} MiB; "
            "use the part that covers the scan, or fewer samples a second"
        )
    return raw.decode("utf-8-sig", "replace").replace("\N{MINUS SIGN}", "-").splitlines()


def _kind(cell: str) -> bool | None:
    """True for a clock time, false for a number, and None for anything else."""
    if NUMBER.fullmatch(cell) and not cell[-1].isalpha() and cell.count(".") < 2:  # no NaN or date
        return False
    return True if CLOCK.search(cell) else None


def _kinds(rows: list[list[str]]) -> dict[int, bool]:
    """The columns in which at least half of these rows hold values, and whether they are clocks."""
    found = Counter((k, _kind(cell)) for row in rows for k, cell in enumerate(row))
    return {k: kind for (k, kind), n in found.items() if kind is not None and 2 * n >= len(rows)}


def _header(above: list[list[str]], first: list[str], width: int) -> list[str]:
    """The names in the row above the values, or in the two above if the lower one holds units."""
    names = above[-1] if above else []
    if len(above) == 2 and len(above[0]) >= width and any(map(UNIT.fullmatch, names)):
        units = names + [""] * len(above[0])
        return [f"{name} {unit}".strip() for name, unit in zip(above[0], units, strict=False)]
    if len(names) == width - 1 > 1 and first[0] == "1":  # R does not name its row numbers
        return ["", *names]
    return names if len(names) >= width else []


def _is_one_decimal_column(path: Path, lines: list[str], of_times: bool) -> bool:
    """Whether lines such as `0,51` are one number each, and not two."""
    form = re.compile(r"\s*([-+]?\d+)(,\d+([eE][-+]?\d+)?)?\s*")
    last = [form.fullmatch(line) for line in lines[len(lines) // 2 :][-LINES_SAMPLED:]]
    if not any(one and one[2] for one in last) or 2 * sum(map(bool, last)) < len(last):
        return False
    start = next(n for n, line in enumerate(lines) if form.fullmatch(line))
    whole = np.array([float(one[1]) for one in last if one])
    if not of_times and rises(whole) and np.median(np.diff(whole)) > 0:
        return False  # they are times, and a signal follows
    if start:
        return "," not in lines[start - 1]
    raise DataError(
        f"{path}: {lines[0][:40]!r} is two whole numbers, or one with a decimal comma; add a "
        "header that names each column, or use decimal points"
    )
