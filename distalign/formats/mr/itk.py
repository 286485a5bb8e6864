"""4D MetaImage files in, and the headers of any file that SimpleITK reads."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from distalign.data.digests import digest, last_change
from distalign.data.origin import Origin
from distalign.data.stack import Block, Stack, check_size
from distalign.errors import DataError
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.found import BEST_GZIP_RATIO, Found, Unwanted, ascending, samples, stamp

ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
HEADER_BYTES = 2**16
DATA_FILE = re.compile(r"^(?:data ?file: |ElementDataFile\s*=\s*)(.+?)\s*$", re.MULTILINE)
PLACED = re.compile(r"^(TransformMatrix|Orientation) *=", re.MULTILINE)
COLOUR = re.compile(r"^kinds:.*(color|complex|matrix)", re.MULTILINE)


def data_file_of(path: Path) -> Path:
    """The file that holds a header's voxels, which may be the header's own."""
    named = DATA_FILE.search(header_text(path))
    return path.parent / named[1] if named and (path.parent / named[1]).is_file() else path


def find_itk(path: Path) -> Found:
    """The scan in a MetaImage file. Raises `Unwanted` if it is not a time series."""
    return find_with_header(path, _read_header)


def find_with_header(path: Path, read: Callable[[Path, str], Stack]) -> Found:
    """The scan of a text header, whose voxels may be in a file of their own."""
    name = path.stem.removesuffix(".seq")
    voxels = samples(data_file_of(path))
    key = digest(name, samples(path), voxels)
    origin = Origin.of_path(path, key, digest(voxels))
    return Found.of(name, path, origin, lambda: read(path, key))


@dataclass(frozen=True)
class _Loader:
    path: Path
    backwards: bool

    def __call__(self) -> np.ndarray:
        import SimpleITK as sitk

        image = read_image(self.path)
        voxels = np.moveaxis(
            sitk.GetArrayViewFromImage(image), 0 if image.GetDimension() == 4 else 3, 1
        )
        return voxels[:: -1 if self.backwards else 1].copy()


def read_image(path: Path) -> Any:
    """SimpleITK's image, unless the file is damaged."""
    import SimpleITK as sitk

    try:
        _check_stream(path)
        return sitk.ReadImage(path)
    except (RuntimeError, OSError, zlib.error) as error:
        raise_if_out_of_memory(error)
        raise DataError(f"{path} is damaged or cut short: copy it again") from error


def _check_stream(path: Path) -> None:
    """ITK returns whatever a damaged MetaImage inflates to, so its checksum is compared here."""
    text, data = header_text(path), data_file_of(path)
    if not re.search(r"^CompressedData *= *True", text, re.MULTILINE | re.IGNORECASE):
        return
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with a zlib or a gzip header
    with data.open("rb") as file:
        if data == path:
            next((line for line in file if line.startswith(b"ElementDataFile")), None)
        while not stream.eof and (piece := file.read(HEADER_BYTES)):
            stream.decompress(piece)
    if not stream.eof:
        raise zlib.error("the stream ends early")


def header_text(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES).decode(errors="surrogateescape")


class ItkHeader:
    """What a NRRD or MetaImage file says of its pixels. Its axes are ITK's, with columns first."""

    def __init__(self, path: Path) -> None:
        import SimpleITK as sitk  # slow to import, and most cohorts do not need it

        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            self.text = header_text(path)
            self.dtype = sitk.GetArrayViewFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
        except (RuntimeError, OSError) as error:
            raise DataError("this is not a readable NRRD or MetaImage file") from error
        self.path, self.size, self.channels = path, reader.GetSize(), reader.GetNumberOfComponents()
        self.fields = {key: reader.GetMetaData(key).strip() for key in reader.GetMetaDataKeys()}
        self.direction = np.reshape(reader.GetDirection(), (len(self.size), -1))
        self.affine, n = np.eye(4), min(len(self.size), 3)
        self.affine[:n, :n] = (self.direction * reader.GetSpacing())[:n, :n]
        self.affine[:n, 3] = reader.GetOrigin()[:n]

    def check_length(self) -> None:
        """ITK allocates what the header claims before it reads anything."""
        needed = math.prod(self.size) * self.channels * self.dtype.itemsize
        plain = re.search(r"^(encoding: raw|CompressedData *= *False)", self.text, re.MULTILINE)
        check_length(self.path, needed, bool(plain))


def check_length(path: Path, needed: int, plain: bool) -> None:
    """Refuse a header whose data, `plain` or compressed, cannot hold so many bytes."""
    if data_file_of(path).stat().st_size * (1 if plain else BEST_GZIP_RATIO) < needed:
        raise DataError(
            f"its voxels are missing or cut short: its header describes {needed:,} bytes. "
            "Copy it again"
        )


def _read_header(path: Path, key: str) -> Stack:
    header = ItkHeader(path)
    size, channels, dtype = header.size, header.channels, header.dtype
    frames = channels * math.prod(size[3:])
    if len(size) < 3 or frames == 1:
        raise Unwanted("a file of one volume, where a 4D series is needed")
    if len(size) + (channels > 1) != 4 or dtype.kind not in "iuf":
        raise DataError("it does not hold one real number for each voxel and time")
    shape = (size[2], frames, size[1], size[0])
    check_size(shape)
    header.check_length()
    if header.direction[3:, :3].any() or header.direction[:3, 3:].any():
        raise DataError("its fourth axis is not time: save it with the three axes of space first")
    notes = ["The file names no slice axis; the third is assumed."]
    if not PLACED.search(header.text):
        notes.append("The file does not say how it lies in the patient; LPS is assumed.")
    affine, backwards = ascending(header.affine, shape[0], notes)
    notes.append("Times are unknown: the file does not say when each slice was acquired.")
    return Stack(
        shape=shape,
        dtype=dtype,
        affine=affine,
        blocks=[Block(range(shape[0]), _Loader(path, backwards))],
        valid=np.ones(shape[:2], bool),
        notes=tuple(notes),
        fingerprint=digest(key, stamp(path), stamp(data_file_of(path))),
        touched=last_change(path, data_file_of(path)),
    )
