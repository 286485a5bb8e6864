"""A slice's profile, as a blur of the anatomy along its normal."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from distalign.data.geometry import spacing
from distalign.data.stack import Stack
from distalign.modelling.compiled import compiled

_SAMPLES, _NEGLIGIBLE = 41, 1e-3


def thickness_mm(stack: Stack) -> float:
    return stack.thickness_mm or float(spacing(stack.affine)[0])


def slice_normal(stack: Stack) -> np.ndarray:
    """A (z, y, x) unit vector."""
    normal = np.cross(stack.affine[:3, 0], stack.affine[:3, 1])[::-1]
    return normal / np.linalg.norm(normal)


def profile_kernel(stack: Stack, voxel_mm: float) -> np.ndarray:
    """The (z, y, x) weights of a rectangular profile, less the blur that a voxel has already."""
    width = np.sqrt(max((thickness_mm(stack) / voxel_mm) ** 2 - 1, 0))
    reach = int(np.ceil(width / 2)) + 1
    steps = np.linspace(-width / 2, width / 2, _SAMPLES)[:, None] * slice_normal(stack)
    tents = np.maximum(1 - np.abs(steps[..., None] - np.arange(-reach, reach + 1)), 0)
    kernel = np.einsum("sz,sy,sx->zyx", *tents.swapaxes(0, 1))
    kernel[kernel < _NEGLIGIBLE * kernel.max()] = 0
    kernel = kernel[ndimage.find_objects((kernel > 0).astype(int))[0]]
    return (kernel / kernel.sum()).astype(np.float32)


def through_profile(volume: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The blur, which is its own adjoint since the kernel is symmetric."""
    if kernel.size == 1:
        return volume
    padded = np.pad(volume, [(side // 2,) * 2 for side in kernel.shape], "symmetric")
    total = np.zeros_like(volume)
    _add_taps(padded, np.argwhere(kernel), kernel[kernel != 0], total)
    return total


@compiled
def _add_taps(padded: np.ndarray, taps: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Row by row, which is several times as fast as SciPy's correlation."""
    for k, j in np.ndindex(total.shape[:2]):
        row = total[k, j]
        for tap in range(len(taps)):
            source, weight = (
                padded[k + taps[tap, 0], j + taps[tap, 1], taps[tap, 2] :],
                weights[tap],
            )
            for i in range(len(row)):
                row[i] += weight * source[i]
