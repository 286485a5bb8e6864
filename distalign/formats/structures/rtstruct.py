"""DICOM RT structure sets: contours in parallel planes, of any orientation."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from distalign.data.structure import Structure
from distalign.errors import DataError
from distalign.formats.files import naming

_PIXEL_MM, _MOST_PIXELS = 0.5, 20_000_000  # of the mask; it is coarser if it would have more
_SAME_PLANE_MM = 0.2
_MOST_EXTENT_MM = 2000
_PARALLEL = 0.999  # the cosine between two normals
_WIDEST_STEP_MM = 12.5  # between outlines of one thing


@dataclass(frozen=True)
class StructureSet:
    """A file's regions of interest, and what they were drawn on."""

    path: Path
    contours: dict[str, list[np.ndarray]]  # by name, each (point, 3) in LPS mm
    study: str
    series: frozenset[str]
    frame_of_reference: str
    patient: str = field(repr=False)  # its ID

    def structures(self, names: Collection[str], grids: Sequence[np.ndarray]) -> list[Structure]:
        """`grids` are the affines of the series that they may have been drawn on."""
        found = []
        with naming(self.path):
            for name in names:
                own = self.contours[name]
                if (
                    not np.isfinite(every := np.concatenate(own)).all()
                    or np.ptp(every, axis=0).max() > _MOST_EXTENT_MM
                ):
                    raise DataError(f"{name!r} is past the limit of {_MOST_EXTENT_MM:,} mm across")
                if len(every) == len(own):
                    found += [Structure.point(name, point) for point in every]
                else:
                    found.append(_structure(name, own, grids))
        return found


def read_structure_set(path: Path) -> StructureSet:
    """Its closed contours and points. Open contours hold no volume, and are left out."""
    import pydicom  # slow to import

    contours: dict[str, list[np.ndarray]] = {}
    with warnings.catch_warnings(action="ignore"):  # they would quote the patient's fields
        try:
            file = pydicom.dcmread(path, force=True, stop_before_pixels=True)
            names = {
                one.ROINumber: str(one.get("ROIName") or f"ROI {one.ROINumber}")
                for one in file.StructureSetROISequence
            }
            for region in file.ROIContourSequence:
                name = names[region.ReferencedROINumber]
                name += f" {region.ReferencedROINumber}" * (name in contours)
                if own := [
                    np.array(one.ContourData, float).reshape(-1, 3)
                    for one in region.get("ContourSequence", ())
                    if not one.ContourGeometricType.startswith("OPEN")
                ]:
                    contours[name] = own
            series = frozenset(
                str(one.SeriesInstanceUID)
                for own in file.get("ReferencedFrameOfReferenceSequence", ())
                for study in own.get("RTReferencedStudySequence", ())
                for one in study.get("RTReferencedSeriesSequence", ())
            )
            study = str(file.get("StudyInstanceUID", ""))
            patient = str(file.get("PatientID", ""))
            frame = str(file.StructureSetROISequence[0].get("ReferencedFrameOfReferenceUID", ""))
        except Exception as error:  # pydicom has no one class for damage
            raise DataError(
                f"{path} is not a NIfTI or NRRD mask, nor a whole RT structure set"
            ) from error
    if not contours:
        raise DataError(f"{path} has no closed contours or points")
    return StructureSet(path, contours, study, series, frame, patient)


def _structure(name: str, contours: list[np.ndarray], grids: Sequence[np.ndarray]) -> Structure:
    points = np.concatenate(contours)
    axes = _axes(name, contours)
    flat = [own @ axes.T for own in contours if len(own) > 2]
    if max(np.ptp(own[:, 2]) for own in flat) > 2 * _SAME_PLANE_MM:
        raise DataError(f"the contours of {name!r} do not lie in parallel planes")
    heights = np.array([own[:, 2].mean() for own in flat])
    step = _step_mm(heights, axes[2], grids)
    planes = np.rint((heights - heights.min()) / step).astype(int)

    low, extent = (points @ axes.T).min(axis=0)[:2], np.ptp(points @ axes.T, axis=0)[:2]
    pixel = max(_PIXEL_MM, np.sqrt(extent.prod() * (planes.max() + 1) / _MOST_PIXELS))
    mask = np.zeros((planes.max() + 1, *(extent[::-1] // pixel + 1).astype(int)), bool)
    for plane, own in zip(planes, flat, strict=True):
        corners = (own[:, :2] - low) / pixel - 0.5
        mask[plane] ^= _filled(corners, mask.shape[1:])  # inner contours are holes
    _bridge(mask, step)
    if not mask.any():
        raise DataError(f"the contours of {name!r} enclose nothing")
    affine = np.eye(4)
    affine[:3] = axes.T @ np.c_[np.diag([pixel, pixel, step]), [*low + pixel / 2, heights.min()]]
    return Structure.cropped(name, mask, affine)


def _axes(name: str, contours: list[np.ndarray]) -> np.ndarray:
    """Two directions in the plane of the largest contour, and its normal."""
    areas = [
        np.cross(own - own[0], np.roll(own - own[0], -1, axis=0)).sum(axis=0) for own in contours
    ]
    normal = max(areas, key=lambda area: area @ area)
    if not normal.any():
        raise DataError(f"the contours of {name!r} enclose nothing")
    normal = normal / np.linalg.norm(normal)
    across = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    across /= np.linalg.norm(across)
    return np.array([across, np.cross(normal, across), normal])


def _step_mm(heights: np.ndarray, normal: np.ndarray, grids: Sequence[np.ndarray]) -> float:
    """That of a series whose planes the contours lie in, or else their own."""
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > _SAME_PLANE_MM]
    for across in (own[:3, 2] for own in grids):
        step = float(abs(across @ normal))
        parallel = step > _PARALLEL * np.linalg.norm(across)
        if parallel and np.allclose(gaps, step * np.rint(gaps / step), 0, _SAME_PLANE_MM):
            return step
    if len(gaps) and gaps.min() <= _WIDEST_STEP_MM:
        return float(gaps.sum() / np.rint(gaps / gaps.min()).sum())
    raise DataError(
        "a region's planes do not show how thick it is; draw it on a series of the model"
    )


def _bridge(mask: np.ndarray, step: float) -> None:
    """Fill the few planes that were skipped between two outlines of one thing."""
    for below, above in pairwise(np.flatnonzero(mask.any(axis=(1, 2))).tolist()):
        if (above - below) * step <= _WIDEST_STEP_MM and (mask[below] & mask[above]).any():
            mask[below + 1 : (below + above) // 2 + 1] |= mask[below]
            mask[(below + above + 1) // 2 : above] |= mask[above]


def _filled(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie inside (corner, 2) columns and rows, by the even-odd rule."""
    start, end = corners, np.roll(corners, -1, axis=0)
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((start[:, 1] <= rows) != (end[:, 1] <= rows))
    run = (end - start)[edge]
    crossing = start[edge, 0] + (row - start[edge, 1]) * run[:, 0] / run[:, 1]
    crossings = np.zeros((shape[0], shape[1] + 1), int)
    np.add.at(crossings, (row, np.ceil(crossing).clip(0, shape[1]).astype(int)), 1)
    return crossings.cumsum(axis=1)[:, :-1] % 2 == 1
