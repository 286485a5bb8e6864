"""Telling a colour picture's echoes, which may be tinted, from what is drawn over them.

A scanner shows each strength of echo in one colour, so echoes lie on a curve through colour space
that starts at black. Doppler flow and coloured graphics lie off that curve.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

_RED, _BLUE = 0.299, 0.114  # their shares of luma, as in JPEG and DICOM's YBR_FULL
_LEVELS, _STEP = 256, 4  # of luma, and how many share a point of the curve
_BEND = 8  # levels of chroma from one point to the next: four times what a strong blue tint needs
_LEAST_SHARE = 0.05  # of the pixels of one luma: with fewer, those near the curve are flow's edges
_OFF_CURVE = 20  # levels of chroma: above JPEG's error on tinted speckle, and below dark flow
_BLEED = 2  # pixels over which JPEG's halved chroma spreads a colour


def luma(frame: np.ndarray) -> np.ndarray:
    """The brightness of a (row, col[, RGB]) frame, which for a grey pixel is exactly its value."""
    if frame.ndim == 2:
        return frame
    red, green, blue = np.moveaxis(frame, -1, 0)
    return green + _RED * (red - green) + _BLUE * (blue - green)


def tint_of(pixels: np.ndarray) -> np.ndarray:
    """The chroma of echoes at each step of luma, from (frame, pixel, RGB) in the sector.

    It is followed upwards from black, since flow may outnumber the echoes of any one luma.
    """
    steps, chroma = _step_and_chroma(pixels)
    curve = np.zeros(_LEVELS // _STEP, np.complex64)
    last = 0j
    for step in range(len(curve)):
        own = chroma[steps == step]
        near = own[np.abs(own - last) <= _BEND]
        if len(near) > _LEAST_SHARE * len(own):
            last = complex(np.median(near.real), np.median(near.imag))
        curve[step] = last
    return curve


def overlaid(frame: np.ndarray, tint: np.ndarray) -> np.ndarray:
    """Where a (row, col, RGB) frame shows something other than echoes of this tint."""
    steps, chroma = _step_and_chroma(frame)
    off = np.abs(chroma - tint[steps]) > _OFF_CURVE
    return ndimage.maximum_filter(off, 2 * _BLEED + 1) if off.any() else off


def _step_and_chroma(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chroma is Cb + i Cr, so that a distance between two colours is a modulus."""
    bright = luma(rgb)
    chroma = np.empty(bright.shape, np.complex64)
    chroma.real = (rgb[..., 2] - bright) / (2 * (1 - _BLUE))
    chroma.imag = (rgb[..., 0] - bright) / (2 * (1 - _RED))
    return bright.astype(np.uint8) // _STEP, chroma
