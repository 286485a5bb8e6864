"""The fields of a header, and of each frame of a multi-frame file, as text and numbers."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from functools import cache, cached_property

import pydicom
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from distalign.formats.dicom_file import field_text
from distalign.formats.found import Damaged

Private = tuple[int, str, int]  # its group, its owner in capitals, and its offset in their block

# Where enhanced files keep what classic ones do: functional group -> its field -> classic field.
GROUPS = {
    "PlanePositionSequence": {"ImagePositionPatient": "ImagePositionPatient"},
    "PlaneOrientationSequence": {"ImageOrientationPatient": "ImageOrientationPatient"},
    "PixelMeasuresSequence": {
        name: name for name in ("PixelSpacing", "SliceThickness", "SpacingBetweenSlices")
    },
    "PixelValueTransformationSequence": {
        name: name for name in ("RescaleSlope", "RescaleIntercept")
    },
    "MRImageFrameTypeSequence": {
        "FrameType": "ImageType",
        "ComplexImageComponent": "ComplexImageComponent",
    },
    "MRDiffusionSequence": {
        "DiffusionBValue": "DiffusionBValue",
        "DiffusionGradientDirectionSequence": "DiffusionGradientOrientation",
    },
    "MRModifierSequence": {"InversionTimes": "InversionTime"},
    "MRTimingAndRelatedParametersSequence": {"FlipAngle": "FlipAngle"},
    "MRReceiveCoilSequence": {"ReceiveCoilName": "ReceiveCoilName"},
    "MRArterialSpinLabelingSequence": {"ASLContext": "ASLContext"},
    "MREchoSequence": {"EffectiveEchoTime": "EchoTime"},
    "CardiacSynchronizationSequence": {"NominalCardiacTriggerDelayTime": "TriggerTime"},
    "FrameContentSequence": {
        "FrameAcquisitionDateTime": "AcquisitionDateTime",
        "FrameAcquisitionNumber": "AcquisitionNumber",
        "FrameComments": "ImageComments",
        "TemporalPositionIndex": "TemporalPositionIdentifier",
    },
}
# Classic files that were merged into one keep their other fields here, under their own names.
_CONVERTED = "AcquisitionTime TriggerTime TemporalPositionIdentifier EchoTime EchoNumbers"
for _part in ("Shared", "PerFrame"):
    GROUPS[f"Unassigned{_part}ConvertedAttributesSequence"] = {n: n for n in _CONVERTED.split()}


@cache
def _tag(keyword: str) -> int:
    return int(Tag(keyword))


def _numbers(text: str) -> tuple[float, ...]:
    if not text:
        return ()
    try:
        values = tuple(map(float, text.split("\\")))
    except ValueError:
        return ()
    return values if all(map(math.isfinite, values)) else ()


class Header:
    """Text fields straight from their bytes.

    pydicom's conversion is slower, and warns about every UID that an anonymiser has bent.
    """

    def __init__(self, dataset: pydicom.Dataset) -> None:
        self.dataset = dataset
        # Plain integers, since pydicom's tags are slow to compare.
        self._values = {int(element.tag): element.value for element in dataset.values()}

    def raw(self, tag: int) -> bytes:
        """Nothing for a field that is absent, or too long to have been read."""
        value = self._values.get(tag)
        if isinstance(value, str):
            return value.encode()
        return value if isinstance(value, bytes) else b""

    def text(self, name: str) -> str:
        return field_text(self.raw(_tag(name)))

    def unsigned(self, name: str) -> int:
        """A binary field that must be there."""
        little = self.dataset.original_encoding[1]
        return struct.unpack("<H" if little else ">H", self.raw(_tag(name)))[0]

    def numbers(self, name: str) -> tuple[float, ...]:
        return _numbers(self.text(name))

    def number(self, name: str) -> float | None:
        return next(iter(self.numbers(name)), None)

    def private(self, field: Private) -> bytes:
        """Vendors give the same tag different meanings, so it is found by its owner."""
        group, owner, offset = field
        block = self._blocks.get((group, owner))
        return b"" if block is None else self.raw(group << 16 | block << 8 | offset)

    def private_number(self, *fields: Private) -> float | None:
        """The first of these text fields that holds one."""
        texts = (field_text(self.private(field)) for field in fields)
        return next((number for text in texts for number in _numbers(text)), None)

    @cached_property
    def _blocks(self) -> dict[tuple[int, str], int]:
        owners = (tag for tag in self._values if tag >> 16 & 1 and 0x10 <= tag & 0xFFFF <= 0xFF)
        return {(tag >> 16, field_text(self.raw(tag)).upper()): tag & 0xFF for tag in owners}

    def image_type(self) -> tuple[str, ...]:
        return tuple(part.strip() for part in self.text("ImageType").upper().split("\\"))


class _FrameHeader(Header):
    """A file's header, under the fields of one of its frames."""

    def __init__(self, file: Header, own: dict[str, str], vendors: list[Header]) -> None:
        self.dataset, self._values = file.dataset, file._values
        self._own, self._vendors = own, vendors

    def private(self, field: Private) -> bytes:
        return next(filter(None, (own.private(field) for own in self._vendors)), b"")

    def text(self, name: str) -> str:
        return self._own[name] if name in self._own else super().text(name)


def frame_headers(header: Header, count: int) -> Iterator[Header]:
    """A header for each of a multi-frame file's frames, which reads like a classic one."""
    dataset = header.dataset
    each = dataset.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()] * count
    if len(each) != count:
        raise Damaged(f"a DICOM file of {count} frames that describes {len(each)}")
    shared = _classic_fields((dataset.get("SharedFunctionalGroupsSequence") or [{}])[0])
    if header.text("CardiacSynchronizationTechnique") in ("PROSPECTIVE", "RETROSPECTIVE"):
        shared["CardiacNumberOfImages"] = str(count)  # an upper bound, which is all that is needed
    for groups in each:
        yield _FrameHeader(header, shared | _classic_fields(groups), [*_vendors(groups), header])


def _vendors(groups: pydicom.Dataset) -> Iterator[Header]:
    """The items of a frame's private functional groups."""
    for tag in groups.keys():  # noqa: SIM118
        if tag.is_private and not tag.is_private_creator and groups[tag].VR == "SQ":
            yield from map(Header, groups[tag].value)


def _classic_fields(groups: pydicom.Dataset | dict) -> dict[str, str]:
    fields = {}
    for group, names in GROUPS.items():
        for item in groups.get(group) or ():
            for name, classic in names.items():
                if (value := item.get(name)) not in (None, ""):
                    parts = value if isinstance(value, MultiValue | list) else [value]
                    fields[classic] = "\\".join(map(str, parts))
    return fields
