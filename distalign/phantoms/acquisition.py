"""When and where the scanner takes each image, and what it adds to it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from distalign.data.geometry import BACK, FEET, LEFT
from distalign.phantoms.breathing import LONGEST_BEAT_S, Heart

FIELD_OF_VIEW_MM = 400.0
LIVER_BRIGHTNESS = 400.0
BRIGHTEST = np.iinfo(np.int16).max
THICKNESS_MM = 8.0  # unless the slices lie closer than this
PROTOCOLS = ("interleaved", "odd-even", "sequential", "gated")

# The directions in which columns and rows advance.
_PLANES = {
    "sagittal": np.array([BACK, FEET]),
    "coronal": np.array([LEFT, FEET]),
    "oblique": Rotation.from_euler("zx", [-30, 12], degrees=True).apply([BACK, FEET]),
    "axial": np.array([LEFT, BACK]),
}
ORIENTATIONS = tuple(_PLANES)


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """How the subject is scanned. `torso` describes each option."""

    slices: int = 16
    frames: int = 40
    size: int = 96
    protocol: str = "interleaved"
    interval_s: float = 0.18
    orientation: str = "sagittal"
    upside_down: bool = False
    thickness_mm: float | None = None
    noise: float = 0.03
    flicker: float = 0.0

    def __post_init__(self) -> None:
        for name, known in (("protocol", PROTOCOLS), ("orientation", ORIENTATIONS)):
            if getattr(self, name) not in known:
                raise ValueError(f"{name} must be one of {known}, not {getattr(self, name)!r}")
        for name in ("slices", "frames", "size", "interval_s"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}")
        for name in ("noise", "flicker"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}")
        if self.thickness_mm is not None and not 0 <= self.thickness_mm < np.inf:
            raise ValueError(f"thickness_mm must be 0 or more, not {self.thickness_mm}")

    @property
    def pixel_mm(self) -> float:
        return FIELD_OF_VIEW_MM / self.size

    @property
    def longest_s(self) -> float:
        """A bound on the length of the scan, gated or not."""
        return (self.slices * self.frames + 2) * max(self.interval_s, LONGEST_BEAT_S)

    def thickness(self, spacing_mm: float) -> float:
        """The mm that each slice is thick, when slices lie so far apart."""
        return min(THICKNESS_MM, spacing_mm) if self.thickness_mm is None else self.thickness_mm

    def instants(self, heart: Heart) -> np.ndarray:
        """The (slice, frame) seconds on the heart's clock."""
        shot = np.arange(self.slices * self.frames)
        clock = heart.triggers(len(shot)) if self.protocol == "gated" else self.interval_s * shot
        if self.protocol == "sequential":
            return clock.reshape(self.slices, self.frames)
        turns = clock.reshape(self.frames, self.slices).T
        if self.protocol == "odd-even":
            return turns[np.argsort(np.r_[0 : self.slices : 2, 1 : self.slices : 2])]
        return turns

    def affine(self, centre: np.ndarray, covered: np.ndarray) -> np.ndarray:
        """`[col, row, slice, 1]` to LPS mm, for slices that span the (point, 3) `covered`."""
        col, row = _PLANES[self.orientation]
        row = -row if self.upside_down else row
        normal = np.cross(col, row)
        reach = (covered - centre) @ normal
        step = np.ptp(reach) / self.slices
        half = self.pixel_mm * (self.size - 1) / 2
        first = centre - half * (col + row) + (reach.min() + step / 2) * normal
        affine = np.eye(4)
        affine[:3] = np.c_[self.pixel_mm * col, self.pixel_mm * row, step * normal, first]
        return affine

    def recorded(self, clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One real or complex frame as it is stored: flickering, with Rician noise, in int16."""
        signal = clean * float(np.exp(self.flicker * rng.normal()))
        real, imaginary = signal.real, signal.imag
        if self.noise:
            noise = rng.standard_normal((2, *clean.shape), np.float32)
            noise *= self.noise * LIVER_BRIGHTNESS
            real, imaginary = real + noise[0], imaginary + noise[1]
        return np.minimum(np.rint(np.sqrt(real**2 + imaginary**2)), BRIGHTEST).astype(np.int16)
