"""Uncompressed NRRD, with the fields that make 3D Slicer open a sequence as one."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np

from distalign.exports.picture import Picture
from distalign.formats.own_exports import SIGNATURE

_FLOATS = {"float32": "float", "float64": "double"}


def write_nrrd(folder: Path, picture: Picture) -> None:
    """Write `NAME.seq.nrrd` for a sequence, else `NAME.nrrd`."""
    suffix = ".seq.nrrd" if picture.is_sequence else ".nrrd"
    with (folder / f"{picture.name}{suffix}").open("wb") as file:
        file.write("\n".join([*_header(picture), "\n"]).encode("ascii", "replace"))
        file.writelines(run.data for run in picture.runs())


def _header(picture: Picture) -> Iterator[str]:
    *directions, origin = map(_vector, picture.affine[:3].T)
    listed, vectors = picture.is_sequence, picture.vectors
    yield "NRRD0004"
    yield f"type: {_FLOATS.get(picture.dtype.name, picture.dtype.name)}"
    yield f"dimension: {len(picture.shape) + vectors}"
    yield "space: left-posterior-superior"
    yield f"sizes: {'3 ' * vectors}{' '.join(map(str, picture.shape[::-1]))}"
    yield f"space directions: {'none ' * vectors}{' '.join(directions)}{' none' * listed}"
    yield f"kinds: {'vector ' * vectors}domain domain domain{' list' * listed}"
    yield "endian: little"
    yield "encoding: raw"
    yield f"space origin: {origin}"
    yield f"content: {SIGNATURE}{picture.label}"
    if listed:
        yield 'labels: "" "" "" "volume"'
        # Slicer looks for this in the first 800 characters, so the long fields come after it.
        yield "axis 3 index type:=numeric"
        yield f"axis 3 index values:={' '.join(map(str, range(picture.shape[0])))}"
        yield "DataNodeClassName:=vtkMRMLScalarVolumeNode"
        for number, (_, label) in enumerate(picture.items):
            yield f"axis 3 item {number} Description:={quote(str(label), safe=' ,')}"


def _vector(values: np.ndarray) -> str:
    return f"({','.join(map(repr, values.tolist()))})"
