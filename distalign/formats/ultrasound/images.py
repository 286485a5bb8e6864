"""Single 2D or 3D images in NIfTI, NRRD or MetaImage files: the header first, the pixels later."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distalign.data.patches import MAX_GRID
from distalign.errors import DataError
from distalign.formats.files import naming
from distalign.formats.itk_file import ITK_SUFFIXES, ItkHeader, read_image
from distalign.formats.nifti_file import NIFTI_SUFFIXES, is_nifti, open_nifti

IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, *ITK_SUFFIXES)


@dataclass(frozen=True, eq=False)
class Image:
    """Where an image's pixels are, on disk and in space."""

    path: Path
    shape: tuple[int, ...]  # ([depth,] row, col)
    affine: np.ndarray  # [col, row, depth, 1] -> LPS mm
    notes: tuple[str, ...] = ()

    def pixels(self) -> np.ndarray:
        values = _nifti_pixels(self.path) if is_nifti(self.path) else itk_pixels(self.path)
        if values.size != math.prod(self.shape):
            raise DataError(f"{self.path} changed while it was being read: run again")
        return values.reshape(self.shape)


def image_name(path: Path) -> str | None:
    """A file's name without its suffix, or None if it is not named as an image."""
    name = path.name
    return next((name[: -len(end)] for end in IMAGE_SUFFIXES if name.lower().endswith(end)), None)


def open_image(path: Path) -> Image:
    """Read a header. A volume of one slice is a 2D image."""
    notes: list[str] = []
    size, affine = _nifti_grid(path, notes) if is_nifti(path) else _itk_grid(path)
    if len(size) < 2 or min(size) < 1 or math.prod(size[3:]) != 1:
        raise DataError(f"{path} has size {size}: save each patch as one 2D or 3D image")
    if math.prod(size) > MAX_GRID:
        raise DataError(f"{path} has size {size}, past the limit of {MAX_GRID:,} pixels")
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise DataError(f"{path} has a spacing or orientation that is not valid: correct it")
    size = (*size, 1)[:3]
    if 1 in size:
        flat = 2 - size[::-1].index(1)
        kept = [axis for axis in range(3) if axis != flat]
        size, affine = tuple(size[axis] for axis in kept), affine[:, [*kept, flat, 3]]
    return Image(path, size[::-1], affine, tuple(notes))


def itk_header(path: Path) -> ItkHeader:
    """A header of real numbers, once the file is known to be long enough for what it claims."""
    with naming(path):
        header = ItkHeader(path)
        header.check_length()
    if header.dtype.kind not in "iuf":
        raise DataError(f"{path} holds {header.dtype}: save real numbers")
    return header


def itk_pixels(path: Path) -> np.ndarray:
    import SimpleITK as sitk

    return sitk.GetArrayFromImage(read_image(path))


def _itk_grid(path: Path) -> tuple[tuple[int, ...], np.ndarray]:
    header = itk_header(path)
    if any(key.startswith("Seq_Frame") for key in header.fields):
        raise DataError(f"{path} is a tracked sweep: end its name in .igs.mha or .igs.nrrd")
    if header.channels != 1:
        raise DataError(f"{path} has several values for each pixel: save it in grey")
    return header.size, header.affine


def _nifti_grid(path: Path, notes: list[str]) -> tuple[tuple[int, ...], np.ndarray]:
    with naming(path):
        file = open_nifti(path)
        affine = file.affine(notes)
        if file.proxy.dtype.kind not in "iuf":
            raise DataError(f"it holds {file.proxy.dtype}: save real numbers")
        file.check_length()
    return tuple(map(int, file.proxy.shape)), affine


def _nifti_pixels(path: Path) -> np.ndarray:
    with naming(path):
        file = open_nifti(path)
    return np.array(file.voxels()).T
