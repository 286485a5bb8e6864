"""Where the pixels of a scan lie in the patient."""

from __future__ import annotations

import numpy as np

# Directions in LPS, the patient coordinates of DICOM.
LEFT = np.array([1.0, 0.0, 0.0])
BACK = np.array([0.0, 1.0, 0.0])
FEET = np.array([0.0, 0.0, -1.0])

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse
MAINLY_ALONG = 0.7  # about cos 45°: above it, an axis runs more along a direction than across it
_UPRIGHT = np.cos(np.radians(30))


def spacing(affine: np.ndarray) -> np.ndarray:
    """The (slice, row, col) step in mm of a `[col, row, slice, 1]` affine."""
    return np.linalg.norm(affine[:3, 2::-1], axis=0)


def along(affine: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The cosine between a patient direction and each of the (slice, row, col) axes."""
    return direction @ affine[:3, 2::-1] / spacing(affine)


def plane_of(normal: np.ndarray) -> str:
    """The name of the plane with this unit normal."""
    if np.abs(normal).max() < _UPRIGHT:
        return "oblique"
    return ("sagittal", "coronal", "axial")[int(np.abs(normal).argmax())]


def from_coarse(*factors: int) -> np.ndarray:
    """The homogeneous matrix from the indices of blocks of this size to those of their middles."""
    matrix = np.diag([*factors, 1.0])
    matrix[:-1, -1] = (np.array(factors) - 1) / 2
    return matrix
