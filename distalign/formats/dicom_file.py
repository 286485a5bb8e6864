"""What every reader asks of a DICOM file, which may lack its preamble and meta information."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_file_meta_info
from pydicom.pixels import get_decoder

DEFERRED_BYTES = 1024  # longer fields, such as pixels and raw data, are not read with a header
_START_BYTES = 2048  # enough for the first few fields
_PREAMBLE_BYTES = 128
_ROOT_UID = b"1.2.840.10008."
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # of the meta information, and of a bare dataset
_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def is_dicom(file: BinaryIO) -> bool:
    """Whether a file that has just been opened starts as DICOM does. It is rewound."""
    start = file.read(_START_BYTES)
    file.seek(0)
    # Any file may start like a tag by chance, but DICOM's root UID follows within a few fields.
    bare = start[:2] in _FIRST_GROUPS and start[3:4] == b"\0" and _ROOT_UID in start
    return bare or start.startswith(b"DICM", _PREAMBLE_BYTES)


def read_dicom(file: Path | str | BinaryIO, **options: Any) -> pydicom.FileDataset:
    """A dataset that always states its transfer syntax."""
    dataset = pydicom.dcmread(file, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = _SYNTAXES[bool(implicit), bool(little)]
    return dataset


def field_text(value: bytes) -> str:
    """A field's bytes without their padding, whatever the character set."""
    return value.decode("latin-1").strip(" \0")


@cache
def can_decode(syntax: uid.UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def is_seekable(path: Path | str) -> bool:
    """Whether pydicom can read one frame of the file. Otherwise it is read whole."""
    try:
        syntax = read_file_meta_info(path).get("TransferSyntaxUID")
    except InvalidDicomError:  # it has no preamble
        return False
    return syntax is not None and not syntax.is_deflated


def pixel_extent(header: pydicom.Dataset, file_bytes: int) -> range:
    """The offsets of the uncompressed pixel bytes that the file really holds."""
    pixels = header.get_item("PixelData", keep_deferred=True)
    assert isinstance(pixels, RawDataElement)
    end = pixels.value_tell + pixels.length
    inflated = header.file_meta.TransferSyntaxUID.is_deflated
    return range(pixels.value_tell, end if inflated else min(end, file_bytes))
