"""4D NRRD files in. Geometry follows the format's own specification, of which ITK reads a part."""

from __future__ import annotations

import io
import math
import re
import warnings
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from distalign.data.stack import Stack, check_size
from distalign.errors import DataError
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.found import Found, Unwanted
from distalign.formats.itk_file import check_length
from distalign.formats.mr.placement import LPS_ASSUMED, ascending
from distalign.formats.mr.text_headers import (
    NOT_REAL_4D,
    ONE_VOLUME,
    find_with_header,
    untimed_stack,
)

NRRD_SUFFIXES = (".nrrd", ".nhdr")
_TO_LPS = {"r": -1, "l": 1, "a": -1, "p": 1, "s": 1}
_UNITS = {
    "|mm|millimet(er|re)s?": 1.0,
    "cm|centimet(er|re)s?": 10.0,
    "m|met(er|re)s?": 1000.0,
    "um|microns?": 1e-3,
}
_OF_SPACE, _OF_TIME = {"domain", "space", "???", "none"}, {"time", "list", "vector"}
_KIND_OF_IMAGE = re.compile(r"Flip|Echo|Inversion|Repetition|B-?value", re.IGNORECASE)

nrrd.reader.ALLOW_DUPLICATE_FIELD = True  # 3D Slicer has written such files


def find_nrrd(path: Path) -> Found:
    """The scan in a NRRD file. Raises `Unwanted` if it is not a time series."""
    return find_with_header(path, _read_header)


@dataclass(frozen=True)
class _Loader:
    path: Path
    axes: tuple[int, ...]  # of the file: slice, frame, row, col
    backwards: bool

    def __call__(self) -> np.ndarray:
        try:
            with warnings.catch_warnings(action="ignore"):
                voxels = nrrd.read(str(self.path))[0].transpose(self.axes)
        except (nrrd.NRRDError, OSError, ValueError, EOFError, zlib.error) as error:
            raise_if_out_of_memory(error)
            raise DataError(f"{self.path} is damaged or cut short: copy it again") from error
        return np.array(
            voxels[:: -1 if self.backwards else 1], voxels.dtype.newbyteorder("="), order="C"
        )


def _read_header(path: Path, key: str) -> Stack:
    try:
        with warnings.catch_warnings(action="ignore"):
            header = nrrd.read_header(str(path))
        size, dtype = list(map(int, header["sizes"])), _dtype(header)
    except (nrrd.NRRDError, ValueError, KeyError, IndexError, StopIteration) as error:
        raise DataError("this is not a readable NRRD file") from error
    if len(size) < 4:
        raise Unwanted(ONE_VOLUME)
    frame = _time_axis(header, len(size))
    if size[frame] == 1:
        raise Unwanted(ONE_VOLUME)
    col, row, through = (axis for axis in range(4) if axis != frame)
    shape = (size[through], size[frame], size[row], size[col])
    check_size(shape)
    check_length(path, math.prod(size) * dtype.itemsize, header.get("encoding") == "raw")
    notes: list[str] = []
    affine, backwards = ascending(_affine(header, [col, row, through], notes), shape[0], notes)
    load = _Loader(path, (through, frame, row, col), backwards)
    stack = untimed_stack(path, key, shape, dtype, affine, load, notes)
    stated = header.get("thicknesses", [np.nan] * 4)[through]
    thickness = float(stated * _millimetres(header, [col, row, through])[2])
    return replace(stack, thickness_mm=thickness if thickness > 0 else None)


def _dtype(header: dict[str, Any]) -> np.dtype:
    """pynrrd names it only for data that it has read, so it is given one blank voxel."""
    blank = {"type": header["type"], "dimension": 1, "sizes": np.ones(1, int), "encoding": "ascii"}
    return nrrd.read_data(blank, io.BytesIO(b"0")).dtype


def _time_axis(header: dict[str, Any], count: int) -> int:
    """The one whose kind says so, or that has no direction in space; or else the last."""
    kinds = [kind.lower() for kind in header.get("kinds", ["???"] * count)]
    if count > 4 or len(kinds) != count or not set(kinds) <= _OF_SPACE | _OF_TIME:
        raise DataError(NOT_REAL_4D)
    if any(key.startswith("DWMRI_gradient") for key in header):
        raise DataError(
            "its volumes differ in b-value or direction, so they are not a series in time"
        )
    if _KIND_OF_IMAGE.search(name := header.get("MultiVolume.FrameIdentifyingDICOMTagName", "")):
        raise DataError(f"its volumes differ in {name[:40]}, so they are not a series in time")
    stated = {axis for axis, kind in enumerate(kinds) if kind in _OF_TIME}
    if "space directions" in header:
        stated |= {axis for axis, own in enumerate(_directions(header)) if not own[:3].any()}
    elif "space" in header or "space dimension" in header:
        raise DataError("it names a space, but gives no `space directions`")
    if len(stated) > 1:
        raise DataError("it does not have three axes of space and one of time")
    return stated.pop() if stated else 3


def _directions(header: dict[str, Any]) -> np.ndarray:
    return np.nan_to_num(np.array(header["space directions"], float))


def _affine(header: dict[str, Any], axes: list[int], notes: list[str]) -> np.ndarray:
    affine, space = np.eye(4), header.get("space", "").lower()
    letters = "".join(word[0] for word in space.split("-")) if "-" in space else space
    if "space directions" in header:
        directions = _directions(header)
        if (
            directions.shape[1] < 3
            or directions[axes, 3:].any()
            or np.delete(directions, axes, 0)[:, :3].any()
        ):
            raise DataError(
                "its fourth axis is not time: save it with three axes of space and one of time"
            )
        affine[:3, :3] = directions[axes, :3].T
        affine[:3, 3] = np.nan_to_num(header.get("space origin", np.zeros(3))[:3])
    else:
        affine[:3] = _by_axis(header, axes)
    affine[:3] *= _millimetres(header, axes)[:, None]
    if letters[:3] in ("ras", "las", "lps"):
        affine[:3] *= [[_TO_LPS[letter]] for letter in letters[:3]]
    else:
        notes.append(LPS_ASSUMED)
    return affine


def _by_axis(header: dict[str, Any], axes: list[int]) -> np.ndarray:
    """The (3, 4) affine of a file with no space, whose axes each state their spacing or ends."""
    spacing, low, high = (
        np.take(header.get(key, np.full(4, np.nan)), axes)
        for key in ("spacings", "axis mins", "axis maxs")
    )
    centring = header.get("centerings") or header.get("centers", "cell " * 4).split()
    cells = np.take(centring, axes) != "node"
    steps = np.maximum(np.take(header["sizes"], axes) - 1 + cells, 1)
    spacing = np.nan_to_num(np.where(np.isnan(spacing), (high - low) / steps, spacing), nan=1)
    return np.c_[np.diag(spacing), np.nan_to_num(low + cells * spacing / 2)]


def _millimetres(header: dict[str, Any], axes: list[int]) -> np.ndarray:
    """In the unit of each direction in space."""
    units = header.get("space units") or np.take(header.get("units") or [""] * 4, axes)
    sizes = [
        mm for unit in units[:3] for form, mm in _UNITS.items() if re.fullmatch(form, unit.lower())
    ]
    if len(sizes) < 3:
        raise DataError("its unit of length is not known: save it in mm")
    return np.array(sizes)
