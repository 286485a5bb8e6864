"""How far the offsets may be out because the slices did not all see the same whole breaths.

It is judged on what the calibration could not fit: calibrated slices that still disagree on where
the breath ends.
"""

from __future__ import annotations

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

    Both hold when a round of slices takes a whole number of breaths. The neighbour is one or two
    slices away, since the odd slices may all be taken before the even ones.
    """

    def alike(one: int, other: int) -> float:
        shared, own, its = np.intersect1d(frames[one], frames[other], return_indices=True)
        return correlation(amplitudes[one][own], amplitudes[other][its]) if len(shared) else 0

    successive = [correlation(amplitudes[n][1:], amplitudes[n][:-1]) for n in main]
    beside = [np.median(list(map(alike, main, main[step:])) or 0) for step in (1, 2)]
    return float(max(np.median(successive), _LEAST_ALIKE) * max(*beside, 0))
