"""Mishaps that change the subject, whose frames stay true. `at` is a share of the scan's length."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.phantoms.options import require


@dataclass(frozen=True, kw_only=True)
class BulkMotion:
    """The whole body shifts by LPS `shift_mm`, and turns about the centre of the field of view.

    `rotation_deg` is a rotation vector in LPS. The move starts `at` and takes `over_s` seconds,
    as does the return, if `back_at` is given.
    """

    shift_mm: tuple[float, float, float] = (4.0, 2.0, 7.0)
    rotation_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    at: float = 0.6
    over_s: float = 0.0
    back_at: float | None = None

    def __post_init__(self) -> None:
        for name in ("shift_mm", "rotation_deg"):
            vector = np.asarray(getattr(self, name), float)
            require(self, name, vector.shape == (3,) and np.isfinite(vector).all(), "3 numbers")
        require(self, "at", 0 <= self.at <= 1, "from 0 to 1")
        require(self, "over_s", self.over_s >= 0, "0 or more")
        require(self, "back_at", self.back_at is None or self.back_at > self.at, "after `at`")

    def progress(self, times: np.ndarray, duration_s: float) -> np.ndarray:
        """0 in the first posture and 1 in the second."""
        there = self._step(times - self.at * duration_s)
        if self.back_at is None:
            return there
        return there - self._step(times - self.back_at * duration_s)

    def _step(self, elapsed_s: np.ndarray) -> np.ndarray:
        if not self.over_s:
            return (elapsed_s >= 0).astype(float)
        return np.sin(np.pi / 2 * np.clip(elapsed_s / self.over_s, 0, 1)) ** 2


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """A contrast agent arrives `at`, and at its peak adds the share `strength` to the liver.

    `uptake_s` and `washout_s` are the time constants of the rise and the fall.
    """

    strength: float = 0.8
    at: float = 0.3
    uptake_s: float = 15.0
    washout_s: float = 300.0

    def __post_init__(self) -> None:
        require(self, "at", 0 <= self.at <= 1, "from 0 to 1")
        for name in ("strength", "uptake_s", "washout_s"):
            require(self, name, 0 < getattr(self, name) < np.inf, "positive")

    def in_liver(self, times: np.ndarray, duration_s: float) -> np.ndarray:
        """The share of signal that the liver has gained."""
        peak_s = self.uptake_s * np.log1p(self.washout_s / self.uptake_s)
        return self.strength * self._held(self._elapsed_s(times, duration_s)) / self._held(peak_s)

    def in_blood(self, times: np.ndarray, duration_s: float) -> np.ndarray:
        """The same for blood: a gamma variate for the first pass, and then less than the liver."""
        passed = self._elapsed_s(times, duration_s) / (self.uptake_s / 2)
        first_pass = (passed * np.exp(1 - passed)) ** 3
        return self.strength * first_pass + 0.6 * self.in_liver(times, duration_s)

    def _elapsed_s(self, times: np.ndarray, duration_s: float) -> np.ndarray:
        return np.maximum(times - self.at * duration_s, 0)

    def _held(self, elapsed_s: np.ndarray) -> np.ndarray:
        return -np.expm1(-elapsed_s / self.uptake_s) * np.exp(-elapsed_s / self.washout_s)
