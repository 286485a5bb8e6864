"""Where a cine's 2D picture is on the screen, and the size of its pixels (DICOM PS3.3 C.8.5.5)."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from distalign.data.patches import IN_PIXELS
from distalign.errors import DataError

Box = tuple[range, range]  # rows, columns
Size = tuple[float, float]  # from one column to the next, and from one row to the next

_2D, _M_MODE, _SPECTRAL, _WAVEFORM = 1, 2, 3, 4  # RegionSpatialFormat
_UNSTATED, _TISSUE, _FLOW, _GREY_BAR, _COLOUR_BAR = 0, 1, 2, 13, 14  # RegionDataType
_CM = 3  # PhysicalUnits
_MM_PER_CM = 10
_PLAUSIBLE_MM = 0.001, 5.0  # far beyond a small-animal scanner's pixel, and an abdominal one's
_SAME_SIZE = 0.01  # relative: PixelSpacing is text, and is rounded


@dataclass(frozen=True)
class View:
    """The part of the screen that is read."""

    box: Box
    covered: tuple[Box, ...]  # where something else is drawn, which may be over the box
    declared: tuple[Box, ...]  # every region of the header; none if they are not to be trusted
    step: Size  # in mm if `calibrated`, and otherwise in widths of a pixel
    calibrated: bool
    notes: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.box[0]), len(self.box[1])

    @property
    def affine(self) -> np.ndarray:
        """[col, row, 0, 1] in the box -> the distance from the screen's first pixel."""
        affine = np.diag([*self.step, 1.0, 1.0])
        affine[:2, 3] = np.multiply(self.step, (self.box[1].start, self.box[0].start))
        return affine


@dataclass(frozen=True)
class _Region:
    box: Box
    form: int | None
    content: int | None
    mm: Size | None

    @property
    def is_picture(self) -> bool:
        return self.form == _2D and self.content in (None, _UNSTATED, _TISSUE, _FLOW)

    @property
    def is_strip(self) -> bool:
        return self.form in (_M_MODE, _SPECTRAL)

    def hides(self, view: _Region) -> bool:
        """Whether it is something other than the view itself, or its colour flow."""
        if not self.is_picture:
            bar = self.content in (_GREY_BAR, _COLOUR_BAR)
            return self.is_strip or self.form == _WAVEFORM or bar
        if self.mm and view.mm and not _same(self.mm, view.mm):
            return True
        flow_on_view = self.content == _FLOW and all(
            own[len(own) // 2] in other for own, other in zip(self.box, view.box, strict=True)
        )
        return not (flow_on_view or _within(self.box, view.box))


def view_of(header: Dataset) -> View:
    """The largest 2D region, or the whole screen if the header has none that fits it."""
    screen = range(header.Rows), range(header.Columns)
    regions = [_region(item) for item in header.get("SequenceOfUltrasoundRegions") or ()]
    pictures = [region for region in regions if region.is_picture]
    if not pictures and any(region.is_strip for region in regions):
        raise DataError("it holds only M-mode or spectral Doppler: give a cine of 2D pictures")
    view = max(
        pictures,
        key=lambda one: (math.prod(map(len, one.box)), one.content == _TISSUE),
        default=_Region(screen, _2D, _TISSUE, None),
    )
    others = [region for region in regions if region.hides(view)]
    # Some writers give the size of the screen for a region's last pixel, which is one too many.
    if not all(_within(one.box, screen, slack=1) for one in (view, *others)):
        return _resized(header, screen, others)
    if any(_within(view.box, other.box) for other in others):
        raise DataError("its ultrasound regions contradict each other: export it again")

    notes = []
    if views := sum(other.is_picture for other in others):
        notes.append(f"The screen has {views + 1} 2D views; only the first of the largest is read.")
    if rest := len(others) - views:
        notes.append(f"{rest} region(s) of traces, M-mode, spectra or colour bars are left out.")
    mm, source = _pixel_size(view.mm, _plausible(_pair(header, "PixelSpacing")))
    rows, columns = slices(view.box)
    return View(
        box=(screen[0][rows], screen[1][columns]),
        covered=tuple(other.box for other in others),
        declared=tuple(region.box for region in regions) if pictures else (),
        step=mm or _aspect(header),
        calibrated=mm is not None,
        notes=(source, *notes),
    )


def painted(boxes: Iterable[Box], shape: tuple[int, ...]) -> np.ndarray:
    """A mask of the screen that is true in these boxes."""
    mask = np.zeros(shape, bool)
    for box in boxes:
        mask[slices(box)] = True
    return mask


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(side.start, side.stop) for side in box)


def _region(item: Dataset) -> _Region:
    rows = range(item.RegionLocationMinY0, item.RegionLocationMaxY1 + 1)
    columns = range(item.RegionLocationMinX0, item.RegionLocationMaxX1 + 1)
    mm = None
    if item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == _CM:
        # The sign says which way depth runs on the screen, and the picture is kept as shown.
        x, y = (_MM_PER_CM * abs(item.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")
        mm = _plausible((x, y))
    form = item.get("RegionSpatialFormat") if rows and columns else None
    return _Region((rows, columns), form, item.get("RegionDataType"), mm)


def _resized(header: Dataset, screen: Box, others: list[_Region]) -> View:
    """Nothing says whether it was cropped or scaled, so no size in the header can be trusted."""
    reason = "ultrasound regions do not fit the image, which may have been resized or cropped"
    if any(other.is_picture or other.is_strip for other in others):
        raise DataError(f"its {reason}, so its views cannot be told apart: give the original file")
    return View(screen, (), (), _aspect(header), False, (_unknown(f"the {reason}"),))


def _pixel_size(of_region: Size | None, spacing: Size | None) -> tuple[Size | None, str]:
    """The size in mm, and a note of where it is from."""
    if spacing == (1, 1):  # what converters write when they know nothing
        spacing = None
    if not (mm := of_region or spacing):
        return None, _unknown("the file gives none that can be used")
    source = "the ultrasound region" if of_region else "PixelSpacing"
    note = f"A pixel is {mm[0]:.4g} mm wide and {mm[1]:.4g} mm high, from {source}."
    if spacing and not _same(mm, spacing):
        stated = f"{spacing[0]:.4g} by {spacing[1]:.4g} mm"
        note += f" PixelSpacing disagrees ({stated}): check which is right."
    return mm, note


def _unknown(reason: str) -> str:
    return f"The pixel size is unknown, because {reason}. {IN_PIXELS}"


def _aspect(header: Dataset) -> Size:
    width, height = _pair(header, "PixelAspectRatio") or (1, 1)
    return 1.0, height / width


def _pair(header: Dataset, keyword: str) -> Size | None:
    """Two positive numbers, which DICOM gives with the vertical one first."""
    values = header.get(keyword)
    if not isinstance(values, MultiValue) or len(values) != 2:
        return None
    down, across = (float(value or 0) for value in values)
    return (across, down) if across > 0 and down > 0 else None


def _plausible(mm: Size | None) -> Size | None:
    low, high = _PLAUSIBLE_MM
    return mm if mm and all(low < side < high for side in mm) else None


def _same(one: Size, other: Size) -> bool:
    return np.allclose(one, other, rtol=_SAME_SIZE, atol=0)


def _within(inner: Box, outer: Box, slack: int = 0) -> bool:
    pairs = zip(inner, outer, strict=True)
    return all(a.start >= b.start and a.stop <= b.stop + slack for a, b in pairs)
