"""What 4D NRRD and MetaImage files share: a text header, no times, and one block of voxels."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from distalign.data.digests import digest, last_change
from distalign.data.origin import Origin
from distalign.data.stack import Block, Stack
from distalign.formats.files import samples, stamp
from distalign.formats.found import Found
from distalign.formats.itk_file import data_file_of
from distalign.formats.mr.placement import THIRD_AXIS_ASSUMED

ONE_VOLUME = "a file of one volume, where a 4D series is needed"
NOT_REAL_4D = "it does not hold one real number for each voxel and time"
_UNTIMED = "Times are unknown: the file does not say when each slice was acquired."


def find_with_header(path: Path, read: Callable[[Path, str], Stack]) -> Found:
    """The scan of a text header, whose voxels may be in a file of their own."""
    name = path.stem.removesuffix(".seq")
    voxels = samples(data_file_of(path))
    key = digest(name, samples(path), voxels)
    origin = Origin.of_path(path, key, digest(voxels))
    return Found.of(name, path, origin, lambda: read(path, key))


def untimed_stack(
    path: Path,
    key: str,
    shape: tuple[int, int, int, int],
    dtype: np.dtype,
    affine: np.ndarray,
    load: Callable[[], np.ndarray],
    notes: list[str],
) -> Stack:
    """A stack whose (slice, frame, row, col) voxels `load` gives all at once."""
    data = data_file_of(path)
    return Stack(
        shape=shape,
        dtype=dtype,
        affine=affine,
        blocks=[Block(range(shape[0]), load)],
        valid=np.ones(shape[:2], bool),
        notes=(THIRD_AXIS_ASSUMED, *notes, _UNTIMED),
        fingerprint=digest(key, stamp(path), stamp(data)),
        touched=last_change(path, data),
    )
