"""Masks and label maps in NIfTI, NRRD or MetaImage files, and 3D Slicer's segmentations."""

from __future__ import annotations

import math
import re
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from distalign.data.structure import MOST_MASK_VOXELS, MOST_MASKS, Structure
from distalign.errors import DataError
from distalign.formats.files import naming
from distalign.formats.itk_file import ITK_SUFFIXES, ItkHeader, read_image

SUFFIXES = (".seg.nrrd", ".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
_PLACED = re.compile(r"^(space directions:|(Offset|Origin|Position) *=)", re.MULTILINE)


def stem_of(path: Path) -> str:
    name = path.name
    return next((name[: -len(end)] for end in SUFFIXES if name.lower().endswith(end)), path.stem)


def read_masks(path: Path) -> list[Structure]:
    """A structure for each label. A lone one is `mask`, since a file may name the patient."""
    import SimpleITK as sitk  # slow to import

    try:
        header = ItkHeader(path)
    except DataError as error:  # ITK's own reason, such as a sheared NIfTI, says what to change
        reason = str(error.__cause__).strip().splitlines()[-1]
        raise DataError(f"cannot read {path}: {reason}") from error
    size, fields, affine = header.size, header.fields, header.affine
    if math.prod(size) * header.channels > MOST_MASK_VOXELS:
        raise DataError(f"{path} is past the limit of {MOST_MASK_VOXELS:,} voxels")
    if len(size) < 3 or math.prod(size[3:]) > 1:
        raise DataError(f"{path} is not one volume: its size is {' x '.join(map(str, size))}")
    if path.suffix.lower() not in ITK_SUFFIXES:
        _check_nifti(path)
    if "qform_code" in fields:  # which ITK keeps when it converts a NIfTI file
        placed = {fields["qform_code"], fields["sform_code"]} != {"0"}
    else:
        placed = bool(_PLACED.search(header.text))
    if not placed:
        raise DataError(f"{path} does not say where it lies; save it with its image's geometry")
    image = read_image(path)
    layers = sitk.GetArrayViewFromImage(image).reshape(*size[2::-1], -1)
    masks = _segments(layers, fields) or _labels(layers, path)
    if not (found := [Structure.cropped(name, one, affine) for name, one in masks if one.any()]):
        raise DataError(f"{path} is an empty mask")
    return found


def _check_nifti(path: Path) -> None:
    """ITK reads a NIfTI file that is cut short as if it were whole."""
    from distalign.formats.nifti_file import open_nifti, stored_voxels  # nibabel is slow to import

    with naming(path):
        file = open_nifti(path)
        file.check_length()
    stored_voxels(file.proxy)


def _segments(layers: np.ndarray, fields: dict[str, Any]) -> list[tuple[str, np.ndarray]]:
    """Those that 3D Slicer has named."""
    numbers = takewhile(lambda n: f"Segment{n}_Name" in fields, count())
    return [
        (
            fields[f"Segment{n}_Name"],
            layers[..., int(fields.get(f"Segment{n}_Layer", n % layers.shape[-1]))]
            == int(fields.get(f"Segment{n}_LabelValue", 1)),
        )
        for n in numbers
    ]


def _labels(layers: np.ndarray, path: Path) -> list[tuple[str, np.ndarray]]:
    if layers.shape[-1] > 1:
        raise DataError(f"{path} has {layers.shape[-1]} values in each voxel, and a mask has one")
    values = np.nan_to_num(layers[..., 0])
    if values.min() >= 0 and values.max() <= 1:  # which may be probabilities
        return [("mask", values >= 0.5)]
    labels = np.unique(values[values != 0])
    if len(labels) > MOST_MASKS or labels[0] < 0 or (labels % 1).any():
        raise DataError(f"{path} holds a picture, and not a mask of up to {MOST_MASKS} labels")
    return [(f"label {k:g}" if len(labels) > 1 else "mask", values == k) for k in labels]
