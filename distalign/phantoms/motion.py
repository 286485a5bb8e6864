"""Where tissue moves, derived from a lung mask alone. Points are mm along (down, left, back)."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

from distalign.phantoms.anatomy import Anatomy

WALL_MM = 25.0
# Where to seek the top of each dome, in half-widths of the lungs to the left of their middle.
# The heart lies on the inner part of the left one.
DOME_BANDS = {"right": (-0.75, -0.4), "left": (0.6, 0.85)}
# Shifts change by a few tenths of a mm per mm at most, so each round cuts the error severalfold.
INVERSION_ROUNDS = 12
DOME_ROUNDS = 4  # around the dome they change ten times less


class ChestMotion:
    """The landmarks of one chest, and the displacements that they imply.

    A shift belongs to the place where tissue arrives, as rendering needs: what is seen at `x` came
    from `x - shift(x)`. `carried` inverts that.

    Attributes
    ----------
    cavity : (down, left, back) bool, the tissue that slides along the wall.
    dome : the top of the right diaphragm dome, which travels exactly the breathing depth.
    heart : the centre of the heart.
    """

    def __init__(self, anatomy: Anatomy) -> None:
        self._axes = anatomy.axes()
        self._lungs = lungs = anatomy.lungs
        spans = [
            axis[lungs.any(axis=others)][[0, -1]]
            for axis, others in zip(self._axes, ((1, 2), (0, 2), (0, 1)), strict=True)
        ]
        self._low, self._high = np.transpose(spans)
        self._middle, self._half = (self._low + self._high) / 2, (self._high - self._low) / 2
        self._voxel_mm = anatomy.voxel_mm
        self.dome = self._dome("right")
        self.cavity = self._cavity(lungs)
        # The end of a scan is no edge of the body, and must not be seen to move.
        signal = anatomy.volume.sum(axis=(1, 2))
        self.cavity[np.flatnonzero(signal >= 0.5 * np.median(signal))[-1] - 1 :] = False
        self.heart = self._heart(lungs)

    @cached_property
    def left_dome(self) -> np.ndarray:
        """The top of the left dome, beside the heart."""
        return self._dome("left")

    def field_centre(self) -> np.ndarray:
        """Where a radiographer would centre the images."""
        return np.array([self.dome[0] - 10, *self._middle[1:]])

    def outline(self) -> np.ndarray:
        """(point, 3) around the chest wall, at the apex and below the liver."""
        angle = np.linspace(0, 2 * np.pi, 72, endpoint=False)
        ring = self._middle[1:] + (self._half[1:] + WALL_MM) * np.c_[np.cos(angle), np.sin(angle)]
        levels = [self._low[0] - WALL_MM, self.dome[0] + 120]
        return np.c_[np.repeat(levels, len(ring)), np.tile(ring, (2, 1))]

    def wall_shift(self, points: np.ndarray) -> np.ndarray:
        """The (3, ...) mm that the wall at (3, ...) points moves for each mm of depth."""
        front = np.clip((self._high[2] - points[2]) / (2 * self._half[2]), 0, 1)
        side = (points[1] - self._middle[1]) / self._half[1]
        outwards = 0.12 * np.tanh(side * np.abs(side))
        forwards = 0.1 * front**2 * np.exp(-2 * (side * side * side) ** 2)
        expansion = np.stack([np.zeros_like(side), outwards, -forwards])
        return expansion * np.sqrt(self._descent(points[0]))

    def organ_shifts(self, points: np.ndarray) -> np.ndarray:
        """The (direction, cause, ...) mm of organs, for a unit of depth, lag and squeeze."""
        descent = self._descent(points[0])
        across = (points[1] - self.dome[1]) / self._half[1]
        behind = np.clip((points[2] - self.dome[2]) / self._half[2], -1.5, 1.5)
        # At the sides organs can move left or right only as far as the wall does.
        central = np.maximum(1 - ((points[1] - self._middle[1]) / self._half[1]) ** 2, 0)
        travel = (0.72 + 0.28 * np.cos(1.9 * across)) * (1 + 0.18 * behind)
        sliding = np.stack([travel, 0.18 * central, np.full_like(travel, -0.08)])
        trailing = np.stack(
            [0.45 * behind - 0.3 * np.tanh(across), 0.1 * central, np.full_like(travel, 0.35)]
        )
        outwards = (points.T - self.heart).T
        squeeze = -0.16 * np.exp(-(((outwards**2).sum(axis=0) / 58**2) ** 2)) * outwards
        breathing = self.wall_shift(points) + descent * sliding
        return np.stack([breathing, descent * trailing, squeeze], axis=1)

    def weights(self, drive: np.ndarray) -> np.ndarray:
        """The (time, 3) multiples of the shifts that answer a (time, 3) depth, lag and squeeze.

        The dome also moves forwards and sideways, to where the shifts differ a little. The first
        weight makes up for that, so that the dome's own tissue descends by exactly the depth.
        """
        weights, depth = drive.copy(), drive[:, 0]
        place = self.dome[:, None] + np.outer([1, 0, 0], depth)
        for _ in range(DOME_ROUNDS):
            shifts = self.organ_shifts(place)
            others = (shifts[0, 1:] * drive.T[1:]).sum(axis=0)
            weights[:, 0] = (depth - others) / np.maximum(shifts[0, 0], 0.1)
            place[1:] = self.dome[1:, None] + (shifts[1:] * weights.T).sum(axis=1)
        return weights

    def carried(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The (time, point, 3) places of the tissue that rests at (point, 3) points."""
        index = np.rint((points - [axis[0] for axis in self._axes]) / self._voxel_mm).astype(int)
        slides = self.cavity[tuple(index.clip(0, np.subtract(self.cavity.shape, 1)).T)]
        rest = points.T[:, None]
        places = np.repeat(rest, len(weights), axis=1)
        for _ in range(INVERSION_ROUNDS):
            organs = np.einsum("dctp,tc->dtp", self.organ_shifts(places), weights)
            places = rest + np.where(slides, organs, self.wall_shift(places) * weights[:, :1])
        return np.moveaxis(places, 0, -1)

    def _descent(self, down: np.ndarray) -> np.ndarray:
        """The share of the diaphragm's travel: 0 at the apex, 1 in the liver, less below."""
        full = self.dome[0] - 10
        lung = np.clip((down - self._low[0]) / max(full - self._low[0], 1), 0, 1)
        return lung * (1 - 0.4 * np.clip((down - self.dome[0] - 70) / 130, 0, 1))

    def _dome(self, side: str) -> np.ndarray:
        lungs, (start, stop) = self._lungs, DOME_BANDS[side]
        down, left, back = self._axes
        base = down[len(down) - 1 - lungs[::-1].argmax(axis=0)]
        # Lung that ends on the heart or in a recess is not over the dome.
        lateral = (left[:, None] - self._middle[1]) / self._half[1]
        height = lungs.sum(axis=0) * ((lateral > start) & (lateral < stop))
        if not height.any():
            raise ValueError(f"the lung mask must hold both lungs; the {side} one was not found")
        tall = height > 0.6 * height.max()
        top = tall & (base <= np.percentile(base[tall], 15))
        across, behind = np.nonzero(top)
        return np.array([base[top].mean(), left[across].mean(), back[behind].mean()])

    def _cavity(self, lungs: np.ndarray) -> np.ndarray:
        """At each level, the hull of all the lung above it, less the spine."""
        cavity = np.zeros(lungs.shape, np.uint8)
        for level, shadow in zip(cavity, np.maximum.accumulate(lungs), strict=True):
            if shadow.any():
                hull = cv2.convexHull(cv2.findNonZero(shadow.view(np.uint8)))
                cv2.fillConvexPoly(level, hull, (1,))
        _, left, back = self._axes
        ahead = np.maximum(self._high[2] - 0.3 * self._half[2] - back, 0)
        spine = np.hypot(left[:, None] - self._middle[1], ahead) < 26
        return cavity.view(bool) & ~spine

    def _heart(self, lungs: np.ndarray) -> np.ndarray:
        """The middle of what is not lung in the front of the cavity, just above the dome."""
        down, _, back = np.ix_(*self._axes)
        level = (down > self.dome[0] - 55) & (down < self.dome[0] - 5)
        index = np.nonzero(self.cavity & ~lungs & level & (back < self._middle[2] + 15))
        if not len(index[0]):
            raise ValueError("the lung mask leaves no room for a heart; it must hold lung only")
        return np.array([np.median(axis[i]) for axis, i in zip(self._axes, index, strict=True)])
