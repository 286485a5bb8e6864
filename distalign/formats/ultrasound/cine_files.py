"""Telling ultrasound cines from the other files of a scanner's export."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydicom import uid

from distalign.formats import own_exports
from distalign.formats.dicom_file import is_dicom, read_dicom
from distalign.formats.exhaustion import raise_if_out_of_memory

# The second is the class that the first replaced, which older scanners still write.
CINE_CLASSES = (uid.UltrasoundMultiFrameImageStorage, "1.2.840.10008.5.1.4.1.1.3")
_FIELDS = ["SOPClassUID", "Modality", "NumberOfFrames", "SoftwareVersions"]

_CINE, _STILL, _OTHER = "cine", "single-frame ultrasound image", "other DICOM file"


def find_cines(files: Iterable[Path]) -> tuple[list[Path], str]:
    """The files that are subjects, and words that count the DICOM files left out.

    A volume is a subject, as is a damaged file that may be a cine, so that each is seen to fail.
    """
    kinds = {file: _kind(file) for file in files}
    counts = Counter(kinds.values())
    left_out = [f"{n} {kind}{'s' * (n > 1)}" for kind in (_STILL, _OTHER) if (n := counts[kind])]
    return [file for file, kind in kinds.items() if kind == _CINE], " and ".join(left_out)


def _kind(path: Path) -> str | None:
    """None if it is not DICOM."""
    named = path.suffix.lower() == ".dcm"
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if not is_dicom(file):
                return _CINE if named else None
    except OSError:  # scanners name their files without a suffix
        return _CINE if named or not path.suffix else None
    try:
        return _dicom_kind(path)
    except Exception as error:  # pydicom has no one error for a malformed file
        raise_if_out_of_memory(error)
        return _CINE


def _dicom_kind(path: Path) -> str:
    header = read_dicom(path, stop_before_pixels=True, specific_tags=_FIELDS)
    stated = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    frames = int(header.get("NumberOfFrames") or 0)
    if str(header.get("SoftwareVersions")).startswith(own_exports.SIGNATURE):
        return _OTHER
    if not stated or stated == uid.EnhancedUSVolumeStorage:
        return _CINE
    if stated in CINE_CLASSES:
        return _STILL if frames == 1 else _CINE
    if header.get("Modality") != "US":
        return _OTHER
    return _CINE if frames > 1 else _STILL
