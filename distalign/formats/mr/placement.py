"""How the slices of a stack lie, whatever its format."""

from __future__ import annotations

import numpy as np

SAME_PLACE_MM = 0.1  # headers round their positions
IN_LINE_MM = 2 * SAME_PLACE_MM  # from a slice to where an affine puts it: both are rounded
THIRD_AXIS_ASSUMED = "The file names no slice axis; the third is assumed."
LPS_ASSUMED = "The file does not say how it lies in the patient; LPS is assumed."


def ascending(affine: np.ndarray, slices: int, notes: list[str]) -> tuple[np.ndarray, bool]:
    """The affine with slices along row x column direction, and whether that reverses them."""
    affine = affine.copy()
    if backwards := bool(np.linalg.det(affine) < 0):
        affine[:, 3] += (slices - 1) * affine[:, 2]
        affine[:, 2] *= -1
        notes.append("Slices are numbered in reverse of the file; patient positions are kept.")
    return affine + 0.0, backwards  # no -0.0


def unit_normal(affine: np.ndarray) -> np.ndarray:
    """The normal of the slices of a `[col, row, slice, 1]` affine."""
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    return normal / np.linalg.norm(normal)
