"""DICOM files with a known truth."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.uid import (
    PYDICOM_IMPLEMENTATION_UID,
    EnhancedMRImageStorage,
    ExplicitVRLittleEndian,
    MRImageStorage,
    generate_uid,
)


def write_series(
    folder, image, affine, times=None, *, series_per=None, start="2020-01-01T10:00", **fields
):
    """Write (slice, frame, row, col) integers; return the (slice, frame) array of paths.

    `affine` takes [col, row, slice, 1] to LPS mm, and `times` is (slice, frame) seconds after
    `start`. `series_per` is None, "slice" or "frame". Other keywords set DICOM fields, each to a
    value or to a function of (slice, frame); None leaves the field out.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    slices, frames = image.shape[:2]
    study, coordinates, root = generate_uid(), generate_uid(), generate_uid()[:50]
    col_mm, row_mm = np.linalg.norm(affine[:3, :2], axis=0)
    paths, known = np.empty((slices, frames), object), {}
    for s, t in np.ndindex(slices, frames):
        series = 1 + {None: 0, "slice": s, "frame": t}[series_per]
        when = datetime.fromisoformat(start) + timedelta(
            seconds=0 if times is None else float(times[s, t])
        )
        header = {
            "SOPClassUID": MRImageStorage,
            "SOPInstanceUID": generate_uid(),
            "Modality": "MR",
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "PatientID": "PHANTOM",
            "PatientName": "PHANTOM",
            "StudyInstanceUID": study,
            "FrameOfReferenceUID": coordinates,
            "SeriesInstanceUID": f"{root}.{series}",
            "SeriesNumber": series,
            "SeriesDescription": "free breathing",
            "InstanceNumber": t * slices + s + 1,
            "AcquisitionDate": when.strftime("%Y%m%d"),
            "AcquisitionTime": when.strftime("%H%M%S.%f"),
            "ImagePositionPatient": _decimals((affine @ [0, 0, s, 1])[:3]),
            "ImageOrientationPatient": _decimals((affine[:3, :2] / [col_mm, row_mm]).T.ravel()),
            "PixelSpacing": _decimals([row_mm, col_mm]),
            "SliceThickness": _decimals([np.linalg.norm(affine[:3, 2])]),
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "Rows": image.shape[2],
            "Columns": image.shape[3],
            "BitsAllocated": 8 * image.itemsize,
            "BitsStored": 8 * image.itemsize,
            "HighBit": 8 * image.itemsize - 1,
            "PixelRepresentation": int(image.dtype.kind == "i"),
        } | {key: given(s, t) if callable(given) else given for key, given in fields.items()}
        paths[s, t] = folder / f"{series:03}-{t * slices + s + 1}.dcm"
        paths[s, t].write_bytes(_file_bytes(header, image[s, t], known))
    return paths


def _file_bytes(header, frame, known):
    """As `dcmwrite` gives them, but several times sooner: fields in `known` are encoded once."""
    charset = header.get("SpecificCharacterSet")

    def encoded(fields):
        parts = []
        for keyword, value in fields.items():
            if value is not None:
                if (key := (keyword, repr(value), str(charset))) not in known:
                    known[key] = _element_bytes(keyword, dictionary_VR(keyword), value, charset)
                parts.append(known[key])
        return b"".join(part for _, part in sorted(parts))

    meta = encoded(
        {
            "FileMetaInformationVersion": b"\0\1",
            "MediaStorageSOPClassUID": header["SOPClassUID"],
            "MediaStorageSOPInstanceUID": header["SOPInstanceUID"],
            "TransferSyntaxUID": ExplicitVRLittleEndian,
            "ImplementationClassUID": PYDICOM_IMPLEMENTATION_UID,
        }
    )
    start = bytes(128) + b"DICM" + encoded({"FileMetaInformationGroupLength": len(meta)})
    _, data = _element_bytes("PixelData", "OB" if frame.itemsize == 1 else "OW", frame.tobytes())
    return start + meta + encoded(header) + data


def _element_bytes(keyword, vr, value, charset=None):
    element, buffer = DataElement(keyword, vr, value), DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_data_element(buffer, element, charset)
    return int(element.tag), buffer.getvalue()


def write_enhanced(path, classic, syntax=None):
    """Merge classic files into one enhanced file, in the order given."""

    def item(**fields):
        dataset = Dataset()
        dataset.update(fields)
        return [dataset]

    frames = [pydicom.dcmread(file) for file in classic]
    merged = pydicom.dcmread(classic[0])
    merged.SOPClassUID = merged.file_meta.MediaStorageSOPClassUID = EnhancedMRImageStorage
    merged.ImageType = ["ORIGINAL", "PRIMARY", "MIXED"]
    merged.set_pixel_data(np.stack([one.pixel_array for one in frames]), "MONOCHROME2", 16)
    merged.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=merged.ImageOrientationPatient),
        PixelMeasuresSequence=item(PixelSpacing=merged.PixelSpacing),
    )
    merged.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=one.ImagePositionPatient),
            MRImageFrameTypeSequence=item(FrameType=one.ImageType),
            FrameContentSequence=item(
                FrameAcquisitionDateTime=one.AcquisitionDate + one.AcquisitionTime
            ),
        )[0]
        for one in frames
    ]
    del merged.ImagePositionPatient, merged.ImageOrientationPatient, merged.PixelSpacing
    if syntax:
        if syntax.is_compressed:
            merged.compress(syntax)
        merged.file_meta.TransferSyntaxUID = syntax
    merged.save_as(path, enforce_file_format=True)


def edit(path, **fields):
    """Change fields of a file in place."""
    dataset = pydicom.dcmread(path)
    dataset.update(fields)
    dataset.save_as(path)


def oblique_affine():
    """A right-handed affine with three different spacings and no axis along the patient's."""
    rotation = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3
    affine = np.eye(4)
    affine[:3] = np.column_stack([rotation * [1.5, 2.0, 8.0], [-40.0, 25.0, 60.0]])
    return affine


def pixels(scan):
    """All of a scan's (slice, frame, row, col) pixels."""
    return np.concatenate([block.load() for block in scan.blocks])


def _decimals(values):
    return [f"{value:.8f}" for value in values]
