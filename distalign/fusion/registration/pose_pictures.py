"""What each pose is known to look like, from the patches that have been given to it so far."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distalign.data.patches import Patch
from distalign.fusion.variance import edge_noise

JITTER = 0.15  # pixels by which the patches of a pose may still miss each other
_QUIET = 0.3  # this quantile of the pixels' variances is noise
_PLAIN = 5  # standard deviations of the noise, by which a pixel that moves plainly does


class PosePictures:
    """A Gaussian for each pose and pixel, whose prior is the mean and variance of all patches.

    The last pose is always one that no patch has been given to.
    """

    def __init__(self, patches: Sequence[Patch], shape: tuple[int, ...], most: int) -> None:
        count, total, squares = np.zeros((3, *shape))
        for patch in patches:
            values = np.where(patch.mask, patch.values, 0).astype(float)
            count[patch.box] += patch.mask
            total[patch.box] += values
            squares[patch.box] += values**2
        mean = total / np.maximum(count, 1)
        variance = (squares - count * mean**2) / np.maximum(count - 1, 1)
        self.noise = max(float(np.quantile(variance[count > 1], _QUIET)), 1e-6 * mean.var(), 1e-20)
        moving = variance - 2 * self.noise - edge_noise(mean, count > 0, 2 * JITTER)
        self.moving = moving > _PLAIN**2 * self.noise + edge_noise(mean, count > 0, 1)
        self._mean = np.where(count > 1, mean, np.nan).astype(np.float32)
        self._worth = (self.noise / np.maximum(moving, 1e-3 * self.noise)).astype(np.float32)
        # Pages of these are not touched, and take no memory, until there is such a pose.
        self._sums = np.zeros((most + 1, 2, *shape), np.float32)
        self._pictures = np.zeros_like(self._sums)
        self.poses = 0
        self._refresh(0, tuple(slice(n) for n in shape))

    @property
    def pictures(self) -> np.ndarray:
        """(pose + 1, mean or variance, *grid) of a patch that is yet to be given."""
        return self._pictures[: self.poses + 1]

    def give(self, pose: int, patch: Patch, weight: float = 1) -> None:
        """A weight of -1 takes a patch back."""
        if pose == self.poses:
            self._pictures[pose + 1] = self._pictures[pose]
            self.poses += 1
        count, total = self._sums[pose]
        count[patch.box] += weight * patch.mask
        total[patch.box] += weight * np.where(patch.mask, patch.values, 0)
        self._refresh(pose, patch.box)

    def _refresh(self, pose: int, box: tuple[slice, ...]) -> None:
        (count, total), (mean, variance) = self._sums[pose], self._pictures[pose]
        counts = count[box] + self._worth[box]
        mean[box] = (total[box] * (count[box] > 0) + self._worth[box] * self._mean[box]) / counts
        variance[box] = self.noise * (1 + 1 / counts)
