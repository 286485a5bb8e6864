"""A derived, classic MR series for each volume: what planning systems import."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.uid import MRImageStorage

from distalign import __version__
from distalign.data.geometry import spacing
from distalign.errors import DataError
from distalign.exports.dicom_encoding import LONG_STRING, Encoded, decimal, encode, write_instance
from distalign.exports.dicom_study import Study, is_legal
from distalign.exports.picture import Label, Picture
from distalign.formats.own_exports import SIGNATURE

# From a volume's and a slice's number: that image's source (`UID`, `UID#frame` or empty), and
# a comment on it.
About = Callable[[int, int], tuple[str, str]]


def write_dicom(
    folder: Path,
    picture: Picture,
    study: Study,
    first: int = 0,
    about: About | None = None,
    storage: Storage | None = None,
) -> None:
    """Write `NAME/0001.dcm` and so on for each volume. `first` counts our earlier series."""
    storage, now = storage or Storage.of(picture), datetime.now()
    shared = encode(_common(picture, now) | dict(study.fields) | storage.fields())
    places = [_place(picture.affine, number) for number in range(picture.shape[-3])]
    origin = "" if study.source_class else "; anonymous, exported without the original files"
    for count, one in enumerate(picture.split()):
        fields = {
            "SeriesInstanceUID": study.uid(one.name),
            "SeriesNumber": study.first_series + first + count,
            "SeriesDescription": str(one.label)[:LONG_STRING],
            "DerivationDescription": f"distalign {one.label}{origin}",
        }
        if picture.items:
            fields |= _in_sequence(count, len(picture.items), one.label, now)
        series = shared | encode(fields)
        (folder / one.name).mkdir(parents=True)
        (volume,) = one.volumes()
        for number, pixels in enumerate(storage.stored(volume)):
            own = _provenance(study, *about(count, number)) if about else {}
            path = folder / one.name / f"{number + 1:04}.dcm"
            write_instance(path, study.uid(one.name, number), series | places[number] | own, pixels)


@dataclass(frozen=True)
class Storage:
    """How values become 16-bit pixels: alike in every volume, and with zero kept as zero."""

    dtype: np.dtype
    slope: float | None = None

    @classmethod
    def of(cls, picture: Picture) -> Storage:
        for dtype in map(np.dtype, ("<u2", "<i2")):
            if np.can_cast(picture.dtype, dtype):
                return cls(dtype)
        ends = np.array([(run.min(), run.max()) for run in picture.runs()], float)
        if not np.isfinite(ends).all():
            raise DataError(f"`{picture.name}` holds NaN or infinity, which DICOM cannot store")
        dtype = np.dtype("<i2" if ends.min() < 0 else "<u2")
        slope = np.abs(ends).max() / np.iinfo(dtype).max
        if slope == 0 or (slope <= 1 and picture.dtype.kind in "iu"):
            return cls(dtype)
        return cls(dtype, float(decimal(slope)))

    def stored(self, volume: np.ndarray) -> np.ndarray:
        limits = np.iinfo(self.dtype)
        whole = np.rint(volume / self.slope).clip(limits.min, limits.max) if self.slope else volume
        return whole.astype(self.dtype, copy=False)

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15}
        if self.slope:
            fields |= {"RescaleSlope": self.slope, "RescaleIntercept": 0, "RescaleType": "US"}
        return fields | {"PixelRepresentation": int(self.dtype.kind == "i")}


def _common(picture: Picture, now: datetime) -> dict[str, Any]:
    _, row_mm, col_mm = spacing(picture.affine)
    across, down = picture.affine[:3, 0] / col_mm, picture.affine[:3, 1] / row_mm
    if abs(across @ down) > 1e-3:
        raise DataError("its rows and columns are not at right angles, as DICOM needs; use nrrd")
    step = abs(np.cross(across, down) @ picture.affine[:3, 2])
    return {
        **dict.fromkeys(("SeriesDate", "ContentDate"), f"{now:%Y%m%d}"),
        **dict.fromkeys(("SeriesTime", "ContentTime"), f"{now:%H%M%S}"),
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "ImageType": r"DERIVED\SECONDARY\OTHER",
        "SoftwareVersions": f"{SIGNATURE}{__version__}",
        "ImageOrientationPatient": [across, down],
        "PixelSpacing": [row_mm, col_mm],
        "SliceThickness": step,
        "SpacingBetweenSlices": step,
        "Rows": picture.shape[-2],
        "Columns": picture.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
    }


def _in_sequence(number: int, count: int, label: Label, now: datetime) -> dict[str, Any]:
    """Viewers such as 3D Slicer group series by their times, so these are a second apart."""
    last_start = now.replace(hour=23, minute=59, second=59) - timedelta(seconds=count)
    time = f"{min(now, last_start) + timedelta(seconds=number):%H%M%S}"
    return {
        **dict.fromkeys(("SeriesTime", "AcquisitionTime"), time),
        "TemporalPositionIdentifier": number + 1,
        "NumberOfTemporalPositions": count,
        **({} if label.phase is None else {"NominalPercentageOfRespiratoryPhase": label.phase}),
    }


def _place(affine: np.ndarray, number: int) -> Encoded:
    position = (affine @ [0, 0, number, 1])[:3]
    return encode({"InstanceNumber": number + 1, "ImagePositionPatient": position})


def _provenance(study: Study, instance: str, comment: str) -> Encoded:
    fields: dict[str, Any] = {"ImageComments": comment} if comment else {}
    # A reference would lead from an anonymous series back to the patient.
    uid, _, frame = instance.partition("#") if study.source_class else ("", "", "")
    if uid and not is_legal(uid):
        fields["ImageComments"] = f"{comment} (source {instance})".strip()
    elif uid:
        source = {"ReferencedSOPClassUID": study.source_class, "ReferencedSOPInstanceUID": uid}
        if frame and study.source_class != MRImageStorage:  # a mosaic's tiles are not frames
            source["ReferencedFrameNumber"] = frame
        fields["SourceImageSequence"] = [source]
    return encode(fields)
