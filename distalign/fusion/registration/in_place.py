"""Whether the patches were in place as they were given, so that any correction would be motion."""

from __future__ import annotations

import numpy as np

from distalign.fusion.registration.blocks import Shifts
from distalign.fusion.registration.coarse_to_fine import Fit
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.smoothing import Level

IN_PLACE = 0.06  # pixels: a correction below this is no better than none
_ASTRAY = 3  # times what is no better than none, for one patch among many that are in place
_PLAINLY_BETTER = 3  # times the support that such a patch had where it was given
_ANCHORED = 0.1  # pixels of uncertainty that it may have in its new place
_AGREEING = 3  # times the median block's variance
_GAIN = 0.3  # the mean fall in the log of its misfit
_LEAST_PATCHES = 3  # patches that must see a block
# Quantiles of the ratio of a block's variance after to before, and their limits on real cines.
_SHARES = 0.1, 0.8, 0.9
_PLAINLY_STEADIED, _STEADIED, _UNSETTLED = 0.7, 0.97, 1.25


def if_in_place(layout: Layout, corrections: np.ndarray, quiet: float) -> np.ndarray | None:
    """If most patches are in place, corrections that are 0 for all but those plainly astray.

    They are if the corrections are smaller than the `quiet` motion of the stillest part of the
    scene, or if they do not steady the picture.
    """
    corrections = corrections - np.median(corrections, axis=0)
    distances, least = layout.pivots.distances(corrections), max(IN_PLACE, quiet)
    if distances.max() <= least:
        return 0 * corrections
    usual = np.quantile(distances, 0.5, method="lower")
    level = Level.of(layout.patches, layout.frames, 1)
    given = _against_the_mean(layout, level, 0 * corrections)
    if usual > least and _steadies(given, _against_the_mean(layout, level, corrections)):
        return None
    corrections *= (distances > _ASTRAY * max(least, usual))[:, None]
    if corrections.any():
        after = _against_the_mean(layout, level, corrections)
        corrections *= _were_astray(given, after, quiet)[:, None]
    return corrections


def _were_astray(before: Shifts, after: Shifts, quiet: float) -> np.ndarray:
    """(patch,): whether the evidence that this scene can give favours each one's new place.

    Neither test serves for both kinds of scene. Beside a still background, a limb fits better by
    meeting its own ghost. Where everything moves, there is no still detail to anchor a patch.
    """
    something_is_still = quiet <= IN_PLACE
    return _is_anchored(before, after) if something_is_still else _fits_better(before, after)


def _fits_better(before: Shifts, after: Shifts) -> np.ndarray:
    """(patch,), over all of its blocks."""
    seen = np.minimum(before.seen, after.seen)
    return (seen * np.log(before.misfit / after.misfit)).sum(axis=1) > _GAIN * seen.sum(axis=1)


def _is_anchored(before: Shifts, after: Shifts) -> np.ndarray:
    """(patch,): whether still detail agrees with its new place, and far less with its old one."""

    def support(shifts: Shifts) -> np.ndarray:
        usual = np.median(shifts.variance[shifts.seen.any(axis=0)])
        agrees = shifts.misfit * shifts.variance <= _AGREEING * usual
        return (shifts.precision.sum(axis=2) * agrees).sum(axis=1)

    return support(after) > _PLAINLY_BETTER * support(before) + _ANCHORED**-2


def _steadies(before: Shifts, after: Shifts) -> bool:
    """True corrections steady all that has detail. Those that follow an organ unsettle the rest."""
    seen = np.minimum(before.seen.sum(axis=0), after.seen.sum(axis=0)) >= _LEAST_PATCHES
    if not seen.any():
        return True
    ratios = after.variance[seen] / before.variance[seen]
    best, most, worst = np.quantile(ratios, _SHARES)
    return bool(most < _STEADIED or (best < _PLAINLY_STEADIED and worst < _UNSETTLED))


def _against_the_mean(layout: Layout, level: Level, corrections: np.ndarray) -> Shifts:
    fit = Fit.at_rest(layout, layout.blocks())
    fit.factors.corrections = corrections
    for _ in range(3):  # so that those that fit badly stop counting
        shifts = fit.measure(level)
    return shifts
