"""The patches to be registered, and what follows from their sizes and places."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from distalign.data.patches import Patch
from distalign.fusion.registration import rigid
from distalign.fusion.registration.blocks import Blocks
from distalign.fusion.registration.resampling import reach
from distalign.fusion.registration.rigid import Pivots

_BLOCKS_ACROSS = {2: 7, 3: 4}  # a patch
_LEAST_BLOCK = 7.0  # pixels
_MOST_PAIRS = 2**20  # of a patch and a block


@dataclass(frozen=True)
class Layout:
    """Patches that are not empty, where the fit starts from."""

    patches: Sequence[Patch]
    frames: np.ndarray  # (patch, axis + 1, axis + 1): from each one's grid to the frame
    pivots: Pivots

    @classmethod
    def of(cls, patches: Sequence[Patch], frame: np.ndarray) -> Layout:
        centres, variances = np.stack([_moments(patch) for patch in patches], axis=1)
        scales = np.linalg.norm(frame[:-1, :-1], axis=0)
        extents = np.sqrt(np.median(variances, axis=0) * scales**2 + 1 / 12)
        pivots = Pivots(rigid.applied(frame, centres), float(extents.prod() ** (1 / len(scales))))
        return cls(patches, np.tile(frame, (len(patches), 1, 1)), pivots)

    def moved(self, matrices: np.ndarray, kept: np.ndarray) -> Layout:
        """Those that are `kept`, each under its transform."""
        pivots = replace(self.pivots, centres=rigid.applied(matrices, self.pivots.centres)[kept])
        patches = list(compress(self.patches, kept))
        return Layout(patches, (matrices @ self.frames)[kept], pivots)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(patch, start or stop, axis), in the frame."""
        return np.array([reach(*one) for one in zip(self.patches, self.frames, strict=True)])

    def bounds(self) -> tuple[np.ndarray, tuple[int, ...]]:
        """The first pixel and the shape of the box in the frame that holds them all."""
        first = self.boxes[:, 0].min(axis=0)
        return first, tuple((self.boxes[:, 1].max(axis=0) - first).tolist())

    def blocks(self) -> Blocks:
        """A lattice of blocks, wherever there are patches."""
        side = max(self.pivots.side / _BLOCKS_ACROSS[self.pivots.axes], _LEAST_BLOCK)
        while len(centres := self._lattice(side)) * len(self.patches) > _MOST_PAIRS:
            side *= 1.1
        return Blocks(centres, side)

    def _lattice(self, side: float) -> np.ndarray:
        first, shape = self.bounds()
        used = np.zeros(np.ceil(np.divide(shape, side)).astype(int), bool)
        for start, stop in (self.boxes - first) / side:
            used[tuple(map(slice, start.astype(int), np.ceil(stop).astype(int)))] = True
        return first + (np.argwhere(used) + 0.5) * side


def _moments(patch: Patch) -> np.ndarray:
    """The (mean or variance, axis) of a mask's pixels, on its grid."""
    moments = []
    for axis, side in enumerate(patch.box):
        counts = patch.mask.sum(axis=tuple(k for k in range(patch.mask.ndim) if k != axis))
        places = np.arange(side.start, side.stop)
        mean = np.average(places, weights=counts)
        moments.append((mean, np.average((places - mean) ** 2, weights=counts)))
    return np.transpose(moments)
