"""Something that a user has marked in an image: a point, or a mask."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from distalign.data.digests import checksum, digest

MOST_MASKS, MOST_POINTS, MOST_MASK_VOXELS = 64, 1000, 500_000_000


@dataclass(frozen=True, eq=False)
class Structure:
    """A point is the origin of an affine that has no mask."""

    name: str
    affine: np.ndarray  # [col, row, slice, 1] to LPS mm
    mask: np.ndarray | None = None  # (slice, row, col) bool, with one empty voxel around it

    @classmethod
    def point(cls, name: str, lps: np.ndarray) -> Structure:
        affine = np.eye(4)
        affine[:3, 3] = lps
        return cls(name, affine)

    @classmethod
    def cropped(cls, name: str, mask: np.ndarray, affine: np.ndarray) -> Structure:
        """From a mask that is not empty."""
        (box,) = ndimage.find_objects(mask.view(np.uint8))
        corner = np.eye(4)
        corner[:3, 3] = [side.start - 1 for side in box[::-1]]
        return cls(name, affine @ corner, np.pad(mask[box], 1))

    @property
    def digest(self) -> str:
        pixels = None if self.mask is None else (self.mask.shape, checksum(self.mask))
        return digest(self.name, self.affine.round(4).tolist(), pixels)
