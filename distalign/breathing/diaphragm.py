"""The diaphragm's height, read off the pixels as in section 3.3. Only the verdict uses it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.breathing.signals import standardised
from distalign.data.geometry import FEET, MAINLY_ALONG, along, spacing
from distalign.motion.appearance import blurred

# Empirical, from development on phantoms and cines.
_LEAST_PIXELS, _REACH_MM = 8, 30.0
_SIGMA = 2.0  # thumbnail pixels
_SHARPNESS = 4  # the power of the gradient whose centroid is the edge


@dataclass(frozen=True)
class Diaphragm:
    """The clearest moving edge in a slice that is dark above and bright below."""

    height: np.ndarray  # (frame,), mm towards the feet
    contrast: float


def track_diaphragm(
    images: np.ndarray, footward: np.ndarray, affine: np.ndarray, factor: int
) -> Diaphragm | None:
    """Follow that edge through (frame, row, col) thumbnails; `footward` says where to look."""
    cosines = along(affine, FEET)[1:]
    axis = int(np.abs(cosines).argmax())
    if abs(cosines[axis]) < MAINLY_ALONG or images.shape[1 + axis] < _LEAST_PIXELS:
        return None
    images = np.moveaxis(images, 1 + axis, 1)[:, :: 1 if cosines[axis] > 0 else -1]
    pixel_mm = factor * spacing(affine)[1 + axis]
    # Where the diaphragm passes, inhaling turns bright liver into dark lung.
    signal = (standardised(footward) / len(footward)).astype(np.float32)
    darkening = blurred(-np.einsum("f,frc->rc", signal, images), _SIGMA)
    row, col = np.unravel_index(darkening.argmax(), darkening.shape)
    reach = max(2, round(_REACH_MM / pixel_mm))
    box = images[:, max(row - reach, 0) : row + reach + 1, max(col - 1, 0) : col + 2]
    edge = np.diff(box.mean(axis=2, dtype=np.float64), axis=1).clip(0) ** _SHARPNESS + 1e-30
    height = edge @ np.arange(edge.shape[1]) / edge.sum(axis=1)
    return Diaphragm(pixel_mm * height, float(darkening[row, col]))
