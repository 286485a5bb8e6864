"""An ultrasound DICOM cine as one subject. Each frame is a patch, and all are in one place."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from distalign.data.digests import digest, last_change
from distalign.data.patches import Batch, Patch, Patches
from distalign.errors import DataError
from distalign.formats.dicom_file import DEFERRED_BYTES, read_dicom
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.files import naming
from distalign.formats.ultrasound.cine_colour import luma, overlaid, tint_of
from distalign.formats.ultrasound.cine_frames import CUT_SHORT, Frames, frames_of
from distalign.formats.ultrasound.cine_regions import View, painted, slices, view_of
from distalign.formats.ultrasound.placing import Grid, corners, footprint, grid_around, on_grid
from distalign.formats.ultrasound.sector import changes, cine_sector

_BATCH = 16
_SURVEYED = 64  # frames, spread over the cine: every worker decodes them to find the sector
_TINT_SIDE = 128  # pixels along each side of a frame from which the tint is learnt, at most
_READING_BYTES = 80  # for a pixel of the screen: a frame in colour, and what finds the sector
_MOST_STRAY = 0.1  # of the echoes: JPEG's blocks spill a few over a region's edge


def open_cine(path: Path, spacing: float | None, notes: tuple[str, ...] = ()) -> Patches:
    """The frames in the file's order, which is that of time, on the grid of their 2D region."""
    with naming(path):
        frames, view = _header(path)
        grid = _grid(view, spacing)
    runs = [range(n, min(n + _BATCH, frames.count)) for n in range(0, frames.count, _BATCH)]
    reading = _READING_BYTES * math.prod(frames.shape) + (0 if frames.seekable else frames.stamp[0])
    colour = "Values are brightness; colour Doppler and coloured graphics are masked out."
    return Patches(
        count=frames.count,
        shape=grid.shape,
        affine=grid.affine,
        batches=[Batch(run, _Loader(frames, view, grid, run)) for run in runs],
        notes=(
            "Each patch is a frame of a cine. Positions are the screen's, not the patient's.",
            *view.notes,
            "The mask is the cine's scan sector, without marks that are burned into it.",
            *([colour] if frames.coloured else []),
            *notes,
        ),
        fingerprint=digest(frames.stamp, spacing),
        touched=last_change(path),
        footprint=footprint([(view.shape, view.affine)], grid, reading),
        cine=True,
        interpolated=bool(spacing),
    )


def _header(path: Path) -> tuple[Frames, View]:
    try:
        header = read_dicom(path, defer_size=DEFERRED_BYTES)
        return frames_of(path, header), view_of(header)
    except (DataError, PermissionError):
        raise
    except Exception as error:  # pydicom has no one error, and its words may quote the header
        raise_if_out_of_memory(error)
        raise DataError(CUT_SHORT) from error


def _grid(view: View, spacing: float | None) -> Grid:
    if not spacing:
        return Grid(view.shape, view.affine)
    if not view.calibrated:
        raise DataError("its pixel size is unknown, so it has no grid in mm: leave out --spacing")
    lattice = view.affine
    lattice[0, 0] = lattice[1, 1] = spacing
    return grid_around(corners(view.shape, view.affine), lattice, 2)


@dataclass(frozen=True, eq=False)
class _Loader:
    frames: Frames
    view: View
    grid: Grid
    numbers: range

    def __call__(self) -> Iterator[Patch]:
        sector, tint = _survey(self.frames, self.view)
        for screen in self.frames.read(self.numbers):
            frame = screen[slices(self.view.box)]
            mask = sector if tint is None else sector & ~overlaid(frame, tint)
            yield on_grid(luma(frame), mask, self.view.affine, self.grid)


@lru_cache(maxsize=8)  # a cine's batches follow one another, and each needs the same survey
def _survey(frames: Frames, view: View) -> tuple[np.ndarray, np.ndarray | None]:
    """The sector within the view's box, and the tint of the echoes if they are in colour."""
    box, step = slices(view.box), math.ceil(max(view.shape) / _TINT_SIDE)
    numbers = np.linspace(0, frames.count - 1, min(frames.count, _SURVEYED)).round().astype(int)
    samples = []

    def brightness() -> Iterator[np.ndarray]:
        for screen in frames.read(numbers.tolist()):
            samples.append(screen[box][::step, ::step].astype(np.uint8))
            yield luma(screen)

    echoes, marks = changes(brightness())
    free = ~painted(view.covered, frames.shape)
    sector = cine_sector((echoes & free)[box], (marks | ~free)[box])
    with naming(frames.path):
        _check_in_regions(echoes & free, view)
        if not sector.any():
            raise DataError("no scan sector is found, since its picture is blank or frozen")
    if not frames.coloured:
        return sector, None
    return sector, tint_of(np.array(samples)[:, sector[::step, ::step]].astype(np.float32))


def _check_in_regions(echoes: np.ndarray, view: View) -> None:
    """An enlarged picture still holds its old regions, but its echoes run on past their edges."""
    if not view.declared:
        return
    parts, _ = ndimage.label(echoes)
    own = echoes & np.isin(parts, np.unique(parts[slices(view.box)]))
    if (own & ~painted(view.declared, echoes.shape)).sum() > _MOST_STRAY * own.sum():
        raise DataError(
            "its echoes reach well outside its ultrasound region, so it may have been resized "
            "and its pixel size cannot be trusted: give the original file"
        )
