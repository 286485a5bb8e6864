"""Turning the common space, which Eq. 9 fixes only up to a rotation or a reflection."""

from __future__ import annotations

import numpy as np


def turn_towards(points: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The orthogonal matrix after which the first of (sample, component) rises most with level."""
    direction = np.linalg.lstsq(points - points.mean(axis=0), level - level.mean())[0]
    turn = np.linalg.svd(direction[:, None])[0]
    return turn * np.sign(turn[:, 0] @ direction)
