"""How far each dome of the diaphragm moves, measured in the same way in every plane.

Along a line from head to foot, a dome that descends by 1 mm replaces 1 mm of liver with lung. So
the brightness lost along the line, over the contrast of the edge, is its descent. That is a sum,
which needs neither thin slices nor slices that hold the line.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from distalign.breathing.signals import PerSlice
from distalign.breathing.slice_set import SliceSet
from distalign.data.geometry import FEET, LEFT, along, spacing
from distalign.motion.appearance import blurred, shrunk, tissue_level

_ORDINARY_SDS = 2.5  # frames beyond this would take the edge out of the sum's reach
_LEAST_WIDTH_MM = 200.0  # of a chest whose two sides can be told apart
# Empirical, from phantoms and real chests in four planes.
_PIXEL_MM = 7.0  # all that finding the domes needs
_EDGE_SIGMA_MM, _MOTION_SIGMA_MM, _REACH_MM = 8.0, 10.0, 25.0
_LUNG = (0.4, 0.6)  # its brightness over the liver's is surely below the first, never the second
_AIR_QUANTILE = 0.1
_STEADY_SIGMA, _STEADY_QUANTILE, _STEADY_ROUNDS = 1.5, 0.3, 4  # the first is in pixels
_STRONG_QUANTILE, _STRONG_SHARE = 0.97, 0.5
_CENTRAL_SHARE = 0.11  # of the width, on each side of the middle, where the heart lies
_LEAST_LINES, _LEAST_CONTRAST = 4, 0.25  # the second is a share of the tissue's brightness


@dataclass(frozen=True)
class Domes:
    """The mm of descent for a unit of amplitude. None is for what the stack does not show."""

    greater: float | None = None  # of the two, or of the one whose side is not known
    right: float | None = None
    left: float | None = None


def dome_descents(slices: SliceSet, amplitude: PerSlice) -> Domes:
    """Find the edges with lung above them that the amplitude moves, and measure them."""
    mean, change, steps = _volumes(slices, amplitude)
    cosines = along(slices.affine, FEET)
    axis = int(np.abs(cosines).argmax())
    leftward = np.tensordot(along(slices.affine, LEFT) * steps, np.indices(mean.shape), 1)
    mean, change, leftward = (
        np.moveaxis(volume, axis, 0)[:: 1 if cosines[axis] > 0 else -1]
        for volume in (mean, change, leftward)
    )
    steps = np.r_[steps[axis], np.delete(steps, axis)]
    if len(mean) < 3 or not mean.any():
        return Domes()
    rise, loss = np.diff(mean, axis=0), -(change[1:] + change[:-1]) / 2 * steps[0]
    # Noise brightens air and lung in a magnitude image, and its power adds to the signal's.
    signal = np.sqrt(np.maximum(mean**2 - np.quantile(mean**2, _AIR_QUANTILE), 0))
    height, strength = _edges(signal, rise, loss, steps)

    reach = max(_REACH_MM / steps[0], 1)
    window = np.clip(reach + 1 - np.abs(np.arange(len(rise))[:, None, None] - height), 0, 1)
    contrast, lost = ((window * one).sum(axis=0) for one in (rise, loss))
    clear = contrast > _LEAST_CONTRAST * tissue_level(signal)

    def descent(part: np.ndarray) -> float | None:
        least = _STRONG_SHARE * np.quantile(strength * part, _STRONG_QUANTILE)
        lines = clear & part & (strength > least)
        if lines.sum() < _LEAST_LINES:
            return None
        return float(lost[lines].sum() / contrast[lines].sum() * abs(cosines[axis]))

    leftward = leftward - np.average(leftward, weights=signal + 1e-30)
    width = np.sqrt(12 * np.average(leftward**2, weights=signal + 1e-30))  # as of a uniform slab
    if width < _LEAST_WIDTH_MM:
        return Domes(descent(np.ones_like(clear)))
    side = np.take_along_axis(leftward, height[None], 0)[0] / width
    right, left = descent(side < -_CENTRAL_SHARE), descent(side > _CENTRAL_SHARE)
    return Domes(max(filter(None, (right, left)), key=abs, default=None), right, left)


def _volumes(slices: SliceSet, amplitude: PerSlice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (slice, row, col) mean, its change for a unit of amplitude, and their steps in mm."""
    joint, pictures = np.concatenate(amplitude), []
    for own, values in zip(slices.slices, amplitude, strict=True):
        used = np.abs(values - joint.mean()) <= _ORDINARY_SDS * joint.std()
        used |= used.sum() < len(used) / 2
        scores, centred = own.appearance.scores[used], values[used] - values[used].mean()
        # A slice that saw little of the breath says little of its change.
        slope = centred / max(centred @ centred, len(centred) * joint.var() / 10, 1e-30)
        weights = np.array([scores.mean(axis=0), slope @ scores], np.float32)
        both = np.tensordot(weights, own.appearance.modes, 1)
        both[0] += own.appearance.mean
        pictures.append(own.level * both)
    steps = spacing(slices.affine) * [1, slices.factor, slices.factor]
    factor = slices.coarsening(_PIXEL_MM)
    small = np.stack([shrunk(both, factor) for both in pictures], axis=1)
    small[1] -= _false_gain(*small)[:, None, None] * small[0]
    # A slice that shows nothing is given its nearest neighbour's picture.
    span = np.arange(slices.numbers[0], slices.numbers[-1] + 1)
    mean, change = small[:, np.abs(span[:, None] - slices.numbers).argmin(axis=1)]
    return mean, change, steps * [1, factor, factor]


def _false_gain(mean: np.ndarray, change: np.ndarray) -> np.ndarray:
    """(slice,) the share by which steady tissue seems to change.

    Frames were made evenly bright, which also brightens those that organs have left.
    """
    gain = np.zeros(len(mean), np.float32)
    for _ in range(_STEADY_ROUNDS):
        misfit = blurred((change - gain[:, None, None] * mean) ** 2, _STEADY_SIGMA)
        floor = np.quantile(misfit, _STEADY_QUANTILE, axis=(1, 2), keepdims=True)
        weights = mean / (misfit + floor + 1e-12 * (mean**2).max() + 1e-30)
        gain = (weights * change).sum(axis=(1, 2)) / ((weights * mean).sum(axis=(1, 2)) + 1e-30)
    return gain


def _edges(
    mean: np.ndarray, rise: np.ndarray, loss: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each line along the first axis, the place and strength of its best edge under lung."""
    sigma = max(_EDGE_SIGMA_MM / steps[0], 0.6)

    def smooth(volume: np.ndarray, across_mm: float) -> np.ndarray:
        return ndimage.gaussian_filter(volume, (sigma, *across_mm / steps[1:]), truncate=2.5)

    level, places = smooth(mean[1:] + mean[:-1], 0), np.arange(len(rise))
    above, below = (level[np.clip(places + k * round(2 * sigma), 0, places[-1])] for k in (-1, 1))
    lung = np.interp(above / np.maximum(below, 1e-12), _LUNG, (1, 0))
    motion = np.maximum(smooth(loss, _MOTION_SIGMA_MM), 0)
    most = _STRONG_SHARE * np.quantile(motion.max(axis=0), _STRONG_QUANTILE) + 1e-30
    # Among edges that move at all the sharpest is taken, or the sum would favour chance changes.
    strength = np.maximum(smooth(rise, 0), 0) * lung * np.sqrt(np.minimum(motion / most, 1))
    return strength.argmax(axis=0), strength.max(axis=0)
