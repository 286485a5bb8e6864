"""Changing contrast, as in a dynamic contrast-enhanced (DCE) scan: finding it, and undoing it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import median_filter

from distalign.motion.appearance import blurred
from distalign.screening.robust import centre_and_sd, quick_variance
from distalign.screening.slow_change import SlowChange, steadiness

# Empirical, from development on phantoms and cines. Levels are logs of brightness.
_SETTLING, _MOST_SETTLING = 0.2, 6  # a share and a count of first frames, before the steady state
_PARTS, _LEAST_PART = 4, 3
_DARK_START, _UNFADED = 0.1, 0.75
_SHARED_CHANGE, _LONE_CHANGE, _SDS = 0.04, 0.08, 4.0
_LEAST_RISE, _RISE_SDS, _RISE_SHARES = 0.04, 3.0, (1, 0.4)
_SIGMA = 3.0  # thumbnail pixels
_WINDOW_SHARE, _MOST_WINDOW = 0.15, 9  # of the frames
_DARK = 0.1  # of the slice's brightness; darker pixels say nothing of a gain


def contrast_changes(levels: Sequence[np.ndarray]) -> bool:
    """Whether slices grow brighter or darker: most at once, or one by much.

    `levels` holds each slice's (frame,) log brightness.
    """
    settled = [own[min(int(_SETTLING * len(own)), _MOST_SETTLING) :] for own in levels]
    settled = [own for own in settled if len(own) >= _PARTS * _LEAST_PART]
    if not settled:
        return False
    # A dark start that does not fade, as it would towards the steady state, is before an uptake.
    starts = [own[:_LEAST_PART] - np.median(own) for own in levels if len(own) >= _LEAST_PART]
    start = np.median(starts, axis=0)
    if start.max() < min(-_DARK_START, _UNFADED * start[0]):
        return True
    courses = np.array([[np.median(x) for x in np.array_split(own, _PARTS)] for own in settled])
    courses -= courses.mean(axis=1, keepdims=True)
    sd = np.sqrt([quick_variance(own, ramps=True) for own in settled])
    shared = np.median(courses, axis=0)
    scatter = centre_and_sd((courses - shared).ravel())[1]
    if np.ptp(shared) > _SHARED_CHANGE + _SDS * scatter / np.sqrt(len(sd)):
        return True
    return bool((np.ptp(courses, axis=1) > _LONE_CHANGE + _SDS * sd).any())


def organs_enhance(series: Sequence[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Whether the organs of two neighbours grow brighter than their walls, breathing aside.

    Slices taken one after another each see only a part of the uptake, which flicker would hide in
    their brightness. `series` holds each slice's (frame,) `SlowChange.organs` and motion.
    """
    series = [own for own in series if len(own[0]) >= _PARTS * _LEAST_PART]
    for share in _RISE_SHARES if series else ():
        rises = np.transpose([_rise(*own, share) for own in series])
        rise, variance = (np.convolve(values, [1, 1]) for values in rises)
        if (rise > _LEAST_RISE + _RISE_SDS * np.sqrt(variance)).any():
            return True
    return False


def _rise(values: np.ndarray, motion: np.ndarray, share: float) -> tuple[float, float]:
    """The height of a ramp over the first `share` of the frames, and the variance of that."""
    ramp = np.minimum(np.linspace(0, 1 / share, len(values)), 1)
    design = np.c_[ramp, np.ones(len(values)), motion]
    fit = np.linalg.pinv(design)
    left = values - design @ (fit @ values)
    alike = max(left[1:] @ left[:-1] / (left @ left + 1e-20), 0)
    noise = left @ left / (len(left) - design.shape[1]) * (1 + alike) / (1 - alike)
    return fit[0] @ values, noise * (fit[0] @ fit[0])


def enhancement(change: SlowChange) -> np.ndarray:
    """(frame,) the share by which steady tissue is brighter than in the slice's first frames."""
    level = median_filter(change.level, _LEAST_PART, mode="nearest")
    return np.expm1(level - np.median(level[:_LEAST_PART]))


def local_gain(images: np.ndarray) -> np.ndarray:
    """The (frame, row, col) smooth gain of images over their mean, judged on steady pixels."""
    mean = images.mean(axis=0)
    weights = steadiness(images) * mean
    prior = _DARK**2 * blurred(steadiness(images), _SIGMA)
    gain = (blurred(images * weights, _SIGMA) + prior) / (blurred(mean * weights, _SIGMA) + prior)
    gain = np.maximum(gain, _DARK)
    # Its pattern changes slowly or once. What comes and goes is organs, moving through the plane.
    flicker = np.median(gain, axis=(1, 2), keepdims=True)
    window = min(int(_WINDOW_SHARE * len(gain)), _MOST_WINDOW) | 1
    return flicker * median_filter(gain / flicker, window, mode="nearest", axes=0)
