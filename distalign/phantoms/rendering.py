"""Pictures of a moving chest: organs and wall are warped apart, so that they truly slide."""

from __future__ import annotations

import cv2
import numpy as np

from distalign.phantoms.anatomy import Anatomy
from distalign.phantoms.filters import averaged, smoothed
from distalign.phantoms.motion import ChestMotion

# The wall moves a tenth as far as the dome, so between pictures of it that are this far apart in
# depth it moves a fraction of a voxel, and blending them is as good as warping.
WALL_STEP_MM = 4.0
PIXELS_AT_ONCE = 32000  # keeps the work in the cache, and the rows within cv2.remap's int16


class Body:
    """A chest split into a wall, the opening in it, and the organs seen through that.

    The three are averaged over the slice's `profile` once, while they are still. That neglects
    only how the motion varies across the thickness of a slice.
    """

    def __init__(
        self, anatomy: Anatomy, motion: ChestMotion, pixel_mm: float, profile: np.ndarray
    ) -> None:
        self._motion = motion
        self._origin_mm, self._voxel_mm = anatomy.origin_mm, anatomy.voxel_mm
        volume = anatomy.volume
        blur = 0.4 * pixel_mm / anatomy.voxel_mm
        if blur > 0.6:  # coarse pixels would otherwise alias the vessels
            volume = smoothed(volume, blur)
        opening = smoothed(motion.cavity.astype(np.float32), 0.6, truncate=2)
        self._wall, self._opening, self._organs = (
            averaged(part, profile)
            for part in (volume * (1 - opening), opening, _extrapolated(volume, motion.cavity))
        )

    def frames(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(time, row, col) pictures at (3, row, col) points, for (time, 3) motion weights."""
        index = self._index(points)
        step, share = np.divmod(weights[:, 0] / WALL_STEP_MM, 1)
        steps = np.union1d(step, step + 1)
        walls, openings = self._walls(points, WALL_STEP_MM * steps)
        below = np.asarray(np.searchsorted(steps, step))
        share = share.astype(np.float32)[:, None, None]
        shifts = self._in_voxels(self._motion.organ_shifts(points)).reshape(3, 3, -1)

        frames = np.empty((len(weights), *points.shape[1:]), np.float32)
        batch = max(PIXELS_AT_ONCE // points[0].size, 1)
        for start in range(0, len(frames), batch):
            now = slice(start, start + batch)
            moved = (weights[now].astype(np.float32) @ shifts).reshape(3, *frames[now].shape)
            organs = _sampled(self._organs, index[:, None] - moved)
            lower, upper = (
                walls[at] + openings[at] * organs for at in (below[now], below[now] + 1)
            )
            frames[now] = lower + share[now] * (upper - lower)
        return frames

    def travel(self, points: np.ndarray) -> float:
        """The mean share of the diaphragm's travel over (3, row, col) points."""
        opening = _sampled(self._opening, self._index(points))
        return float((opening * self._motion.organ_shifts(points)[0, 0]).mean())

    def _walls(self, points: np.ndarray, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(depth, row, col) pictures of the wall, and of the opening in it."""
        index, shift = self._index(points), self._in_voxels(self._motion.wall_shift(points))
        walls, openings = np.empty((2, len(depths), *points.shape[1:]), np.float32)
        for number, depth in enumerate(depths.tolist()):
            source = index - depth * shift
            walls[number] = _sampled(self._wall, source)
            openings[number] = _sampled(self._opening, source)
        return walls, openings

    def _index(self, points: np.ndarray) -> np.ndarray:
        return self._in_voxels(points - self._origin_mm[:, None, None])

    def _in_voxels(self, mm: np.ndarray) -> np.ndarray:
        voxels = (mm / self._voxel_mm).astype(np.float32)
        voxels[np.abs(voxels) < 1e-6] = 0  # denormal numbers are slow
        return voxels


def _sampled(volume: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Trilinear samples at a (3, ..., col) index, from the sagittal planes laid side by side."""
    _, planes, width = volume.shape
    down, left, back = index.reshape(3, -1, index.shape[-1])
    left = left.clip(0, planes - 1.001)
    plane = np.floor(left)
    columns = back.clip(0, width - 1) + plane * width
    picture = volume.reshape(len(volume), -1)
    near, far = (
        cv2.remap(part, columns, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for part in (picture, picture[:, width:])
    )
    return (near + (left - plane) * (far - near)).reshape(index.shape[1:])


def _extrapolated(volume: np.ndarray, cavity: np.ndarray) -> np.ndarray:
    """The organs carried on outwards, so that sliding never drags a copy of the wall along."""
    organs = volume.copy()
    for level, inside in zip(organs, cavity, strict=True):
        core = cv2.erode(inside.view(np.uint8), np.ones((3, 3), np.uint8))
        if core.any():
            _, nearest = cv2.distanceTransformWithLabels(
                1 - core, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
            )
            level[:] = level[core > 0][nearest - 1]
    return organs
