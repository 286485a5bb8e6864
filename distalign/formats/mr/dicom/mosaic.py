"""Siemens' mosaics and United Imaging's grids: one image that holds a volume's slices as tiles."""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom

from distalign.data.stack import MAX_SLICES
from distalign.formats.dicom_file import read_dicom
from distalign.formats.found import Unwanted

TILED = frozenset({"MOSAIC", "VFRAME"})  # in ImageType
_UIH_SLICES = (0x0065, 0x51, "Image Private Header")  # a sequence with an item for each tile


class Tile(NamedTuple):
    corner: tuple[int, int]
    shape: tuple[int, int]
    position: tuple[float, ...]  # of its first pixel, LPS mm
    delay_s: float  # after the file's acquisition time; 0 if unknown
    time: str = ""  # of day, if it has its own


def tiles(path: Path) -> list[Tile]:
    """The slices of a file whose ImageType is `TILED`."""
    with warnings.catch_warnings(action="ignore"):  # they would quote the patient's fields
        dataset = read_dicom(path, stop_before_pixels=True)
        return _of_a_grid(dataset) if "VFRAME" in dataset.ImageType else _of_a_mosaic(dataset)


def _across(count: int) -> int:
    """The tiles along a row."""
    if count > MAX_SLICES:
        raise Unwanted(f"a mosaic of {count:,} slices, past the limit of {MAX_SLICES:,}")
    return math.ceil(math.sqrt(count))


def _tile_shape(dataset: pydicom.Dataset, down: int, across: int) -> tuple[int, int]:
    if dataset.Rows % down or dataset.Columns % across:
        raise ValueError(f"{down} x {across} tiles do not fit the mosaic")
    return dataset.Rows // down, dataset.Columns // across


def _of_a_grid(dataset: pydicom.Dataset) -> list[Tile]:
    try:
        items = dataset.get_private_item(*_UIH_SLICES).value
        positions = [tuple(map(float, item.ImagePositionPatient)) for item in items]
    except (KeyError, AttributeError):
        raise Unwanted(
            "a United Imaging grid that has lost the header which places its slices"
        ) from None
    side = _across(len(items))
    rows, cols = _tile_shape(dataset, math.ceil(len(items) / side), side)
    times = [
        item.get("AcquisitionTime") or item.get("AcquisitionDateTime", "")[8:] for item in items
    ]
    return [
        Tile((n // side * rows, n % side * cols), (rows, cols), position, 0, str(time))
        for n, (position, time) in enumerate(zip(positions, times, strict=True))
    ]


def _of_a_mosaic(dataset: pydicom.Dataset) -> list[Tile]:
    from nibabel.nicom import csareader  # which warns on import

    csa = csareader.get_csa_header(dataset)
    count = csareader.get_n_mosaic(csa) if csa else None
    normal = csareader.get_slice_normal(csa) if csa else None
    if not count or normal is None or not dataset.get("SpacingBetweenSlices"):
        raise Unwanted("a Siemens mosaic that has lost the header which places its slices")
    side = _across(count)
    rows, cols = _tile_shape(dataset, side, side)
    across, down = np.array(dataset.ImageOrientationPatient, float).reshape(2, 3)
    row_mm, col_mm = map(float, dataset.PixelSpacing)
    # The stated position is that of the whole mosaic, centred on the first slice.
    first = np.array(dataset.ImagePositionPatient, float) + (side - 1) / 2 * (
        across * cols * col_mm + down * rows * row_mm
    )
    step = normal * abs(float(dataset.SpacingBetweenSlices))
    delays = csa["tags"].get("MosaicRefAcqTimes", {}).get("items", [])
    return [
        Tile(
            (n // side * rows, n % side * cols),
            (rows, cols),
            tuple((first + n * step).tolist()),
            delays[n] / 1000 if len(delays) == count else 0.0,
        )
        for n in range(count)
    ]
