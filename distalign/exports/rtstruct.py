"""Masks as a DICOM RT structure set, on a series that `write_dicom` gives the same UIDs."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from contourpy import FillType, contour_generator
from pydicom.uid import MRImageStorage, RTStructureSetStorage

from distalign import __version__
from distalign.exports.dicom_encoding import LONG_STRING, encode, write_instance
from distalign.exports.dicom_study import OF_THE_STUDY, Study, new_uid
from distalign.exports.picture import Label
from distalign.formats.own_exports import SIGNATURE

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # which planning systems expect in this reference
_COLOURS = ("255\\64\\64", "255\\192\\0", "0\\192\\255", "64\\224\\96", "224\\96\\255")
_UNICODE, _ESCAPE = b"ISO_IR 192", b"\x1b"
_SERIES = 4_000  # past the study's first


def write_structure_set(
    path: Path,
    masks: Mapping[str, np.ndarray],
    affine: np.ndarray,
    study: Study,
    picture: str,
    label: Label,
) -> None:
    """Each of the (slice, row, col) `masks` lies on the grid of the picture with this name."""
    frame, now = study.fields["FrameOfReferenceUID"], datetime.now()
    images = [
        {"ReferencedSOPClassUID": MRImageStorage, "ReferencedSOPInstanceUID": study.uid(picture, n)}
        for n in range(len(next(iter(masks.values()))))
    ]
    series = {"SeriesInstanceUID": study.uid(picture), "ContourImageSequence": images}
    referred = {
        "ReferencedSOPClassUID": _STUDY_CLASS,
        "ReferencedSOPInstanceUID": study.fields["StudyInstanceUID"],
        "RTReferencedSeriesSequence": [series],
    }
    numbered = list(enumerate(masks, 1))
    fields = {key: value for key, value in study.fields.items() if key in OF_THE_STUDY}
    # The patient's fields keep their bytes, so the names can be Unicode only if those allow it.
    if all(
        isinstance(own, str) or (own.isascii() and _ESCAPE not in own) for own in fields.values()
    ):
        fields["SpecificCharacterSet"] = _UNICODE
    encoding = "utf-8" if fields.get("SpecificCharacterSet", b"").strip() == _UNICODE else "ascii"
    fields |= {
        "SOPClassUID": RTStructureSetStorage,
        "Modality": "RTSTRUCT",
        "Manufacturer": "",
        "OperatorsName": "",
        "SoftwareVersions": f"{SIGNATURE}{__version__}",
        "SeriesInstanceUID": new_uid(),
        "SeriesNumber": study.first_series + _SERIES,
        "SeriesDescription": str(label)[:LONG_STRING],
        "StructureSetLabel": "distalign",
        "StructureSetName": str(label)[:LONG_STRING],
        "StructureSetDate": f"{now:%Y%m%d}",
        "StructureSetTime": f"{now:%H%M%S}",
        "ReferencedFrameOfReferenceSequence": [
            {"FrameOfReferenceUID": frame, "RTReferencedStudySequence": [referred]}
        ],
        "StructureSetROISequence": [
            {
                "ROINumber": number,
                "ReferencedFrameOfReferenceUID": frame,
                "ROIName": name.encode(encoding, "replace"),
                "ROIGenerationAlgorithm": "AUTOMATIC",
            }
            for number, name in numbered
        ],
        "ROIContourSequence": [
            {
                "ROIDisplayColor": colour,
                "ContourSequence": _contours(masks[name], affine, images),
                "ReferencedROINumber": number,
            }
            for (number, name), colour in zip(numbered, cycle(_COLOURS))
        ],
        "RTROIObservationsSequence": [
            {
                "ObservationNumber": number,
                "ReferencedROINumber": number,
                "RTROIInterpretedType": "",
                "ROIInterpreter": "",
            }
            for number, _ in numbered
        ],
    }
    write_instance(path, new_uid(), encode(fields), sop_class=RTStructureSetStorage)


def _contours(mask: np.ndarray, affine: np.ndarray, images: list[Any]) -> list[dict[str, Any]]:
    contours = []
    for number in np.flatnonzero(mask.any(axis=(1, 2))):
        for outline in outlines(mask[number]):
            index = np.c_[outline, np.full(len(outline), number), np.ones(len(outline))]
            contours.append(
                {
                    "ContourImageSequence": [images[number]],
                    "ContourGeometricType": "CLOSED_PLANAR",
                    "NumberOfContourPoints": len(outline),
                    "ContourData": (index @ affine[:3].T).round(3),
                }
            )
    return contours


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """The (corner, 2) columns and rows around each part, halfway between pixels' centres.

    A hole is joined to its outline by a keyhole, which every reader fills alike (PS3.3 C.8.8.6.3).
    """
    generator = contour_generator(z=np.pad(mask, 1), fill_type=FillType.OuterOffset)
    found = []
    for points, offsets in zip(*generator.filled(0.5, 2), strict=True):
        outline, *holes = (
            _corners(points[start : end - 1] - 1) for start, end in pairwise(offsets)
        )
        for hole in holes:
            near = int(np.linalg.norm(outline - hole[0], axis=1).argmin())
            outline = np.concatenate([outline[: near + 1], hole, hole[:1], outline[near:]])
        found.append(outline)
    return found


def _corners(ring: np.ndarray) -> np.ndarray:
    """Without the points along its straight sides."""
    steps = ring - np.roll(ring, 1, axis=0)
    return ring[~np.isclose(steps, np.roll(steps, -1, axis=0)).all(axis=1)]
