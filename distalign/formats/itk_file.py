"""What every reader asks of a NRRD or MetaImage file, with the checks that ITK leaves out."""

from __future__ import annotations

import math
import re
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from distalign.errors import DataError
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.files import BEST_GZIP_RATIO

ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
_HEADER_BYTES = 2**16
_DATA_FILE = re.compile(r"^(?:data ?file: |ElementDataFile\s*=\s*)(.+?)\s*$", re.MULTILINE)
_DEFLATED = re.compile(r"^(CompressedData *= *True|encoding: gz)", re.MULTILINE | re.IGNORECASE)
_LINE_SKIP = re.compile(r"^line ?skip: *[1-9]", re.MULTILINE)


def data_file_of(path: Path) -> Path:
    """The file that holds a header's voxels, which may be the header's own."""
    named = _DATA_FILE.search(header_text(path))
    return path.parent / named[1] if named and (path.parent / named[1]).is_file() else path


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
    """ITK returns whatever damaged voxels inflate to, so their checksum is compared here."""
    text, data = header_text(path), data_file_of(path)
    in_several_files = data == path and text.startswith("NRRD") and _DATA_FILE.search(text)
    if not _DEFLATED.search(text) or _LINE_SKIP.search(text) or in_several_files:
        return
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with a zlib or a gzip header
    with data.open("rb") as file:
        if data == path:
            _read_fields(file)
        while not stream.eof and (piece := file.read(_HEADER_BYTES)):
            stream.decompress(piece)
    if not stream.eof:
        raise zlib.error("the stream ends early")


def header_text(path: Path) -> str:
    """Empty for a file of another kind."""
    if path.suffix.lower() not in ITK_SUFFIXES:
        return ""
    with path.open("rb") as file:
        return _read_fields(file).decode(errors="surrogateescape")


def _read_fields(file: BinaryIO) -> bytearray:
    """Read to the header's end. A sweep's frames' fields, which may be megabytes, are dropped."""
    fields = bytearray()
    while line := file.readline(_HEADER_BYTES):
        if len(fields) < _HEADER_BYTES and not line.startswith(b"Seq_Frame"):
            fields += line
        if line.startswith(b"ElementDataFile") or (fields.startswith(b"NRRD") and line.isspace()):
            break
    return fields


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
            # ITK's words may quote a line that names the patient.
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
