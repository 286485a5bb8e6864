"""How a slice changes over the scan where breathing leaves it alone.

Breathing changes a pixel between one frame and another soon after. A new posture, or a contrast
agent, changes pixels that were steady until then, and that are steady again afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.manifold.pca import principal_axes
from distalign.motion.appearance import blurred
from distalign.motion.body_wall import inside_wall
from distalign.screening.robust import quick_variance

# Empirical, from development on phantoms and cines.
_COMPONENTS, _SIGMA = 8, 0.6
_LEAST_CHANGE = 0.01  # of the slice's brightness
_TISSUE = 0.4  # of the slice's root mean square brightness


@dataclass(frozen=True)
class SlowChange:
    """All of a slice's frames, small and evenly bright, as about `mean + scores @ modes`."""

    frames: np.ndarray  # their numbers
    mean: np.ndarray  # (row, col)
    modes: np.ndarray  # (component, row, col)
    scores: np.ndarray  # (frame, component)
    steadiness: np.ndarray  # (row, col), the inverse of each pixel's quick variance
    level: np.ndarray  # (frame,), the log brightness of steady tissue, as it was acquired
    organs: np.ndarray  # (frame,), the log ratio of its part inside the body's wall to the rest

    def picture(self, which: np.ndarray) -> np.ndarray:
        """The (row, col) typical picture of some frames."""
        return self.mean + np.tensordot(np.median(self.scores[which], axis=0), self.modes, 1)


def slow_change(frames: np.ndarray, pictures: np.ndarray, gain: np.ndarray) -> SlowChange:
    """Describe (frame, row, col) pictures, which have been divided by their `gain`."""
    mean, steady = pictures.mean(axis=0), steadiness(pictures)
    scale = np.sqrt(steady).ravel()
    weighted = (pictures - mean).reshape(len(pictures), -1) * scale
    axes = principal_axes(weighted, _COMPONENTS)
    tissue = np.abs(mean) >= _TISSUE * np.sqrt(np.mean(mean**2))
    # Organs enhance most, and are never the steadiest tissue; so the steadier half counts alike.
    weights = np.minimum(steady, np.median(steady[tissue])) * tissue * np.sign(mean)
    inside = inside_wall(mean)
    parts = (weights * [inside, 1 - inside]).reshape(2, -1).astype(np.float32)
    inner, outer = np.maximum(parts @ pictures.reshape(len(pictures), -1).T, 1e-12)
    level, organs = np.log(gain * (inner + outer)), np.log(inner / outer)
    modes = (axes / scale).reshape(-1, *mean.shape)
    return SlowChange(frames, mean, modes, weighted @ axes.T, steady, level, organs)


def steadiness(pictures: np.ndarray) -> np.ndarray:
    """The (row, col) inverse of the quick variance of (frame, row, col) pictures."""
    return 1 / (blurred(quick_variance(pictures), _SIGMA) + _LEAST_CHANGE**2)
