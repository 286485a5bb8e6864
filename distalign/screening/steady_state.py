"""Frames of the wrong brightness, above all those before the magnetisation's steady state."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distalign.screening.robust import centre_and_sd

# Empirical, from phantoms and cines. All but the first are logs of brightness.
_SDS = 3.5
_AT_THE_START, _ANYWHERE = 0.05, 0.3
_MOST_SETTLING_SHARE, _FADING = 0.25, 0.85  # of a slice's frames; of one's excess, in the next


def unsteady(gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(frame,) whether each is far too bright or dark; and whether it is in a start that is off."""
    centre, sd = centre_and_sd(np.log(gain))
    deviation = np.abs(np.log(gain) - centre)
    return deviation > max(_ANYWHERE, _SDS * sd), _leading(deviation, sd)


def settling(levels: Sequence[np.ndarray]) -> int:
    """How many first frames differ in most slices, which shows even where flicker hides it in each.

    `levels` holds each slice's (frame,) log brightness.
    """
    if not levels:
        return 0
    most = int(_MOST_SETTLING_SHARE * min(map(len, levels)))
    starts = np.array([own[:most] - np.median(own[most : 2 * most + 1]) for own in levels])
    shared = np.median(starts, axis=0)
    sd = centre_and_sd((starts - shared).ravel())[1] / np.sqrt(len(levels))
    # They fade from the start, unlike the frames before a contrast agent arrives.
    fading = np.r_[shared[1:], 0] * shared < _FADING * shared**2
    return int(_leading(np.abs(shared) * fading, sd).sum())


def _leading(deviation: np.ndarray, sd: float) -> np.ndarray:
    return np.logical_and.accumulate(deviation > max(_SDS * sd, _AT_THE_START))
