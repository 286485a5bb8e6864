"""Volumes, made small enough to go into a page, where `viewer.js` shows them."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

MOST_VOXELS = 16 * 10**6  # of a section's pictures, which come to about 4 MB

_BLOCK = 8  # JPEG's; slices that shared a block would bleed into each other
_QUALITY = 82
_SAMPLES = 50_000  # of the values, to find their range from
# Quantiles. What is kept reaches past the first window, so that a wider one shows more.
_BLACK, _WHITE, _BRIGHTEST = 0.001, 0.997, 0.9998


def reduced_shape(shape: Sequence[int], most: float) -> tuple[int, ...]:
    """The shape in the same proportions that has at `most` so many voxels."""
    scale = min(most / math.prod(shape), 1) ** (1 / max(sum(side > 1 for side in shape), 1))
    return tuple(max(round(side * scale), 1) for side in shape)


def resized(pictures: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(picture, row, col) values with so many rows and columns, of a type that OpenCV takes."""
    pictures = np.ascontiguousarray(pictures, picture_type(pictures.dtype))
    if pictures.shape[1:] == tuple(shape):
        return pictures
    # Interpolation is much the faster, and down to half the size it skips no pixel.
    how = cv2.INTER_LINEAR if 2 * shape[0] >= pictures.shape[1] else cv2.INTER_AREA
    return np.stack([cv2.resize(one, shape[::-1], interpolation=how) for one in pictures])


def picture_type(dtype: np.dtype) -> np.dtype:
    """That of `resized` pictures."""
    return dtype if dtype in (np.uint8, np.int16, np.uint16) else np.dtype(np.float32)


def anatomy(title: str, volumes: np.ndarray, **more: Any) -> dict[str, Any]:
    """A layer of (volume, slice, row, col) values that the viewer's window applies to."""
    spread = np.random.default_rng(0).random((_SAMPLES, volumes.ndim)) * volumes.shape
    sample = volumes[tuple(spread.astype(int).T)].astype(float)
    # Zeros are mostly padding, which fills nine tenths of a sweep.
    sample = np.r_[sample[np.isfinite(sample) & (sample != 0)], 0]
    black, white, brightest = np.quantile(sample, [_BLACK, _WHITE, _BRIGHTEST]).tolist()
    black = min(black, 0.0)
    return _layer(title, volumes, black, brightest) | {"window": [black, white], **more}


def scaled_map(title: str, volumes: np.ndarray, white: float, **more: Any) -> dict[str, Any]:
    """The same on a fixed scale, from 0 to `white`."""
    return _layer(title, volumes, 0.0, white) | more


def _layer(title: str, volumes: np.ndarray, black: float, white: float) -> dict[str, Any]:
    """Each volume is one JPEG, with its slices side by side."""
    white = white if white > black else black + 1
    slices, rows, cols = volumes.shape[1:]
    across = math.ceil(math.sqrt(slices))
    pitch = rows + -rows % _BLOCK, cols + -cols % _BLOCK
    sheets = []
    for volume in volumes:
        sheet = np.zeros((-(-slices // across) * pitch[0], across * pitch[1]), np.uint8)
        for number, picture in enumerate(volume):
            top, left = number // across * pitch[0], number % across * pitch[1]
            sheet[top : top + rows, left : left + cols] = _levels(picture, black, white)
        encoded = cv2.imencode(".jpg", sheet, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
        sheets.append(base64.b64encode(encoded.data).decode())
    return {
        "title": title,
        "shape": [slices, rows, cols],
        "span": [black, white],
        "pitch": pitch,
        "across": across,
        "sheets": sheets,
    }


def _levels(picture: np.ndarray, black: float, white: float) -> np.ndarray:
    """Eight bits that follow the square root, which keeps the vessels of the lung."""
    above = np.subtract(picture, np.float32(black), dtype=np.float32)
    roots = cv2.sqrt(np.fmin(np.fmax(above, 0, out=above), white - black, out=above))
    return cv2.convertScaleAbs(roots, alpha=255 / math.sqrt(white - black))
