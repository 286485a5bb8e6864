"""Whether a fusion can be trusted, from the errors of its held-out pixels.

An error's excess is its square, less the noise's. The limits lie between what sound and spoilt
cases gave while `benchmarks/fusion_verdicts.py` was developed, on other seeds than it reports.
"""

from __future__ import annotations

import numpy as np

from distalign.data.verdicts import DOUBTFUL, FAILED, Finding
from distalign.fusion.held_out import Errors

_NO_BETTER = 0.9  # of the displaced picture's error
# Shares of the displaced picture's excess.
_FAILED_EXCESS, _DOUBTFUL_EXCESS, _SLIGHT_EXCESS = 0.6, 0.2, 0.04
_DOUBTFUL_IN_A_SWEEP = 0.45  # no frame lies where a held-out one does, so speckle is not foretold
_UNEXPLAINED = 0.6  # of the plain average's excess
_UNEVEN = 2.3  # times the squared error that most pixels are within
_FAR_WORSE = 3  # times the error of the median patch
_ASTRAY = 0.4  # of a patch's own squared error against the displaced picture


def misfits(errors: Errors) -> np.ndarray:
    """(patch,): those that fit far worse than the rest, or show something else altogether."""
    if not (tested := errors.pixels > 0).any():
        return tested
    far_worse = errors.bulk > _FAR_WORSE**2 * np.median(errors.bulk[tested])
    displaced = np.average(errors.displaced, weights=errors.pixels)
    astray = errors.bulk > np.maximum(_ASTRAY * errors.bulk_displaced, _SLIGHT_EXCESS * displaced)
    # Blank patches foretell each other perfectly, as a pose of their own.
    return (far_worse & astray) | (errors.average > 2 * errors.displaced + displaced)


def judged(
    errors: Errors, noise: float, sweep: bool, from_nothing: bool
) -> tuple[dict[str, float | None], list[Finding]]:
    """The figures of `quality`, as RMS grey levels, and what is wrong. `noise` is a variance.

    Patches that were placed `from_nothing` chose the place that fits best, so less is forgiven.
    """
    names = "held_out_error", "average_error", "displaced_error"
    if not errors.pixels.any():
        untested = [(DOUBTFUL, "no patch could be tested against the others")]
        return dict.fromkeys(names) | {"noise": noise**0.5}, untested * (len(errors.pixels) > 1)
    squares = np.average([errors.fusion, errors.average, errors.displaced], 1, errors.pixels)
    figures = dict(zip((*names, "noise"), np.sqrt([*squares, noise]).tolist(), strict=True))
    fusion, average, displaced = squares - noise
    missed = (
        f"held-out pixels are missed by {squares[0] ** 0.5:.3g}, with noise of {noise**0.5:.3g}"
    )
    beside = f"{missed}, and by {squares[2] ** 0.5:.3g} if displaced by a tenth of a patch"
    no_better = squares[0] >= _NO_BETTER**2 * squares[2] or displaced <= 0
    if no_better or fusion > _FAILED_EXCESS * displaced:
        return figures, [(FAILED, f"the patches do not agree on a picture: {beside}")]
    if fusion > (_DOUBTFUL_IN_A_SWEEP if sweep else _DOUBTFUL_EXCESS) * displaced:
        return figures, [(DOUBTFUL, f"the patches agree poorly: {beside}")]
    # Speckle is coarser than the noise that is measured, but unlike blur it is everywhere.
    even = max(noise, np.median(errors.bulk[errors.pixels > 0]))
    slight = 0 if from_nothing else _SLIGHT_EXCESS * displaced
    if not sweep and squares[0] > _UNEVEN * even and fusion > max(_UNEXPLAINED * average, slight):
        reason = f"{missed}, and by {squares[1] ** 0.5:.3g} in the plain average"
        return figures, [(DOUBTFUL, f"motion or misplacement still blurs the picture: {reason}")]
    return figures, []
