"""From stored values to those of one scale."""

from __future__ import annotations

import numpy as np

_SAME_GAIN = 0.01  # the slopes are rounded


def on_one_scale(
    slope: np.ndarray, intercept: np.ndarray, scale_slope: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The (frame, 2) slope and intercept to apply; and notes, unless they change nothing.

    Philips' displayed values are proportional to the signal only within a series. The factor is the
    product of the two slopes (Chenevert et al., Transl. Oncol. 7, 2014). NaN is for no scale slope.
    """
    rescales, notes = np.c_[slope, intercept], []
    if (slope != 1).any() or intercept.any():
        notes.append("Values are rescaled by each frame's own slope and intercept.")
    gain = slope * scale_slope
    if (gain > 0).all() and np.ptp(gain) > _SAME_GAIN * gain.min():
        rescales *= (np.sort(gain)[len(gain) // 2] / gain)[:, None]
        notes.append(
            "Philips' scale slope differs between frames, and they are brought to one scale."
        )
    return rescales, notes
