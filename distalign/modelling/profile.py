"""A slice's profile, as a blur of the anatomy along its normal."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from distalign.compiled import compiled
from distalign.data.geometry import spacing
from distalign.data.stack import Stack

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
    taps = np.argwhere(kernel) - np.array(kernel.shape) // 2
    return _correlated(volume, taps, kernel[kernel != 0], np.empty_like(volume))


@compiled
def _correlated(
    volume: np.ndarray, taps: np.ndarray, weights: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """Row by row, which is several times as fast as SciPy's correlation."""
    depth, rows, cols = volume.shape
    for k, j in np.ndindex(depth, rows):
        row = total[k, j]
        row[:] = 0
        for tap in range(len(taps)):
            source = volume[_reflected(k + taps[tap, 0], depth), _reflected(j + taps[tap, 1], rows)]
            step, weight = taps[tap, 2], weights[tap]
            start = min(max(-step, 0), cols)
            stop = max(min(cols - step, cols), start)
            inner, shifted = row[start:stop], source[start + step :]
            for i in range(len(inner)):
                inner[i] += weight * shifted[i]
            for i in range(start):
                row[i] += weight * source[_reflected(i + step, cols)]
            for i in range(stop, cols):
                row[i] += weight * source[_reflected(i + step, cols)]
    return total


@compiled
def _reflected(index: int, size: int) -> int:
    if 0 <= index < size:
        return index
    return min(index % (2 * size), 2 * size - 1 - index % (2 * size))
