"""Philips PAR/REC pairs in."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from nibabel.parrec import PARRECHeader, parse_PAR_header

from distalign.data.digests import digest, last_change
from distalign.data.geometry import LPS_TO_RAS
from distalign.data.origin import Origin
from distalign.data.stack import Block, Stack, check_size
from distalign.errors import DataError
from distalign.formats.files import samples, stamp
from distalign.formats.found import Found, Unwanted
from distalign.formats.mr.components import OTHER_COMPONENT
from distalign.formats.mr.gaps import missing_notes
from distalign.formats.mr.placement import IN_LINE_MM, ascending, unit_normal
from distalign.formats.mr.scaling import on_one_scale

_MAGNITUDE = 0
_SAME_ANGLE_DEGREES = 0.05
_KINDS = {
    "diffusion_b_factor": "b-value",
    "diffusion": "diffusion direction",
    "label type": "spin label",
    "Inversion delay": "inversion time",
    "image_flip_angle": "flip angle",
}


def find_parrec(path: Path) -> Found:
    """The scan of a PAR file. Scanners name these after the patient, so it gets no name."""
    rec = next(filter(Path.is_file, map(path.with_suffix, (".REC", ".rec", ".Rec"))), None)
    key = digest(samples(path), rec and samples(rec))

    def read() -> Stack:
        if rec is None:
            raise DataError("it has no REC file beside it: copy both")
        return _read_header(path, rec, key)

    return Found.of(None, path, Origin.of_path(path, key, key), read)


@dataclass(frozen=True)
class _Loader:
    rec: Path
    stored: np.dtype
    dtype: np.dtype
    shape: tuple[int, int, int]
    images: list[tuple[int, int, float, float]]  # frame, index in the file, slope, intercept

    def __call__(self) -> np.ndarray:
        frames = np.zeros(self.shape, self.dtype)
        size = frames[0].size
        try:
            for frame, index, slope, intercept in self.images:
                offset = index * size * self.stored.itemsize
                stored = np.fromfile(self.rec, self.stored, size, offset=offset)
                frames[frame] = stored.reshape(self.shape[1:]) * slope + intercept
        except (OSError, ValueError) as error:
            raise DataError(f"{self.rec} is damaged or cut short: {error}") from error
        return frames[None]


def _read_header(path: Path, rec: Path, key: str) -> Stack:
    try:
        with path.open(encoding="latin-1") as file, warnings.catch_warnings(action="ignore"):
            stated, every = parse_PAR_header(file)
            # nibabel makes a set of as many slices as the file claims.
            check_size((max(stated["max_slices"], 1), 1, 1, 1))
            # It cannot place slices whose gap cancels their thickness. Their own places do that.
            every["slice gap"][every["slice gap"] + every["slice thickness"] <= 0] = 0
            header = PARRECHeader(stated, every, permit_truncated=True)
        affine = LPS_TO_RAS @ header.get_affine()
    except DataError:
        raise
    except Exception as error:  # nibabel's message may quote a line that names the patient
        raise DataError(
            "this is not a readable PAR file of one stack of slices: export it again"
        ) from error
    images = every[every["image_type_mr"] == _MAGNITUDE]
    if not len(images):
        raise Unwanted(OTHER_COMPONENT)
    images = images[images["echo number"] == images["echo number"].min()]
    notes = ["Times are unknown: PAR files do not say when each slice was acquired."]
    if len(images) < len(every):
        notes.append(f"{len(every) - len(images)} images of other kinds or echoes are left out.")

    for field, name in _KINDS.items():
        if field in (images.dtype.names or ()) and len(np.unique(images[field], axis=0)) > 1:
            raise DataError(f"its images differ in {name}, so they are not one series in time")

    moments = np.column_stack([images["dynamic scan number"], images["cardiac phase number"]])
    frame = np.unique(moments, axis=0, return_inverse=True)[1].ravel()
    number = images["slice number"] - 1
    cols, rows, slices = map(int, header.get_data_shape()[:3])
    shape = (slices, int(frame.max()) + 1, rows, cols)
    check_size(shape)
    affine, backwards = ascending(
        _placed(images, affine, shape, stated["max_slices"]), slices, notes
    )
    number = slices - 1 - number if backwards else number
    valid = np.zeros(shape[:2], bool)
    valid[number, frame] = True
    if valid.sum() < len(images):
        raise DataError("it has several images of one slice and time: export one kind of image")
    notes += missing_notes(valid)
    if (held := len(set(moments[:, 0]))) < stated["max_dynamics"]:
        notes.append(
            f"The scan is cut short: it holds {held} of {stated['max_dynamics']} dynamics."
        )

    stored = header.get_data_dtype()
    needed = (int(every["index in REC file"].max()) + 1) * rows * cols * stored.itemsize
    if rec.stat().st_size < needed:
        raise DataError(f"{rec} is cut short: {needed:,} bytes are needed. Copy it again")
    scales = (images[name] for name in ("rescale slope", "rescale intercept", "scale slope"))
    rescales, scaling = on_one_scale(*scales)
    dtype = np.dtype("float32") if scaling else stored
    table = np.rec.fromarrays([frame, images["index in REC file"], *rescales.T])
    loader = partial(_Loader, rec, stored, dtype, shape[1:])
    return Stack(
        shape=shape,
        dtype=dtype,
        affine=affine,
        blocks=[Block(range(n, n + 1), loader(table[number == n].tolist())) for n in range(slices)],
        valid=valid,
        thickness_mm=abs(float(images["slice thickness"][0])) or None,
        notes=(*notes, *scaling),
        fingerprint=digest(key, stamp(path), stamp(rec)),
        touched=last_change(path, rec),
    )


def _placed(
    images: np.ndarray, nominal: np.ndarray, shape: tuple[int, ...], stated: int
) -> np.ndarray:
    """The affine that puts each slice where it says that it lies.

    nibabel's `nominal` one follows the general fields, which may disagree with the slices'.
    """
    numbers, slices = images["slice number"] - 1, shape[0]
    if slices != stated or set(numbers) != set(range(slices)):
        raise DataError(f"it holds {len(set(numbers))} of {stated} slices: export it again")
    middle = nominal[:3, :2] @ ((shape[3] - 1) / 2, (shape[2] - 1) / 2)
    corners = images["image offcentre"][:, [2, 0, 1]] - middle  # from (ap, fh, rl)

    def fits(affine: np.ndarray) -> bool:
        off = affine[:3, 3] + np.outer(numbers, affine[:3, 2]) - corners
        return bool(np.linalg.norm(off, axis=1).max() <= IN_LINE_MM)

    own = nominal.copy()
    first, last = corners[numbers.argmin()], corners[numbers.argmax()]
    alone = unit_normal(nominal) * images["slice thickness"][0]
    own[:3, 2:] = np.c_[(last - first) / (slices - 1) if slices > 1 else alone, first]
    parallel = np.ptp(images["image angulation"], axis=0).max() <= _SAME_ANGLE_DEGREES
    for affine in (nominal, own):  # the first has more digits
        if parallel and fits(affine) and abs(np.linalg.det(affine)) > 1e-9:
            return affine
    raise DataError(
        "its slices are not one parallel, evenly spaced stack, and are never respaced: "
        "export each stack alone, or as DICOM"
    )
