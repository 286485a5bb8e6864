"""Whether the patches were in place as they were given, so that any correction would be motion."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distalign.fusion.registration.blocks import Shifts
from distalign.fusion.registration.coarse_to_fine import Fit
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.smoothing import Level
from distalign.manifold.sampling import evenly_spaced

IN_PLACE = 0.06  # pixels: a correction below this is no better than none
_ASTRAY = 3  # times what is no better than none, for one patch among many that are in place
_PLAINLY_BETTER = 3  # times the support that such a patch had where it was given
_ANCHORED = 0.1  # pixels of uncertainty that it may have in its new place
_AGREEING = 3  # times the median block's variance
_GAIN = 0.3  # the mean fall in the log of its misfit
_SIGNIFICANT = 2  # standard errors
_MOST_COMPARED = 100  # patches, each with all the others
_LEAST_PATCHES = 3  # patches that must see a block
# Quantiles of the ratio of a block's variance after to before, and their limits on real cines.
_SHARES = 0.1, 0.8, 0.9
_PLAINLY_STEADIED, _STEADIED, _UNSETTLED = 0.7, 0.97, 1.25


class Decision(NamedTuple):
    """Which corrections are applied."""

    few: np.ndarray | None  # corrections that are 0 for all but those astray; None to apply all
    unsure: np.ndarray  # (patch,): whether it may as well have moved as be misplaced


def decided(layout: Layout, corrections: np.ndarray, quiet: float) -> Decision:
    """Whether most patches are in place, and if so which are plainly astray.

    They are if the corrections are smaller than the `quiet` motion of the stillest part of the
    scene, or do not steady the picture, or bring patches no nearer to those most like them.
    """
    corrections = corrections - np.median(corrections, axis=0)
    distances, least = layout.pivots.distances(corrections), max(IN_PLACE, quiet)
    unsure = np.zeros(len(distances), bool)
    if distances.max() <= least:
        return Decision(0 * corrections, unsure)
    usual = np.quantile(distances, 0.5, method="lower")
    level = Level.of(layout.patches, layout.frames, 1)
    given = _against_the_mean(layout, level, 0 * corrections)
    if usual > least and _steadies(given, _against_the_mean(layout, level, corrections)):
        helpful, sure = _undo_misplacement(layout, level, corrections)
        unsure[:] = not sure
        if helpful:
            return Decision(None, unsure)
    corrections *= (distances > _ASTRAY * max(least, usual))[:, None]
    if not corrections.any():
        return Decision(corrections, unsure)
    after = _against_the_mean(layout, level, corrections)
    if quiet <= IN_PLACE:
        # Beside a still background, a limb would fit better by meeting its own ghost.
        return Decision(corrections * _is_anchored(given, after)[:, None], unsure)
    # Where everything moves, there is no still detail to anchor a patch.
    astray = corrections.any(axis=1) & _fits_better(given, after)
    astray[astray] = _fit_best_there(layout, level, corrections, np.flatnonzero(astray))
    return Decision(corrections * astray[:, None], unsure | astray)


def _undo_misplacement(layout: Layout, level: Level, corrections: np.ndarray) -> tuple[bool, bool]:
    """Whether the corrections undo any misplacement, and whether that is most of what they undo.

    The yardstick is the cost of true misplacement of their size: each patch is given another's.
    """
    shuffled = corrections - np.roll(corrections, len(corrections) // 2, axis=0)
    chosen = evenly_spaced(len(corrections), _MOST_COMPARED)
    gain, cost = (
        np.array([own.mean() for own in gains if own.size])
        for gains in _gains(layout, level, corrections, (0 * corrections, shuffled), chosen)
    )
    if min(len(gain), len(cost)) < 2:
        return True, True
    helpful = _is_positive(gain)
    return helpful, helpful and bool(gain.mean() > cost.mean() / 2)


def _fit_best_there(
    layout: Layout, level: Level, corrections: np.ndarray, chosen: np.ndarray
) -> list[bool]:
    """Whether each chosen patch fits better where it is put than both short of there and beyond."""
    gains = _gains(layout, level, corrections, (0 * corrections, 2 * corrections), chosen)
    return [_is_positive(short) and beyond.sum() > 0 for short, beyond in zip(*gains, strict=True)]


def _gains(
    layout: Layout,
    level: Level,
    corrections: np.ndarray,
    rivals: Sequence[np.ndarray],
    chosen: np.ndarray,
) -> list[list[np.ndarray]]:
    """By rival, chosen patch and block: the fall in the log of the misfit to the nearest patch.

    Undoing motion brings a patch nearer to the mean, just as undoing misplacement does. But a
    patch that is in place already meets those in the same state of motion, and gains nothing there.
    """
    blocks, matrices = layout.blocks(), layout.pivots.matrices
    ours, *theirs = (blocks.nearest(level, matrices(x), chosen) for x in (corrections, *rivals))
    with np.errstate(divide="ignore", invalid="ignore"):
        return [[own[np.isfinite(own)] for own in np.log(one / ours)] for one in theirs]


def _is_positive(values: np.ndarray) -> bool:
    """Whether their mean is, beyond chance."""
    count = len(values)
    return count > 1 and bool(values.mean() > _SIGNIFICANT * values.std(ddof=1) / np.sqrt(count))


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
