"""The frames that the user has asked to leave out."""

from __future__ import annotations

import math

import numpy as np

from distalign.breathing.limits import MIN_FRAMES
from distalign.breathing.settings import StateSettings
from distalign.data.ranges import Range, frame_ranges, time_range
from distalign.data.stack import Stack
from distalign.errors import DataError
from distalign.screening.reasons import LeftOut

_ROUNDING_S = 1e-6  # so that a frame at 3 x 0.1 s lies in a range that ends at 0.3


def left_out_beforehand(stack: Stack, settings: StateSettings) -> np.ndarray:
    """A `LeftOut` for each (slice, frame), before any pixel is read."""
    absent, unwanted = ~stack.valid, excluded(stack, settings)
    return (absent * LeftOut.ABSENT + unwanted * LeftOut.EXCLUDED).astype(np.uint8)


def excluded(stack: Stack, settings: StateSettings) -> np.ndarray:
    """(slice, frame), true for the frames that the stack has and the settings exclude."""
    slices, frames = stack.shape[:2]
    mask = np.zeros((slices, frames), bool)
    mask[:, : settings.exclude_first] = True
    for word in settings.exclude_frames or ():
        in_slices, in_frames = frame_ranges(word)
        mask[_index(in_slices, slices, "slice", word), _index(in_frames, frames, "frame", word)] = 1
    for word in settings.exclude_times or ():
        mask |= _during(stack, word)
    mask &= stack.valid

    left = (stack.valid & ~mask).sum(axis=1)
    if len(emptied := np.flatnonzero((left < MIN_FRAMES) & mask.any(axis=1))):
        raise DataError(
            f"the excluded frames leave slice {emptied[0]} with {left[emptied[0]]}, and stacking "
            f"needs {MIN_FRAMES} or more in every slice; exclude fewer"
        )
    return mask


def _index(numbers: Range, count: int, what: str, word: str) -> slice:
    first, last = numbers
    if (first if math.isinf(last) else last) >= count:
        raise DataError(f"exclude_frames has {word}, but there are only {what}s 0 to {count - 1}")
    return slice(int(first), int(min(last, count)) + 1)


def _during(stack: Stack, word: str) -> np.ndarray:
    if stack.time is None:
        raise DataError(
            "exclude_times needs the times of the frames, which this scan lacks; state them with "
            "--order and --interval, or use exclude_frames"
        )
    first, last = time_range(word)
    # A range may lie in another of the subject's stacks.
    start, end = stack.subject_span_s or (np.nanmin(stack.time), np.nanmax(stack.time))
    if first > end + _ROUNDING_S or last < start - _ROUNDING_S:
        raise DataError(f"exclude_times has {word}, but the scan runs from {start:g} to {end:g} s")
    return (stack.time >= first - _ROUNDING_S) & (stack.time <= last + _ROUNDING_S)
