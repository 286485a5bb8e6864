"""Compressed NIfTI-1, written a few volumes at a time."""

from __future__ import annotations

from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip_threaded

from distalign.data.geometry import LPS_TO_RAS
from distalign.exports.picture import Picture
from distalign.formats.own_exports import SIGNATURE

_FIRST_VOXEL = 352  # the header, and four zeros for "no extensions"
_THREADS = 4


def write_nifti(folder: Path, picture: Picture) -> None:
    """Write `NAME.nii.gz`. A fourth axis has no unit, since volumes are not evenly timed."""
    header = nib.Nifti1Header(endianness="<")
    header.set_data_dtype(picture.dtype)
    header.set_data_shape(picture.shape[::-1] + (1, 3) * picture.vectors)
    if picture.vectors:  # under this intent, ITK takes the components to be LPS as they stand
        header.set_intent("vector")
    header.set_data_offset(_FIRST_VOXEL)
    ras = LPS_TO_RAS @ picture.affine
    header.set_sform(ras, "scanner")
    axes = ras[:3, :3] / np.linalg.norm(ras[:3, :3], axis=0)
    # A qform cannot hold shear, and a viewer that prefers it would misplace the voxels.
    square = np.allclose(axes.T @ axes, np.eye(3), atol=1e-4)
    header.set_qform(ras, "scanner" if square else "unknown")
    header.set_dim_info(slice=2)
    header.set_xyzt_units("mm")
    header["descrip"] = f"{SIGNATURE}{picture.label}".encode("ascii", "replace")[:79]
    path = folder / f"{picture.name}.nii.gz"
    with igzip_threaded.open(path, "wb", compresslevel=1, threads=_THREADS) as file:
        file.write(header.binaryblock.ljust(_FIRST_VOXEL, b"\0"))
        for run in picture.runs():
            file.write((np.moveaxis(run, -1, 0).copy() if picture.vectors else run).data)
