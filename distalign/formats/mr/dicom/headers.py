"""From a DICOM file's header to a `Frame` for each of its images."""

from __future__ import annotations

import re
import struct
import sys
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from pydicom.config import IGNORE
from pydicom.uid import UID

from distalign.data.digests import digest
from distalign.data.stack import MAX_FRAMES, MAX_SLICES
from distalign.formats import own_exports
from distalign.formats.dicom_file import DEFERRED_BYTES, is_dicom, read_dicom
from distalign.formats.files import stamp
from distalign.formats.found import Damaged, Unwanted
from distalign.formats.mr.components import NOT_MAGNITUDE
from distalign.formats.mr.dicom.fields import Header, Private, frame_headers
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.mosaic import TILED, Tile, tiles
from distalign.formats.mr.dicom.pixel_faults import pixel_fault, rescale_fault
from distalign.formats.mr.dicom.tags import (
    GE_B_VALUE,
    GE_COMPONENT,
    KINDS,
    PHILIPS_SCALE_SLOPE,
    TAG,
    TIMERS,
    WANTED,
)

MOST_FRAMES = MAX_FRAMES * MAX_SLICES // 50  # in one file
NO_GEOMETRY = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0, 1.0, 0.0), (1.0, 1.0)
TIME_OF_DAY = re.compile(r"([01]\d|2[0-3]):?([0-5]\d):?([0-6]\d(?:\.\d+)?)")

_PHASE_COMMENT = re.compile(
    r"(phase|real|imaginary)([ _-]?(map|image|part))?( *\(.*\))?", re.IGNORECASE
)


def read_frames(path: Path) -> list[Frame]:
    """The frames of a file. Raises `Unwanted` with the reason if it has none to offer."""
    with path.open("rb") as file:
        if not is_dicom(file):
            if not file.read(1):
                raise Damaged("an empty file")
            if path.suffix.lower() in (".dcm", ".ima") and not path.name.startswith("."):
                raise Damaged("named like DICOM, but it has no DICOM header")
            raise Unwanted("not a kind of file that is read")
        try:
            header = Header(read_dicom(file, specific_tags=WANTED, defer_size=DEFERRED_BYTES))
            _check_kind(header)
            return _frames(header, path)
        except Unwanted:
            raise
        except MemoryError as error:  # pydicom inflates all of a deflated file to read its header
            raise Damaged("a DICOM file whose header there is not enough memory to read") from error
        except Exception as error:  # pydicom has no one error for a malformed file
            raise Damaged(f"a DICOM file that is damaged or cut short ({error})") from error


def _check_kind(header: Header) -> None:
    dataset = header.dataset
    if TAG["PixelData"] not in dataset:
        kind = UID(
            dataset.file_meta.get("MediaStorageSOPClassUID") or header.text("SOPClassUID"), IGNORE
        )
        if not kind.keyword or "MRImage" in kind.keyword:
            raise Damaged("a DICOM file without pixels, perhaps cut short")
        raise Unwanted("DICOM without an image, such as a report or DICOMDIR")
    if (
        header.text("Modality") not in ("MR", "")
        or header.raw(int(TAG["SamplesPerPixel"])).strip(b"\0") > b"\1"
    ):
        raise Unwanted("not a greyscale MR image")
    if header.text("SoftwareVersions").startswith(own_exports.SIGNATURE):
        raise Unwanted(own_exports.REASON)


def _frames(header: Header, path: Path) -> list[Frame]:
    count = int(header.number("NumberOfFrames") or 1)
    if not 0 < count <= MOST_FRAMES:
        raise Damaged(f"a DICOM file that claims {count:,} frames")
    stamped = stamp(path)
    fault = pixel_fault(header, count, path, stamped[0])
    described = "PerFrameFunctionalGroupsSequence" in header.dataset
    if count > MAX_FRAMES and not described:  # with no positions, they are all of one slice
        fault = fault or f"has {count:,} frames in a slice, past the limit of {MAX_FRAMES:,}"
    # Some tools add functional groups to classic files, whose own fields still hold.
    if count > 1 or (described and not header.text("ImagePositionPatient")):
        if fault and not described:  # nothing supports the number that it claims
            count = 1
        each = enumerate(frame_headers(header, count))
        return [_frame(own, path, stamped, fault, index) for index, own in each]
    frame = _frame(header, path, stamped, fault, None)
    if TILED.isdisjoint(frame.image_type):
        return [frame]
    return [
        replace(
            frame,
            uid=f"{frame.uid}#{number}",
            shape=tile.shape,
            tile=tile.corner,
            position=tile.position,
            acquired_s=_tile_time(frame, tile),
            placed=True,
            private_s=None,
        )
        for number, tile in enumerate(tiles(path), 1)
    ]


def _tile_time(frame: Frame, tile: Tile) -> float | None:
    if (own := _seconds(tile.time)) is not None or frame.acquired_s is None:
        return own
    return frame.acquired_s + tile.delay_s


def _frame(
    header: Header, path: Path, stamped: tuple[int, int], fault: str, index: int | None
) -> Frame:
    text, number, dataset = header.text, header.number, header.dataset
    position = header.numbers("ImagePositionPatient")
    orientation = header.numbers("ImageOrientationPatient")
    pixel_mm = header.numbers("PixelSpacing")
    image_type = header.image_type()
    if not TILED.isdisjoint(image_type):  # each tile has a position of its own
        position = NO_GEOMETRY[0]
    placed = (len(position), len(orientation), len(pixel_mm)) == (3, 6, 2)
    if index is not None and "PerFrameFunctionalGroupsSequence" not in dataset:
        placed = False  # one position says nothing of where the other frames lie
    if not placed:
        if index is None:
            raise Unwanted("an image without a position, orientation or pixel size")
        position, orientation = NO_GEOMETRY[:2]
        pixel_mm = pixel_mm if len(pixel_mm) == 2 else NO_GEOMETRY[2]

    scale = header.private(PHILIPS_SCALE_SLOPE)
    acquired = _seconds(text("AcquisitionDateTime")[len("YYYYMMDD") :])
    patient = text("PatientID"), text("PatientName"), text("PatientBirthDate")
    return Frame(
        path=path,
        stamp=stamped,
        fault=fault or rescale_fault(header),
        uid=text("SOPInstanceUID") + ("" if index is None else f"#{index + 1}"),
        study=_digest(*patient, text("StudyInstanceUID")),
        patient=_digest(*patient),
        series=text("SeriesInstanceUID"),
        series_number=number("SeriesNumber"),
        coordinates=text("FrameOfReferenceUID"),
        protocol="|".join(map(text, ("SeriesDescription", "ProtocolName", "SequenceName"))),
        image_type=image_type,
        magnitude=NOT_MAGNITUDE.isdisjoint({*image_type[2:], text("ComplexImageComponent")})
        and not header.private(GE_COMPONENT).strip(b"\0")
        and not _PHASE_COMMENT.fullmatch(text("ImageComments")),
        kind=tuple(_stated(header, fields) for fields in KINDS.values()),
        echo_number=number("EchoNumbers"),
        echo_ms=number("EchoTime"),
        position=position,
        orientation=orientation,
        pixel_mm=pixel_mm,
        slice_mm=abs(number("SpacingBetweenSlices") or number("SliceThickness") or 0) or None,
        thickness_mm=abs(number("SliceThickness") or 0) or None,
        shape=(header.unsigned("Rows"), header.unsigned("Columns")),
        dtype=_dtype(header.unsigned("PixelRepresentation"), header.unsigned("BitsAllocated")),
        rescale=(number("RescaleSlope") or 1.0, number("RescaleIntercept") or 0.0),
        scale_slope=struct.unpack("<f", scale)[0] if len(scale) == 4 else None,
        acquired_s=_seconds(text("AcquisitionTime")) if acquired is None else acquired,
        created_s=_seconds(text("ContentTime")),
        private_s=header.private_number(*TIMERS),
        trigger_ms=number("TriggerTime"),
        heart_phases=number("CardiacNumberOfImages"),
        temporal_position=number("TemporalPositionIdentifier"),
        acquisition_number=number("AcquisitionNumber"),
        instance_number=number("InstanceNumber"),
        index=index,
        placed=placed,
    )


def _stated(header: Header, fields: tuple[str | Private, ...]) -> str:
    def text(field: str | Private) -> str:
        if isinstance(field, str):
            return header.text(field)
        if field == GE_B_VALUE:
            return str(header.private_number(field) or "")
        return header.private(field).decode("latin-1")

    return sys.intern("|".join(map(text, fields)))


@cache
def _dtype(signed: int, bits: int) -> str:
    return np.dtype(f"{'ui'[signed]}{bits // 8}").name


_digest = lru_cache(64)(digest)


def _seconds(text: str) -> float | None:
    match = TIME_OF_DAY.match(text)
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else None
