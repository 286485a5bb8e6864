"""A still chest on the grid that the motion model works in."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from distalign.data.geometry import BACK, FEET, LEFT

# In this axis order the sagittal planes lie side by side in memory, so a volume is also one wide
# picture that OpenCV can warp.
LPS_TO_BODY = np.stack([FEET, LEFT, BACK])
WIDEST_PICTURE = 32000  # cv2.remap indexes with int16


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Brightness and lungs at end-exhale, in cubic voxels along (down, left, back)."""

    volume: np.ndarray
    lungs: np.ndarray
    origin_mm: np.ndarray
    voxel_mm: float

    def axes(self) -> list[np.ndarray]:
        """The down, left and back coordinates of the voxels in mm."""
        return [
            (start + self.voxel_mm * np.arange(count)).astype(np.float32)
            for start, count in zip(self.origin_mm, self.volume.shape, strict=True)
        ]


def regridded(
    volume: np.ndarray, affine: np.ndarray, lungs: np.ndarray, voxel_mm: float
) -> Anatomy:
    """Resample a (slice, row, col) scan whose affine takes `[col, row, slice, 1]` to LPS mm."""
    volume, affine, lungs = np.asarray(volume), np.asarray(affine, float), np.asarray(lungs) > 0
    if volume.ndim != 3 or lungs.shape != volume.shape or affine.shape != (4, 4):
        raise ValueError(
            "anatomy must be a 3D volume, a 4 x 4 affine and a mask of the volume's shape; "
            f"found shapes {volume.shape}, {affine.shape} and {lungs.shape}"
        )
    if not lungs.any():
        raise ValueError("the lung mask of the anatomy is empty")
    steps, start = LPS_TO_BODY @ affine[:3, 2::-1], LPS_TO_BODY @ affine[:3, 3]
    corners = np.array(list(product(*[(0, n - 1) for n in volume.shape]))) @ steps.T + start
    extent = np.ptp(corners, axis=0)
    voxel_mm = max(voxel_mm, 1.05 * np.sqrt(extent[1] * extent[2] / WIDEST_PICTURE))
    rim = np.array([0, 1, 1])  # of air, which is what lies beside the scan
    origin = corners.min(axis=0)
    shape = tuple((extent / voxel_mm).astype(int) + 1)
    inverse = np.linalg.inv(steps)

    def resampled(values: np.ndarray) -> np.ndarray:
        within = ndimage.affine_transform(
            values.astype(np.float32),
            inverse * voxel_mm,
            inverse @ (origin - start),
            shape,
            order=1,
            mode="grid-constant",
        )
        return np.pad(within, np.c_[rim, rim])

    return Anatomy(resampled(volume), resampled(lungs) > 0.5, origin - rim * voxel_mm, voxel_mm)
