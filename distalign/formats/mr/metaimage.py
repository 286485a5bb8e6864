"""4D MetaImage files."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distalign.data.stack import Stack, check_size
from distalign.errors import DataError
from distalign.formats.found import Found, Unwanted
from distalign.formats.itk_file import ItkHeader, read_image
from distalign.formats.mr.placement import LPS_ASSUMED, ascending
from distalign.formats.mr.text_headers import (
    NOT_REAL_4D,
    ONE_VOLUME,
    find_with_header,
    untimed_stack,
)

_ORIENTED = re.compile(r"^(TransformMatrix|Orientation) *=", re.MULTILINE)


def find_metaimage(path: Path) -> Found:
    """The scan in a MetaImage file. Raises `Unwanted` if it is not a time series."""
    return find_with_header(path, _read_header)


@dataclass(frozen=True)
class _Loader:
    path: Path
    backwards: bool

    def __call__(self) -> np.ndarray:
        import SimpleITK as sitk

        image = read_image(self.path)
        frame_axis = 0 if image.GetDimension() == 4 else 3  # or else frames are the components
        voxels = np.moveaxis(sitk.GetArrayViewFromImage(image), frame_axis, 1)
        return voxels[:: -1 if self.backwards else 1].copy()


def _read_header(path: Path, key: str) -> Stack:
    header = ItkHeader(path)
    size, channels, dtype = header.size, header.channels, header.dtype
    frames = channels * math.prod(size[3:])
    if len(size) < 3 or frames == 1:
        raise Unwanted(ONE_VOLUME)
    if len(size) + (channels > 1) != 4 or dtype.kind not in "iuf":
        raise DataError(NOT_REAL_4D)
    shape = (size[2], frames, size[1], size[0])
    check_size(shape)
    header.check_length()
    if header.direction[3:, :3].any() or header.direction[:3, 3:].any():
        raise DataError("its fourth axis is not time: save it with the three axes of space first")
    notes = [] if _ORIENTED.search(header.text) else [LPS_ASSUMED]
    affine, backwards = ascending(header.affine, shape[0], notes)
    return untimed_stack(path, key, shape, dtype, affine, _Loader(path, backwards), notes)
