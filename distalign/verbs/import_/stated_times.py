"""Times from the order and interval that a user states."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distalign.data.digests import digest
from distalign.data.stack import Stack

_PAUSE_S = 60


def with_stated_times(
    stack: Stack, order: str | None, interval: float | None, after_s: float | None = None
) -> Stack:
    """The stack with the stated times, unless it has its own. Other stacks end `after_s`."""
    if order is None or interval is None:
        return stack
    time = stack.time
    if time is None:
        time = np.where(stack.valid, _turns(order, *stack.shape[:2]) * interval, np.nan)
        time -= np.nanmin(time)
        note = f"Times are as stated instead: {order}, {interval:g} s from one image to the next."
        if after_s is not None:
            time += after_s + _PAUSE_S
            note += f" The pause after another stack is unknown; {_PAUSE_S} s stands in for it."
    else:
        note = "The stated order and interval are not used: the files have their own times."
    fingerprint = digest(stack.fingerprint, order, interval)
    return replace(stack, time=time, notes=(*stack.notes, note), fingerprint=fingerprint)


def _turns(order: str, slices: int, frames: int) -> np.ndarray:
    """(slice, frame): how many images were acquired before each."""
    visits = np.arange(slices)[:: -1 if order.endswith("-descending") else 1]
    if order.startswith("odd-even"):
        visits = np.concatenate([visits[::2], visits[1::2]])
    turn, frame = visits.argsort()[:, None], np.arange(frames)
    return turn * frames + frame if order.startswith("sequential") else frame * slices + turn
