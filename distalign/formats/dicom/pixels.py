"""Read the pixels of one slice. This is the part that runs on workers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pydicom

from distalign.errors import DataError

UNSCALED = (1.0, 0.0)


@dataclass(frozen=True)
class SliceLoader:
    """Returns (1, frame, row, col) pixels, zero where the slice lacks a frame."""

    shape: tuple[int, int, int]
    dtype: np.dtype
    files: tuple[tuple[int, str, tuple[float, float]], ...]  # frame, path, (slope, intercept)

    def __call__(self) -> np.ndarray:
        frames = np.zeros(self.shape, self.dtype)
        for index, path, rescale in self.files:
            try:
                stored = pydicom.dcmread(path).pixel_array  # pixel_array(path) cannot inflate
            except Exception as error:  # each decoder has errors of its own
                raise DataError(f"cannot read the pixels of {path}: {error}") from error
            if stored.shape != self.shape[1:]:
                raise DataError(f"{path} has changed since its header was read: import it again")
            frames[index] = stored if rescale == UNSCALED else stored * rescale[0] + rescale[1]
        return frames[None]
