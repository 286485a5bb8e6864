"""Which pixels of a slice are the body's wall, and which the organs inside it."""

from __future__ import annotations

import cv2
import numpy as np

# Empirical, from phantoms and real chests.
_RANGE, _TISSUE = (0.05, 0.9), 0.3  # quantiles of brightness, and the share of it above air
_WALL = (0.3, 0.45)  # where the wall ends, in shares of the way from the skin to the middle


def inside_wall(mean: np.ndarray) -> np.ndarray:
    """(row, col) from 0 to 1: how surely each pixel lies inside the wall."""
    dark, bright = np.sort(mean, axis=None)[(np.array(_RANGE) * mean.size).astype(int)]
    body = (mean >= dark + _TISSUE * (bright - dark)).astype(np.uint8)
    cv2.fillConvexPoly(body, cv2.convexHull(cv2.findNonZero(body)), (1,))
    below_skin = cv2.distanceTransform(np.pad(body, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    return np.interp(below_skin / below_skin.max(), _WALL, (0, 1))
