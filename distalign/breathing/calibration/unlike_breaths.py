"""How far the offsets may be out because the slices did not all see the same whole breaths.

It is judged on what the calibration could not fit: calibrated slices that still disagree on where
the breath ends.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from distalign.breathing.calibration.gains import wandering
from distalign.breathing.signals import PerSlice, correlation
from distalign.breathing.slice_set import SliceSet, main_slices

_ENDS = (0.1, 0.9)  # quantiles
# Empirical, from some 150 phantoms that drift, or that keep step with the breath.
_IN_SERIES, _IN_STEP, _MOST_SD = 1.2, 55.0, 3.0
_LEAST_ALIKE = 0.35  # noise hides how alike a slice's successive frames are
_MEMORY = 0.15  # the share of the slices over which such an error lasts


def offset_doubt(
    slices: SliceSet, amplitudes: PerSlice, clear: np.ndarray, sequential: bool
) -> np.ndarray:
    """The (slice, slice) covariance of those errors, in the unit of the calibrated amplitudes."""
    main, sd = main_slices(clear * slices.change(amplitudes)), 0.0
    if len(main) > 1:
        # One end of the breath is steadier than the other, and that one fixes the offset.
        disagreement = np.std([np.quantile(amplitudes[n], _ENDS) for n in main], axis=0).min()
        if sequential:
            sd = _IN_SERIES * disagreement
        else:
            # The less of the breath the slices saw, the more their own scale hides the error.
            sd = _IN_STEP * (disagreement * _in_step(amplitudes, slices.frames, main)) ** 2
    return wandering(np.arange(len(amplitudes)), min(sd, _MOST_SD), _MEMORY * len(amplitudes))


def _in_step(amplitudes: PerSlice, frames: PerSlice, main: np.ndarray) -> float:
    """From 0 to 1: how alike a frame is both to its slice's next, and to its neighbour's.

    Both hold when a round of slices takes a whole number of breaths. Neighbours then share their
    error, so that comparing them cannot show it.
    """
    successive = [correlation(amplitudes[n][1:], amplitudes[n][:-1]) for n in main]
    beside = []
    for n, m in pairwise(main):
        shared, own, other = np.intersect1d(frames[n], frames[m], return_indices=True)
        beside.append(correlation(amplitudes[n][own], amplitudes[m][other]) if len(shared) else 0)
    return float(max(np.median(successive), _LEAST_ALIKE) * max(np.median(beside), 0))
