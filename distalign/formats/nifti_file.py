"""What every reader asks of a NIfTI file: its header, its place in the patient and its voxels."""

from __future__ import annotations

import gzip
import io
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.volumeutils import apply_read_scaling, array_from_file

from distalign.data.geometry import LPS_TO_RAS
from distalign.errors import DataError
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.files import BEST_GZIP_RATIO

NIFTI_SUFFIXES = (".nii", ".nii.gz")
_MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 1e-3, "unknown": 1.0}


@dataclass(frozen=True, eq=False)
class NiftiFile:
    """A file's header. Its axes are the file's, with columns first."""

    path: Path
    header: nib.Nifti1Header
    proxy: ArrayProxy
    sform: np.ndarray | None
    qform: np.ndarray | None

    @property
    def unit(self) -> str:
        """Of length."""
        try:
            return self.header.get_xyzt_units()[0]
        except KeyError:
            raise DataError("its xyzt_units name no known unit: correct them") from None

    def affine(self, notes: list[str]) -> np.ndarray:
        """Voxels to LPS mm."""
        affine = LPS_TO_RAS @ self.to_ras(notes)
        affine[:3] *= _MILLIMETRES[self.unit]
        return affine

    def to_ras(self, notes: list[str]) -> np.ndarray:
        """The sform or the qform, whichever is to be believed, in the header's unit of length."""
        sform, qform = self.sform, self.qform
        if sform is None:
            if qform is None:
                raise DataError("it has no sform or qform, so its orientation is unknown: set one")
            return qform
        if qform is not None:
            if np.linalg.det(sform) * np.linalg.det(qform) < 0:
                raise DataError(
                    "its sform and qform are mirror images: clear the one that is wrong"
                )
            if not np.allclose(sform, qform, atol=0.01):
                notes.append("The sform and the qform differ; the sform is used.")
        return sform

    def check_length(self) -> None:
        """Refuse a file too short for the voxels that its header describes."""
        path, proxy = self.path, self.proxy
        needed = proxy.offset + math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize
        if path.stat().st_size * (BEST_GZIP_RATIO if is_zipped(path) else 1) < needed:
            raise DataError(
                f"it is cut short: its header describes {needed:,} bytes. Copy it again"
            )

    def voxels(self) -> np.ndarray:
        """All of them, rescaled. They may be mapped from the file."""
        return apply_read_scaling(stored_voxels(self.proxy), self.proxy.slope, self.proxy.inter)


def open_nifti(path: Path) -> NiftiFile:
    """Read a header. The error does not name the file."""
    try:
        image: Any = nib.load(path)
        header = image.header
        forms = header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]
        return NiftiFile(path, header, image.dataobj, *forms)
    except Exception as error:  # nibabel has no one error for a malformed file
        raise_if_out_of_memory(error)
        raise DataError(f"this is not a readable NIfTI file ({error})") from error


def stored_voxels(proxy: ArrayProxy) -> np.ndarray:
    """A file's voxels before any rescaling, mapped if it is not compressed."""
    path = Path(str(proxy.file_like))
    try:
        with gzip.open(path) if is_zipped(path) else path.open("rb") as file:
            stored = array_from_file(proxy.shape, proxy.dtype, file, proxy.offset, mmap="r")
            # gzip compares its checksum only at the end. What lies before that is not bounded by
            # the header, so it is not held.
            file.seek(0, io.SEEK_END)
    except (OSError, EOFError, zlib.error) as error:
        raise_if_out_of_memory(error)
        raise DataError(f"{path} is damaged or cut short ({error}): copy it again") from error
    return stored


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def nifti_stem(path: Path) -> str:
    return path.name[: path.name.lower().rindex(".nii")]


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{nifti_stem(path)}.json")
