"""The patient and study that exported series are filed under."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydicom import config
from pydicom.uid import UID

from distalign.formats.dicom_file import field_text

# DICOM wants these present, and lets them be empty.
_MAY_BE_EMPTY = """
    PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime ReferringPhysicianName
    StudyID AccessionNumber PatientPosition PositionReferenceIndicator Manufacturer ScanOptions
    MRAcquisitionType RepetitionTime EchoTime EchoTrainLength
"""
# Text fields only, so that their bytes can be copied whatever the encoding of the file.
_IF_GIVEN = """
    SpecificCharacterSet IssuerOfPatientID OtherPatientNames PatientAge PatientSize PatientWeight
    StudyInstanceUID StudyDescription FrameOfReferenceUID InstitutionName ManufacturerModelName
    BodyPartExamined Laterality ScanningSequence SequenceVariant SequenceName InversionTime
    MagneticFieldStrength ImagingFrequency ImagedNucleus FlipAngle PixelBandwidth ReceiveCoilName
    SliceThickness SeriesNumber
"""
ANONYMOUS_ID = "ANON-"
_SERIES_BLOCK = 10_000  # series numbers for each original series
_MOST_BLOCKS = 100_000  # so that a number fits in 32 bits
_COMPUTED_SERIES = 5_000  # where computed images start in a block
INHERITED = (_MAY_BE_EMPTY + _IF_GIVEN).split()
# Those that are not of the images alone.
OF_THE_STUDY = [
    key
    for key in INHERITED
    if re.search("Patient(?!Pos)|Study|Referring|Accession|Charact|Reference", key)
]


def new_uid(seed: str = "", *facts: object) -> str:
    """A UID from a UUID, which needs no registered root. Without a seed it is random."""
    return f"2.25.{_uuid(seed, *facts).int}"


def uid_in(study: str, seed: str, *facts: object) -> str:
    """The same, for something in the study with this UID."""
    return new_uid(seed, study, *facts)


def _uuid(seed: str, *facts: object) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, repr((seed, *facts))) if seed else uuid.uuid4()


def is_legal(uid: str) -> bool:
    """Some anonymisers write UIDs with leading zeros, which strict importers refuse."""
    return UID(uid, config.IGNORE).is_valid  # a warning would quote it


@dataclass(frozen=True)
class Study:
    """The fields that all of a subject's series share."""

    fields: Mapping[str, Any] = field(repr=False)  # a log must not show them
    first_series: int  # the number of the first series that we add
    source_class: str | None  # the SOP class of the originals; None if anonymous
    # If given, the same picture always gets the same UIDs, so that others can refer to it.
    seed: str = ""

    def uid(self, *facts: object) -> str:
        """The UID of something in this study."""
        return uid_in(self.text("StudyInstanceUID"), self.seed, *facts)

    def text(self, keyword: str) -> str:
        """A field that holds only ASCII."""
        value = self.fields[keyword]
        return field_text(value) if isinstance(value, bytes) else value

    def of_computed_images(self, seed: str) -> Study:
        """For images whose slices are not the scanner's, beside any that are."""
        fields = {key: value for key, value in self.fields.items() if key != "SliceThickness"}
        return Study(fields, self.first_series + _COMPUTED_SERIES, self.source_class, seed)

    @classmethod
    def anonymous(cls, subject: str, seed: str = "") -> Study:
        """A new patient, whose ID cannot meet that of another cohort's subject of this name."""
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", subject)[:40]
        now = datetime.now()
        own = {
            "PatientName": f"ANONYMOUS^{name}",
            "PatientID": f"{ANONYMOUS_ID}{_uuid(seed, name).hex[:11]}",
            "StudyInstanceUID": new_uid(seed, name, "study"),
            "StudyDescription": "Anonymous: exported without the original files",
            "StudyDate": f"{now:%Y%m%d}",
            "StudyTime": f"{now:%H%M%S}",
            "StudyID": "1",
            "FrameOfReferenceUID": new_uid(seed, name, "frame of reference"),
        }
        return cls(_completed({}) | own, 1, None)

    @classmethod
    def inherited(cls, original: Mapping[str, bytes], source_class: str, seed: str = "") -> Study:
        """The study of an original, from the bytes of those `INHERITED` fields that it fills."""
        fields = _completed(original, seed)
        number = fields.pop("SeriesNumber", b"").strip()
        # Clear of the scanner's own numbers, and of an export from another of its series.
        first = _SERIES_BLOCK * (int(number) % _MOST_BLOCKS + 1 if number.isdigit() else 1)
        return cls(fields, first, source_class)


def _completed(given: Mapping[str, bytes], seed: str = "") -> dict[str, bytes]:
    """Fields that meet the conditions of a classic MR image, even where the original does not."""
    fields = dict.fromkeys(_MAY_BE_EMPTY.split(), b"")
    fields |= {"ScanningSequence": b"RM", "SequenceVariant": b"NONE", "FrameOfReferenceUID": b""}
    fields |= given
    fields["FrameOfReferenceUID"] = fields["FrameOfReferenceUID"] or new_uid(seed).encode()
    inversion = fields.pop("InversionTime", b"")
    if b"IR" in fields["ScanningSequence"]:
        fields["InversionTime"] = inversion
    if {b"CG", b"PPG"} & set(fields["ScanOptions"].strip().split(b"\\")):
        fields["TriggerTime"] = b""  # a volume's slices come from many moments
    if "BodyPartExamined" not in fields:
        fields.setdefault("Laterality", b"")
    return fields
