"""What one field says of every frame of a stack, and simple facts about such values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from distalign.formats.mr.dicom.frame import Frame

DAY_S = 86_400.0
MOSTLY = 0.5
_JITTER = 0.25  # of the usual step, in a steady pace
_TICKS_S = (60, 1, 0.1)

Slices = list[list[Frame]]
Values = list[np.ndarray]  # for each slice, one number for each of its frames


def readings_of(
    slices: Slices,
    read: Callable[[Frame], float | None],
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Values | None:
    values = np.array([read(frame) for frames in slices for frame in frames], float)
    if np.isnan(values).any():
        return None
    return np.split(convert(values), np.cumsum([len(frames) for frames in slices])[:-1])


def across_midnight(seconds: np.ndarray) -> np.ndarray:
    """Times of day as seconds from the first, which is the one that follows the longest silence.

    Dates are no help: scanners may keep the starting date, and anonymisers change or blank them.
    """
    ordered = np.sort(seconds)
    start = ordered[np.diff(ordered, prepend=ordered[-1] - DAY_S).argmax()]
    return (seconds - start) % DAY_S


def resolution_s(seconds: np.ndarray) -> float:
    """The coarsest usual tick that all of a clock's readings are multiples of."""
    for tick in _TICKS_S:
        if np.allclose(seconds / tick, np.rint(seconds / tick), rtol=0, atol=1e-4):
            return tick
    return 0


def are_distinct(values: Values) -> bool:
    return all(len(np.unique(row)) == len(row) for row in values)


def in_same_order(a: Values, b: Values) -> bool:
    return all(np.array_equal(x.argsort(), y.argsort()) for x, y in zip(a, b, strict=True))


def steps_of(values: Values) -> np.ndarray:
    return np.concatenate([np.diff(np.sort(row)) for row in values])


def is_steady(steps: np.ndarray) -> bool:
    step = np.median(steps) if len(steps) else 0
    return not len(steps) or bool(np.mean(np.abs(steps - step) < _JITTER * step) > MOSTLY)
