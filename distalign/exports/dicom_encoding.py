"""DICOM files from fields that pydicom has encoded once.

An export is thousands of files that differ in a few fields. `dcmwrite` would encode every field of
every file again, which costs several times more than the pixels do.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset
from pydicom.charset import default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag, Tag
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

Encoded = dict[int, bytes]  # by tag

LONG_STRING = 64  # the characters that a field of type LO can hold
_PREAMBLE = bytes(128) + b"DICM"


def encode(fields: Mapping[str, Any]) -> Encoded:
    """Encode values by keyword. Bytes are taken as they are; a sequence is a list of mappings."""
    encoded = {}
    for keyword, value in fields.items():
        element, buffer = _element(keyword, value), DicomBytesIO()
        buffer.is_little_endian, buffer.is_implicit_VR = True, False
        write_data_element(buffer, element)
        encoded[int(element.tag)] = buffer.getvalue()
    return encoded


def _element(keyword: str, value: Any) -> Any:
    tag, vr = _tag_and_vr(keyword)
    if isinstance(value, str):
        # Our own text is ASCII, which every character set of an original reads alike.
        value = value.encode("ascii", "replace")
    if isinstance(value, bytes):
        # pydicom neither recodes a raw element nor checks it, so no warning can quote a patient.
        value += (b"\0" if vr == "UI" else b" ") * (len(value) % 2)
        return RawDataElement(tag, vr, len(value), value, 0, False, True)
    if vr == "SQ":
        value = [_item(fields) for fields in value]
    elif vr == "DS":
        value = [decimal(number) for number in np.ravel(value)]
    return DataElement(tag, vr, value)


def _item(fields: Mapping[str, Any]) -> Dataset:
    elements = [_element(keyword, value) for keyword, value in fields.items()]
    item = Dataset({element.tag: element for element in elements})
    item.set_original_encoding(False, True, default_encoding)  # so that raw elements stay raw
    return item


@cache
def _tag_and_vr(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), "OW" if keyword == "PixelData" else dictionary_VR(keyword)


def decimal(value: float) -> str:
    """A number in the 16 characters that DICOM allows."""
    return f"{value + 0.0:.9g}"


@cache
def _of_class(sop_class: str) -> Encoded:
    return encode(
        {
            "FileMetaInformationVersion": b"\0\1",
            "MediaStorageSOPClassUID": sop_class,
            "TransferSyntaxUID": ExplicitVRLittleEndian,
            "ImplementationClassUID": "2.25.190417392785513286041378226504871930561",
        }
    )


def write_instance(
    path: Path,
    uid: str,
    fields: Encoded,
    pixels: np.ndarray | None = None,
    sop_class: str = MRImageStorage,
) -> None:
    """Write one file. Any pixels are 16-bit and little-endian."""
    meta = _of_class(sop_class) | encode({"MediaStorageSOPInstanceUID": uid})
    own = {"FileMetaInformationGroupLength": sum(map(len, meta.values())), "SOPInstanceUID": uid}
    if pixels is not None:
        own["PixelData"] = pixels.tobytes()
    every = meta | fields | encode(own)
    path.write_bytes(b"".join([_PREAMBLE, *(every[tag] for tag in sorted(every))]))
