"""3D filters made of OpenCV's 2D ones, which take a fraction of the time of SciPy's."""

from __future__ import annotations

import cv2
import numpy as np

SAMPLES = 32  # across the slice; several to a voxel at any usual thickness


def smoothed(volume: np.ndarray, sigma: float, truncate: float = 4.0) -> np.ndarray:
    """`scipy.ndimage.gaussian_filter` of a float32 volume."""
    kernel = cv2.getGaussianKernel(2 * int(truncate * sigma + 0.5) + 1, sigma)
    wide = volume.reshape(len(volume), -1)
    result = cv2.filter2D(wide, -1, kernel, borderType=cv2.BORDER_REFLECT).reshape(volume.shape)
    for level in result:
        level[:] = cv2.sepFilter2D(level, -1, kernel, kernel, borderType=cv2.BORDER_REFLECT)
    return result


def slice_profile(normal: np.ndarray, thickness: float) -> np.ndarray:
    """A 3D kernel that averages evenly over `thickness` voxels along the unit vector `normal`."""
    points = np.outer(normal, thickness * ((np.arange(SAMPLES) + 0.5) / SAMPLES - 0.5))
    shares = []
    for along in points.round(9):
        reach = np.ceil(along.max()) + 1 if along.any() else 0
        shares.append(_cubic(np.arange(-reach, reach + 1)[:, None] - along))
    return (np.einsum("is,js,ks->ijk", *shares) / SAMPLES).astype(np.float32)


def averaged(volume: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """The float32 volume as slices of this profile see it."""
    result = np.zeros(volume.shape, np.float32)
    for level, total in enumerate(result):
        for source, kernel in enumerate(profile, start=level - len(profile) // 2):
            picture = volume[min(max(source, 0), len(volume) - 1)]
            total += cv2.filter2D(picture, -1, kernel, borderType=cv2.BORDER_REPLICATE)
    # Samples beside the grid repeat its rim, which must therefore stay air.
    result[:, [0, -1]] = result[:, :, [0, -1]] = 0
    return np.maximum(result, 0, out=result)


def _cubic(distance: np.ndarray) -> np.ndarray:
    """Catmull-Rom weights. Linear ones would blur an oblique slice within its plane."""
    x = np.minimum(np.abs(distance), 2)
    return np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
