"""4D NIfTI files, with their BIDS sidecars."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy

from distalign.data.digests import digest, last_change
from distalign.data.origin import Origin
from distalign.data.stack import Block, Stack, check_size
from distalign.errors import DataError
from distalign.formats.files import read_sidecar, samples, stamp
from distalign.formats.found import Found, Unwanted
from distalign.formats.mr.components import NOT_MAGNITUDE, OTHER_COMPONENT
from distalign.formats.mr.nifti_timing import frame_times
from distalign.formats.mr.placement import THIRD_AXIS_ASSUMED, ascending
from distalign.formats.nifti_file import (
    is_zipped,
    nifti_stem,
    open_nifti,
    sidecar_of,
    stored_voxels,
)

# As BIDS and dcm2niix name them.
_NAMED_AS_OTHER_COMPONENT = re.compile(
    r"_part-(phase|real|imag)(_|$)|^sub-.*_(phase(diff|\d)?|fieldmap)$"
    r"|_(ph(Mag)?|real|imaginary|fieldmaphz)(_[te]\d+)*$"
)
_FOR_EACH_VOLUME = ("EchoTime", "InversionTime", "FlipAngle", "PostLabelingDelay")


def find_nifti(path: Path) -> Found:
    """The scan in a NIfTI file. Raises `Unwanted` if it is not a magnitude time series."""
    name = nifti_stem(path)
    sampled = samples(path)
    key = digest(name, sampled)
    origin = Origin.of_path(path, key, digest(sampled))
    return Found.of(name, path, origin, lambda: _read_header(path, key))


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
    file = open_nifti(path)
    header, proxy = file.header, file.proxy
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
    file.check_length()

    affine = file.affine(notes)[:, [col, row, through, 3]]
    if file.unit == "unknown":
        notes.append("The header gives no unit of length; millimetres are assumed.")
    time, time_note = frame_times(header, sidecar, *shape[:2])
    affine, backwards = ascending(affine, shape[0], notes)
    if backwards and time is not None:
        time = time[::-1].copy()

    dtype = np.dtype("float32") if _is_rescaled(proxy) else proxy.dtype.newbyteorder("=")
    loader = partial(_Loader, proxy, dtype, (through, 3, row, col), backwards)
    # One slice can be read alone only if it lies in runs of an uncompressed file.
    length = shape[0] if is_zipped(path) or through != 2 else 1
    runs = [range(start, start + length) for start in range(0, shape[0], length)]
    return Stack(
        shape=shape,
        dtype=dtype,
        affine=affine,
        blocks=[Block(run, loader(run)) for run in runs],
        valid=np.ones(shape[:2], bool),
        time=time,
        thickness_mm=_thickness_mm(sidecar),
        notes=(*notes, time_note),
        fingerprint=digest(key, stamp(path), sidecar),
        touched=last_change(path),
    )


def _thickness_mm(sidecar: dict[str, Any]) -> float | None:
    stated = sidecar.get("SliceThickness")
    return stated if isinstance(stated, int | float) and 0 < stated < np.inf else None


def _check_kind(path: Path, sidecar: dict[str, Any], header: nib.Nifti1Header) -> None:
    """It must hold one kind of magnitude image. The sidecar's word outweighs the file's name."""
    stated = sidecar.get("ImageType", [])
    words = stated if isinstance(stated, list) else str(stated).split("\\")
    types = {str(one).upper() for one in (*words[2:], sidecar.get("ComplexImageComponent"))}
    named_so = _NAMED_AS_OTHER_COMPONENT.search(nifti_stem(path)) and types.isdisjoint(
        {"M", "MAGNITUDE"}
    )
    if named_so or types & NOT_MAGNITUDE:
        raise Unwanted(OTHER_COMPONENT)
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


def _slice_axis(header: nib.Nifti1Header, sidecar: dict[str, Any]) -> tuple[int, list[str]]:
    stated = {header.get_dim_info()[2]} - {None}
    if (direction := sidecar.get("SliceEncodingDirection")) is not None:
        if not re.fullmatch("[ijk]-?", str(direction)):
            raise DataError("its SliceEncodingDirection must be i, j or k, with or without a minus")
        stated.add("ijk".index(direction[0]))
    if len(stated) > 1:
        raise DataError("dim_info and SliceEncodingDirection name different axes: correct one")
    if not stated:
        return 2, [THIRD_AXIS_ASSUMED]
    return stated.pop(), []
