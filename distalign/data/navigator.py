"""A navigator: one fixed slice, imaged between the frames of a stack."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Navigator:
    """Its geometry, and when each of the stack's frames was taken among its own."""

    shape: tuple[int, int, int]  # frame, row, col
    dtype: np.dtype
    affine: np.ndarray  # [col, row, 0, 1] -> LPS mm
    place: np.ndarray  # (slice, frame): 2.5 is halfway between its frames 2 and 3; NaN if not known
    load: Callable[[], np.ndarray] | None  # gives (1, frame, row, col) pixels, as a `Block`'s does
