"""DICOM RT structure sets: contours in parallel planes, of any orientation."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distalign.data.structure import Structure
from distalign.errors import DataError

_PIXEL_MM, _MOST_PIXELS = 0.5, 20_000_000  # of the mask; it is coarser if it would have more
_SAME_PLANE_MM, _MOST_EXTENT_MM, _PARALLEL = 0.2, 2000, 0.999


@dataclass(frozen=True)
class StructureSet:
    """A file's regions of interest, and what they were drawn on."""

    path: Path
    contours: dict[str, list[np.ndarray]]  # by name, each (point, 3) in LPS mm
    study: str
    series: frozenset[str]
    frame_of_reference: str

    def structures(self, names: Collection[str], grids: Sequence[np.ndarray]) -> list[Structure]:
        """A region in one plane is as thick as a slice of the first of these affines that fits."""
        try:
            return [_structure(name, self.contours[name], grids) for name in names]
        except DataError as error:
            raise DataError(f"{self.path}: {error}") from error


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
            frame = str(file.StructureSetROISequence[0].get("ReferencedFrameOfReferenceUID", ""))
        except Exception as error:  # pydicom has no one class for damage
            raise DataError(
                f"{path} is not a NIfTI or NRRD mask, nor a whole RT structure set"
            ) from error
    if not contours:
        raise DataError(f"{path} has no closed contours or points")
    return StructureSet(path, contours, study, series, frame)


def _structure(name: str, contours: list[np.ndarray], grids: Sequence[np.ndarray]) -> Structure:
    points = np.concatenate(contours)
    if not np.isfinite(points).all() or np.ptp(points, axis=0).max() > _MOST_EXTENT_MM:
        raise DataError(f"{name!r} is past the limit of {_MOST_EXTENT_MM:,} mm across")
    if len(points) == 1:
        return Structure.point(name, points[0])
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
        mask[plane] ^= _filled(
            (own[:, :2] - low) / pixel - 0.5, mask.shape[1:]
        )  # inner ones are holes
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
    gaps = np.diff(np.sort(heights))
    if len(gaps := gaps[gaps > _SAME_PLANE_MM]):
        return float(gaps.sum() / np.rint(gaps / gaps.min()).sum())
    steps = [(np.linalg.norm(own[:3, 2]), abs(own[:3, 2] @ normal)) for own in grids]
    return float(next((along for whole, along in steps if along > _PARALLEL * whole), steps[0][0]))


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
