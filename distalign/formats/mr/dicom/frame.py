"""One small record for each frame of a DICOM file. Later steps see only these records."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Frame:
    """What a header says about one 2D image. Two copies of a file compare equal."""

    path: Path = field(compare=False)
    stamp: tuple[int, int] = field(compare=False)
    fault: str = field(compare=False)  # why its pixels cannot be read, if they cannot
    uid: str
    study: str  # a digest of the patient and the study
    patient: str  # a digest
    series: str
    series_number: float | None
    coordinates: str  # FrameOfReferenceUID
    protocol: str  # free text, so it never goes into a note
    image_type: tuple[str, ...]
    magnitude: bool
    kind: tuple[str, ...]  # for each of `KINDS`; it may hold free text
    echo_number: float | None
    echo_ms: float | None
    position: tuple[float, ...]  # of the first pixel, LPS mm
    orientation: tuple[float, ...]  # the direction along a row, then down a column
    pixel_mm: tuple[float, ...]  # row, col
    slice_mm: float | None
    thickness_mm: float | None
    shape: tuple[int, int]
    dtype: str
    rescale: tuple[float, float]  # slope, intercept
    scale_slope: float | None  # Philips'
    acquired_s: float | None  # since midnight
    created_s: float | None  # since midnight
    private_s: float | None  # since the start of the series
    trigger_ms: float | None
    heart_phases: float | None
    temporal_position: float | None
    acquisition_number: float | None
    instance_number: float | None
    index: int | None = None  # in a multi-frame file, from 0
    tile: tuple[int, int] | None = None  # the row and column of its first pixel in a mosaic
    placed: bool = True  # false if the geometry is a stand-in

    @property
    def series_key(self) -> tuple[str, float | None]:
        """What the frames of a series share. An anonymiser may have blanked its UID."""
        return self.series, self.series_number
