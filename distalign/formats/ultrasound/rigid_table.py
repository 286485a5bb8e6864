"""A table that gives each image file a rigid transform, from its own LPS mm to the common ones."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from distalign.errors import DataError, UsageError
from distalign.formats.tables.text import has_extra_cells, plain_text, read_table
from distalign.formats.ultrasound.images import image_name

_FILE_COLUMNS = ("filename", "file name", "file_name", "name", "path", "image", "volume", "patch")
_MOTION = re.compile(r"(?:(t)([xyz])(?:[ _(\[]+mm)?|(r)([xyz])(?:[ _(\[]+(deg|rad)[a-z]*)?)[)\]]?")
_ENTRY = re.compile(r"[a-z]*_?(\d)[_,]?(\d)?")
_LAYOUTS = "m11 to m34 or m44; or tx, ty, tz (mm) with rx, ry, rz (degrees); or tx, ty, rz in 2D"
_RIGID = 2e-3  # admits a rotation written to three decimals


class RigidTable:
    """A row is interpreted only when asked for, so a wrong one stops one subject."""

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self._path = path
        self._column, self._rows = _read(path)
        self._text = path.read_text("utf-8-sig", "surrogateescape").split("\n")
        named: dict[tuple[str, ...], list[int]] = {}
        for line, row in self._rows.items():
            cell = Path(plain_text(row[self._column]).replace("\\", "/"))
            named.setdefault(cell.parts, []).append(line)
        self._lines: dict[Path, list[int]] = {}
        self._folders: dict[int, set[Path]] = {}
        # An export numbers the patches, since their files' names are not stored.
        self._numbered, self._named = self._column == "patch", len(named)
        self._numbered &= all("".join(parts).isdecimal() for parts in named)
        numbers: dict[Path, Iterator[int]] = defaultdict(count)
        for file in files:
            forms = file.parts, (*file.parent.parts, image_name(file) or "")
            endings = [form[n:] for n in range(len(file.parts)) for form in forms]
            if self._numbered:
                endings = [(str(next(numbers[file.parent])),)]
            self._lines[file] = [line for ending in endings for line in named.get(ending, [])]
            for line in self._lines[file]:
                self._folders.setdefault(line, set()).add(file.parent)

    def transforms(self, files: Sequence[Path]) -> np.ndarray:
        """(file, 4, 4) for one folder. NaN for a patch that a fusion left out."""
        if self._numbered and self._named != len(files):
            raise DataError(
                f"{self._path} numbers {self._named} patches, and {files[0].parent} has "
                f"{len(files)}: give the folder that it was made from"
            )
        return np.array([self._transform(file) for file in files])

    def _transform(self, file: Path) -> np.ndarray:
        lines = self._lines[file]
        if not lines:
            raise DataError(f"{self._path} has no row for {file}: add one, or move the file away")
        if len(lines) > 1:
            raise DataError(f"{self._path} names {file} on lines {sorted(lines)}: keep one")
        line = lines[0]
        try:
            if len(self._folders[line]) > 1 and self._numbered:
                raise ValueError("patches are numbered within one subject: give its folder alone")
            if len(self._folders[line]) > 1:
                raise ValueError(f"several subjects have a {file.name!r}: put its folder before it")
            _check_width(self._text[line - 1], len(self._rows[line]))
            if self._rows[line].get("left_out", "").lower() in ("1", "true", "yes"):
                return np.full((4, 4), np.nan)
            return _rigid(_matrix(self._rows[line]))
        except ValueError as error:
            raise DataError(f"{self._path}, line {line}: {error}") from error


def _read(path: Path) -> tuple[str, dict[int, dict[str, str]]]:
    try:
        return "file", read_table(path, ["file"])
    except UsageError:
        for column in _FILE_COLUMNS:
            with suppress(UsageError):
                return column, read_table(path, [column])
        raise


def _check_width(text: str, columns: int) -> None:
    if has_extra_cells(text, columns):
        raise ValueError("it has more values than the header has names: use decimal points")


def _matrix(row: dict[str, str]) -> np.ndarray:
    motion = {}
    for name, cell in row.items():
        if match := _MOTION.fullmatch(name):
            value = _number(name, cell)
            motion[name[:2]] = math.degrees(value) if match[5] == "rad" else value
    numbered = sorted(
        (int("".join(match.groups(""))), name) for name in row if (match := _ENTRY.fullmatch(name))
    )
    matrix, shifts, turns = np.eye(4), ["tx", "ty", "tz"], ["rx", "ry", "rz"]
    if len(numbered) in (12, 16) and not motion:
        matrix.flat[: len(numbered)] = [_number(name, row[name]) for _, name in numbered]
        return matrix
    if len(numbered) == 9 and set(motion) == set(shifts):
        matrix[:3, :3] = np.reshape([_number(name, row[name]) for _, name in numbered], (3, 3))
    elif set(motion) in ({*shifts, *turns}, {"tx", "ty", "rz"}) or (
        set(motion) in (set(shifts), {"tx", "ty"}) and len(row.keys() - {""}) == len(motion) + 1
    ):  # beside translations alone, an unknown column may be a rotation
        angles = [motion.get(name, 0) for name in turns]
        matrix[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    else:
        raise ValueError(f"the columns are not a transform: name them {_LAYOUTS}")
    matrix[:3, 3] = [motion.get(name, 0) for name in shifts]
    return matrix


def _number(name: str, cell: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))):
            return value
    raise ValueError(f"{name} is {cell[:40]!r}, which is not a finite number")


def _rigid(matrix: np.ndarray) -> np.ndarray:
    if not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise ValueError("the matrix does not end in 0 0 0 1: write it row by row")
    turn = matrix[:3, :3]
    if np.abs(turn.T @ turn - np.eye(3)).max() > _RIGID or np.linalg.det(turn) < 0:
        raise ValueError("the matrix is not rigid: it scales, shears or mirrors")
    return matrix
