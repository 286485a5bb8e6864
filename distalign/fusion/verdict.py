"""Whether a fusion can be trusted, from the errors of its held-out pixels.

An error's excess is its square, less the noise's. The limits lie between what sound and spoilt
cases gave while `benchmarks/fusion_verdicts.py` was developed, on other seeds than it reports.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from distalign.data.verdicts import DOUBTFUL, FAILED, Finding
from distalign.fusion.held_out import Errors

_NO_BETTER = 0.9  # of the displaced picture's error
# Shares of the displaced picture's excess.
_FAILED_EXCESS, _DOUBTFUL_EXCESS, _SLIGHT_EXCESS = 0.6, 0.2, 0.04
_UNEXPLAINED = 0.6  # of the plain average's excess
_UNEVEN = 2.3  # times the squared error that most pixels are within
_FAR_WORSE = 3  # times the error of the median patch
_ASTRAY = 0.4  # of a patch's own squared error against the displaced picture
_FIGURES = ("held_out_error", "average_error", "displaced_error")


class Limits(NamedTuple):
    """The shares of the displaced picture's excess that a good fusion may have."""

    excess: float
    blur: float  # if the error is uneven, and most of the plain average's


WITH_POSITIONS = Limits(_DOUBTFUL_EXCESS, _SLIGHT_EXCESS)
# These chose the place that fits best, so less is forgiven.
WITHOUT_POSITIONS = Limits(_DOUBTFUL_EXCESS, 0)
# No frame lies where a held-out one does, so speckle is not predicted; and it is a plain average.
SWEEP = Limits(0.45, np.inf)


def misfits(errors: Errors) -> np.ndarray:
    """(patch,): those that fit far worse than the rest, or show something else altogether."""
    if not (tested := errors.pixels > 0).any():
        return tested
    far_worse = errors.bulk > _FAR_WORSE**2 * np.median(errors.bulk[tested])
    displaced = np.average(errors.displaced, weights=errors.pixels)
    astray = errors.bulk > np.maximum(_ASTRAY * errors.bulk_displaced, _SLIGHT_EXCESS * displaced)
    # Blank patches predict each other perfectly, as a pose of their own.
    return (far_worse & astray) | (errors.average > 2 * errors.displaced + displaced)


def figures_of(errors: Errors, noise: float) -> dict[str, float | None]:
    """The figures of `quality`, as RMS grey levels. `noise` is a variance."""
    rms = np.sqrt(_mean_squares(errors)).tolist() if errors.pixels.any() else [None] * len(_FIGURES)
    return dict(zip(_FIGURES, rms, strict=True)) | {"noise": noise**0.5}


def findings_of(errors: Errors, noise: float, limits: Limits) -> list[Finding]:
    """What is wrong with a fusion. `noise` is a variance."""
    if not errors.pixels.any():
        untested = DOUBTFUL, "no patch could be tested against the others"
        return [untested] if len(errors.pixels) > 1 else []
    squares = _mean_squares(errors)
    rms, average_rms, displaced_rms = np.sqrt(squares)
    fusion, average, displaced = squares - noise
    missed = f"held-out pixels are missed by {rms:.3g}, with noise of {noise**0.5:.3g}"
    beside = f"{missed}, and by {displaced_rms:.3g} if displaced by a tenth of a patch"
    if rms >= _NO_BETTER * displaced_rms or displaced <= 0 or fusion > _FAILED_EXCESS * displaced:
        return [(FAILED, f"the patches do not agree on a picture: {beside}")]
    if fusion > limits.excess * displaced:
        return [(DOUBTFUL, f"the patches agree poorly: {beside}")]
    # Speckle is coarser than the noise that is measured, but unlike blur it is everywhere.
    even = max(noise, np.median(errors.bulk[errors.pixels > 0]))
    if rms**2 > _UNEVEN * even and fusion > max(_UNEXPLAINED * average, limits.blur * displaced):
        reason = f"{missed}, and by {average_rms:.3g} in the plain average"
        return [(DOUBTFUL, f"motion or misplacement still blurs the picture: {reason}")]
    return []


def _mean_squares(errors: Errors) -> np.ndarray:
    """Over all tested pixels, in the order of `_FIGURES`."""
    return np.average([errors.fusion, errors.average, errors.displaced], 1, errors.pixels)
