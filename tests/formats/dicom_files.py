"""DICOM files with a known truth."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid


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
    paths = np.empty((slices, frames), object)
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
        } | fields
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.set_pixel_data(image[s, t], "MONOCHROME2", 8 * image.itemsize)
        for keyword, given in header.items():
            value = given(s, t) if callable(given) else given
            if value is not None:
                setattr(dataset, keyword, value)
        paths[s, t] = folder / f"{series:03}-{t * slices + s + 1}.dcm"
        dataset.save_as(paths[s, t], enforce_file_format=True)
    return paths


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
