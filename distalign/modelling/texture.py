"""What the motion is fitted to: pictures of equal local contrast, without the air around the body.

Faint vessels then count nearly as much as the diaphragm, and shading counts for little.
"""

from __future__ import annotations

import cv2
import numpy as np

from distalign.data.stack import Stack
from distalign.modelling.profile import slice_normal
from distalign.motion.appearance import blurred

# Empirical, from development on phantoms, a real chest and real livers. Tissue is about 1 bright.
_DENOISING, _WINDOW = 1.05, 2.4  # SDs of Gaussians, in pixels
_FAINT, _CONTRAST = 0.05, 0.15  # a local SD that is noise; that which others are brought to
_KEPT, _KEPT_IF_AXIAL = 0.5, 3.0  # of the square root of the brightness itself
_SKIN, _MARGIN = 0.25, 5  # a brightness; the width in pixels of the line around the body


def texture(pictures: np.ndarray, stack: Stack) -> np.ndarray:
    """Of (shot, row, col) pictures. Pixels that are not to be used are NaN in all."""
    smooth = blurred(pictures, _DENOISING)
    detail = smooth - blurred(smooth, _WINDOW)
    result = _CONTRAST * detail / np.sqrt(blurred(detail * detail, _WINDOW) + _FAINT**2)
    # Motion through a slice shows as a change of brightness over wide areas.
    axial = slice_normal(stack)[0] ** 2
    result += np.float32(_KEPT + (_KEPT_IF_AXIAL - _KEPT) * axial) * np.sqrt(np.abs(smooth))
    result[:, ~_body(np.abs(smooth).max(axis=0))] = np.nan
    return result


def _body(brightest: np.ndarray) -> np.ndarray:
    """The convex hull of the tissue, which holds the lungs even where the picture cuts them."""
    body, tissue = np.zeros(brightest.shape, np.uint8), brightest > _SKIN
    if tissue.any():
        hull = cv2.convexHull(cv2.findNonZero(tissue.view(np.uint8)))
        cv2.polylines(cv2.fillConvexPoly(body, hull, (1,)), [hull], True, (1,), _MARGIN)
    return body.view(bool)
