"""The subject as it lies in the scanner: in some posture, and with some contrast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from distalign.phantoms import tissues
from distalign.phantoms.anatomy import LPS_TO_BODY, Anatomy
from distalign.phantoms.mishaps import BulkMotion, Contrast, Mishap
from distalign.phantoms.motion import ChestMotion
from distalign.phantoms.rendering import Body


@dataclass(frozen=True, eq=False)
class Scene:
    """A chest through one scan. Points are mm along (down, left, back), and fixed in the scanner.

    Pictures are linear in the still chest, so a tissue brightens by adding a picture of a chest
    that holds that tissue alone.
    """

    anatomy: Anatomy
    motion: ChestMotion
    pixel_mm: float
    profile: np.ndarray
    mishaps: Sequence[Mishap]
    duration_s: float

    def frames(self, points: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(time, row, col) pictures at (3, row, col) points, for (time, 3) motion weights."""
        frames = self._posed(self.body, points, times, weights)
        liver, blood = self.enhancement(times)
        if (now := liver > 0).any():
            for body, gain in ((self._perfused, liver), (self._blood, blood)):
                added = self._posed(body, points, times[now], weights[now])
                frames[now] += gain[now, None, None] * added
        return frames

    def unsaturated(self, points: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The signal that `frames` would gain before steady state, at a strength of 1."""
        return self._posed(self._long_t1, points, times, weights)

    def carried(self, points: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The (time, point, 3) places of the tissue that first rests at (point, 3) points."""
        posture, pivot = self.posture(times), self.motion.field_centre()
        turns = Rotation.from_rotvec(posture[:, 3:], degrees=True).as_matrix()
        arms = self.motion.carried(points, weights) - pivot
        return arms @ turns.swapaxes(1, 2) + pivot + posture[:, None, :3]

    def posture(self, times: np.ndarray) -> np.ndarray:
        """(..., 6): the shift in mm and the rotation vector in degrees."""
        posture = np.zeros((*times.shape, 6))
        # A rotation vector changes sign between axes of opposite handedness.
        handedness = np.linalg.det(LPS_TO_BODY)
        for move in self.mishaps:
            if isinstance(move, BulkMotion):
                shift, turn = np.array([move.shift_mm, move.rotation_deg]) @ LPS_TO_BODY.T
                progress = move.progress(times, self.duration_s)
                posture += progress[..., None] * np.r_[shift, handedness * turn]
        return posture

    def enhancement(self, times: np.ndarray) -> np.ndarray:
        """(2, ...): the share of signal that contrast has added to the liver, and to blood."""
        gains = np.zeros((2, *times.shape))
        for dose in self.mishaps:
            if isinstance(dose, Contrast):
                gains[0] += dose.in_liver(times, self.duration_s)
                gains[1] += dose.in_blood(times, self.duration_s)
        return gains

    @cached_property
    def body(self) -> Body:
        return Body(self.anatomy, self.motion, self.pixel_mm, self.profile)

    @cached_property
    def _perfused(self) -> Body:
        return self._part(tissues.PERFUSED)

    @cached_property
    def _blood(self) -> Body:
        return self._part(tissues.BLOOD_POOL)

    @cached_property
    def _long_t1(self) -> Body:
        return self._part(tissues.LONG_T1)

    def _part(self, shares: tissues.Shares) -> Body:
        part = tissues.weighted(self.anatomy, self.motion, shares)
        return Body(part, self.motion, self.pixel_mm, self.profile)

    def _posed(
        self, body: Body, points: np.ndarray, times: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Pictures of a body that has moved, which are those of a slice moved the other way."""
        postures = self.posture(times)
        if not postures.any():
            return body.frames(points, weights)
        frames = np.empty((len(times), *points.shape[1:]), np.float32)
        pivot = self.motion.field_centre()
        for posture in np.unique(postures, axis=0):
            turn = Rotation.from_rotvec(posture[3:], degrees=True).as_matrix()
            within = (points.T - posture[:3] - pivot) @ turn + pivot if posture.any() else points.T
            now = (postures == posture).all(axis=1)
            frames[now] = body.frames(np.ascontiguousarray(within.T), weights[now])
        return frames
