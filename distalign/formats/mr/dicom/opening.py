"""Opening a DICOM file, which may lack its preamble and its file meta information."""

from __future__ import annotations

from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import uid

START_BYTES = 132
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # of the meta information, and of a bare dataset
_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def has_preamble(start: bytes) -> bool:
    return start[128:START_BYTES] == b"DICM"


def may_be_bare(start: bytes) -> bool:
    """Whether a file starts with one of DICOM's first tags."""
    return start[:2] in _FIRST_GROUPS and start[3:4] == b"\0"


def read_dicom(file: Path | str | BinaryIO, **options: Any) -> pydicom.FileDataset:
    """A dataset that always states its transfer syntax."""
    dataset = pydicom.dcmread(file, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = _SYNTAXES[bool(implicit), bool(little)]
    return dataset
