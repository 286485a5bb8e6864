"""Knowing our own exports by their headers, so that none is taken for a scan, wherever it lies."""

from __future__ import annotations

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path

SIGNATURE = "distalign "  # starts a NIfTI's description, a NRRD's content and DICOM's software
RECORD = "distalign.json"  # in each subject's export folder
UNFINISHED = re.compile(r"\.unfinished-([a-z-]+)-[0-9a-f]{8}")  # a folder there, for one format
PICTURES_SUFFIX = ".report-pictures"  # ends the name of the folder beside a large report
REASON = "exported by distalign"
TABLE_COLUMNS = ("subject", "verdict", "reasons")  # start the table beside a store of results

_NIFTI_DESCRIPTION = 148  # its offset in a NIfTI-1 header
_HEADER_BYTES = 1024


def is_own_folder(name: str) -> bool:
    """Whether a folder of this name holds a report's pictures, or an export in the making."""
    return name.endswith(PICTURES_SUFFIX) or bool(UNFINISHED.fullmatch(name))


def is_export(path: Path) -> bool:
    """Whether we wrote this NIfTI file, NRRD file or cohort table."""
    name = path.name.lower()
    if not name.endswith((".nii", ".nii.gz", ".nrrd", ".csv")) or not path.is_file():
        return False
    start = b""
    with (
        suppress(OSError, EOFError, zlib.error),  # its reader reports that
        gzip.open(path) if name.endswith(".gz") else path.open("rb") as file,
    ):
        start = file.read(_HEADER_BYTES)
    if name.endswith(".csv"):
        return start.decode("utf-8-sig", "replace").startswith(",".join(TABLE_COLUMNS))
    if name.endswith(".nrrd"):
        return f"\ncontent: {SIGNATURE}".encode() in start
    return start.startswith(SIGNATURE.encode(), _NIFTI_DESCRIPTION)
