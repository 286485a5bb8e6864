"""4D NIfTI files, with their BIDS sidecars."""

from __future__ import annotations

import gzip
import io
import math
import re
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.volumeutils import array_from_file

from distalign.data.digests import digest, last_change
from distalign.data.geometry import LPS_TO_RAS
from distalign.data.origin import Origin
from distalign.data.stack import Block, Stack, check_size
from distalign.errors import DataError
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.files import read_sidecar
from distalign.formats.found import BEST_GZIP_RATIO, Found, Unwanted, ascending, samples, stamp
from distalign.formats.mr.nifti_timing import frame_times

NIFTI_SUFFIXES = (".nii", ".nii.gz")
MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 1e-3, "unknown": 1.0}
# As BIDS and dcm2niix name them.
NOT_MAGNITUDE = re.compile(
    r"_part-(phase|real|imag)(_|$)|^sub-.*_(phase(diff|\d)?|fieldmap)$"
    r"|_(ph(Mag)?|real|imaginary|fieldmaphz)(_[te]\d+)*$"
)
_PHASE_TYPES = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY", "FIELDMAPHZ", "FIELD_MAP"}
_FOR_EACH_VOLUME = ("EchoTime", "InversionTime", "FlipAngle", "PostLabelingDelay")


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{_stem(path)}.json")


def find_nifti(path: Path) -> Found:
    """The scan in a NIfTI file. Raises `Unwanted` if it is not a magnitude time series."""
    name = _stem(path)
    sampled = samples(path)
    key = digest(name, sampled)
    origin = Origin.of_path(path, key, digest(sampled))
    return Found.of(name, path, origin, lambda: _read_header(path, key))


def stored_voxels(proxy: ArrayProxy) -> np.ndarray:
    """A file's voxels before any rescaling, mapped if it is not compressed."""
    path = Path(str(proxy.file_like))
    try:
        with gzip.open(path) if _is_zipped(path) else path.open("rb") as file:
            stored = array_from_file(proxy.shape, proxy.dtype, file, proxy.offset, mmap="r")
            # gzip compares its checksum only at the end. What lies before that is not bounded by
            # the header, so it is not held.
            file.seek(0, io.SEEK_END)
    except (OSError, EOFError, zlib.error) as error:
        raise_if_out_of_memory(error)
        raise DataError(f"{path} is damaged or cut short ({error}): copy it again") from error
    return stored


@dataclass(frozen=True)
class _Loader:
    proxy: ArrayProxy
    dtype: np.dtype
    axes: tuple[int, int, int, int]  # of the file: slice, frame, row, col
    backwards: bool
    slices: range

    def __call__(self) -> np.ndarray:
        stored = stored_voxels(self.proxy).reshape((*self.proxy.shape[:3], -1), order="F")
        ordered = stored.transpose(self.axes)[:: -1 if self.backwards else 1]
        block = np.array(ordered[self.slices.start : self.slices.stop], self.dtype, order="C")
        if _is_rescaled(self.proxy):
            block *= float(self.proxy.slope)
            block += float(self.proxy.inter)
        return block


def _is_rescaled(proxy: ArrayProxy) -> bool:
    return (proxy.slope, proxy.inter) != (1, 0)


def _read_header(path: Path, key: str) -> Stack:
    try:
        image: Any = nib.load(path)
        header, proxy = image.header, image.dataobj
        unit = header.get_xyzt_units()[0]
        sform, qform = header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]
    except Exception as error:  # nibabel has no one error for a malformed file
        raise DataError(f"this is not a readable NIfTI file ({error})") from error
    size = tuple(map(int, proxy.shape))
    if len(size) < 4 or math.prod(size[3:]) == 1:
        raise Unwanted("a NIfTI file of one volume, where a 4D series is needed")
    sidecar = read_sidecar(sidecar_of(path))
    _check_kind(path, sidecar, header)
    # ITK puts a series on the fifth axis, as the components of one volume.
    if math.prod(size[3:]) != max(size[3:]) or proxy.dtype.kind not in "iuf":
        raise DataError(f"it holds {proxy.dtype} of shape {size}; save real numbers in 4D")

    through, notes = _slice_axis(header, sidecar)
    col, row = (axis for axis in range(3) if axis != through)
    shape = (size[through], max(size[3:]), size[row], size[col])
    check_size(shape)
    check_length(path, proxy)

    affine = LPS_TO_RAS @ placement(sform, qform, notes)[:, [col, row, through, 3]]
    affine[:3] *= MILLIMETRES[unit]
    if unit == "unknown":
        notes.append("The header gives no unit of length; millimetres are assumed.")
    time, time_note = frame_times(header, sidecar, *shape[:2])
    affine, backwards = ascending(affine, shape[0], notes)
    if backwards and time is not None:
        time = time[::-1].copy()

    thickness = sidecar.get("SliceThickness")
    dtype = np.dtype("float32") if _is_rescaled(proxy) else proxy.dtype.newbyteorder("=")
    loader = partial(_Loader, proxy, dtype, (through, 3, row, col), backwards)
    # One slice can be read alone only if it lies in runs of an uncompressed file.
    length = shape[0] if _is_zipped(path) or through != 2 else 1
    runs = [range(start, start + length) for start in range(0, shape[0], length)]
    return Stack(
        shape=shape,
        dtype=dtype,
        affine=affine,
        blocks=[Block(run, loader(run)) for run in runs],
        valid=np.ones(shape[:2], bool),
        time=time,
        thickness_mm=thickness
        if isinstance(thickness, int | float) and 0 < thickness < np.inf
        else None,
        notes=(*notes, time_note),
        fingerprint=digest(key, stamp(path), sidecar),
        touched=last_change(path),
    )


def _check_kind(path: Path, sidecar: dict[str, Any], header: nib.Nifti1Header) -> None:
    """It must hold one kind of magnitude image. The sidecar's word outweighs the file's name."""
    stated = sidecar.get("ImageType", [])
    words = stated if isinstance(stated, list) else str(stated).split("\\")
    types = {str(one).upper() for one in (*words[2:], sidecar.get("ComplexImageComponent"))}
    named_so = NOT_MAGNITUDE.search(_stem(path)) and types.isdisjoint({"M", "MAGNITUDE"})
    if named_so or types & _PHASE_TYPES:
        raise Unwanted("a phase, real or imaginary image")
    if header.get_intent()[0] == "displacement vector":
        raise Unwanted("a displacement field")
    varying = [
        key
        for key in _FOR_EACH_VOLUME
        if isinstance(own := sidecar.get(key), list) and len(set(map(str, own))) > 1
    ]
    for suffix, name in ((".bval", "b-value"), (".bvec", "diffusion direction")):
        if (table := sidecar_of(path).with_suffix(suffix)).is_file():
            rows = table.read_text("latin-1").splitlines()
            rows = [" ".join(rows)] if suffix == ".bval" else rows
            varying += [name] * any(len(set(row.split())) > 1 for row in rows)
    if varying:
        raise DataError(
            f"its volumes differ in {varying[0]}, so they are not one series in time: "
            "save each kind as a file of its own"
        )


def check_length(path: Path, proxy: ArrayProxy) -> None:
    """Refuse a file too short for the voxels that nibabel's `proxy` describes."""
    needed = proxy.offset + math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize
    if path.stat().st_size * (BEST_GZIP_RATIO if _is_zipped(path) else 1) < needed:
        raise DataError(f"it is cut short: its header describes {needed:,} bytes. Copy it again")


def placement(sform: np.ndarray | None, qform: np.ndarray | None, notes: list[str]) -> np.ndarray:
    """The voxel-to-RAS matrix to believe, in the header's unit of length."""
    if sform is None:
        if qform is None:
            raise DataError("it has no sform or qform, so its orientation is unknown: set one")
        return qform
    if qform is not None:
        if np.linalg.det(sform) * np.linalg.det(qform) < 0:
            raise DataError("its sform and qform are mirror images: clear the one that is wrong")
        if not np.allclose(sform, qform, atol=0.01):
            notes.append("The sform and the qform differ; the sform is used.")
    return sform


def _slice_axis(header: nib.Nifti1Header, sidecar: dict[str, Any]) -> tuple[int, list[str]]:
    stated = {header.get_dim_info()[2]} - {None}
    if (direction := sidecar.get("SliceEncodingDirection")) is not None:
        if not re.fullmatch("[ijk]-?", str(direction)):
            raise DataError("its SliceEncodingDirection must be i, j or k, with or without a minus")
        stated.add("ijk".index(direction[0]))
    if len(stated) > 1:
        raise DataError("dim_info and SliceEncodingDirection name different axes: correct one")
    if not stated:
        return 2, ["The file names no slice axis; the third is assumed."]
    return stated.pop(), []


def _stem(path: Path) -> str:
    return path.name[: path.name.lower().rindex(".nii")]


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
