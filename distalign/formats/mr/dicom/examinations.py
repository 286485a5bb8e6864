"""Which stacks of a study are views of one patient in one position, and so one subject."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from distalign.data.geometry import plane_of
from distalign.formats.mr.dicom.clock import is_gated
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.grouping import Acquisition
from distalign.formats.mr.dicom.readings import DAY_S
from distalign.formats.mr.dicom.tags import KINDS

_LEAST_FRAMES = 4  # as stacking needs; a stack with fewer would fail its whole subject
_LONGEST_PAUSE_S = 1800.0
_MOST_ECHO_RATIO = 1.5
_PARALLEL = np.cos(np.radians(15))
_SAME_ANATOMY = 0.5  # the share of a stack that lies in one that it repeats


def examinations(stacks: Sequence[Acquisition]) -> list[list[Acquisition]]:
    """Each stack, in order, joins the latest examination in which it repeats no other."""
    found: list[list[Acquisition]] = []
    for stack in stacks:
        fitting = (own for own in reversed(found) if _belongs(stack, own))
        if (own := next(fitting, None)) is None:
            found.append([stack])
        else:
            own.append(stack)
    return found


def stack_names(stacks: Sequence[Acquisition]) -> list[str]:
    """Their planes, with a number where two share one."""
    planes = [plane_of(stack.normal) for stack in stacks]
    uses = Counter(planes)
    return [
        f"{one}-{planes[: k + 1].count(one)}" if uses[one] > 1 else one
        for k, one in enumerate(planes)
    ]


def _belongs(stack: Acquisition, others: list[Acquisition]) -> bool:
    first, theirs = stack.frames[0], others[0].frames[0]
    return (
        bool(first.coordinates)
        and (first.study, first.coordinates, stack.kind)
        == (theirs.study, theirs.coordinates, others[0].kind)
        and _have_one_contrast(first, theirs)
        and all(map(_shows_breathing, (stack, others[0])))
        and not any(_repeats(stack, other) for other in others)
        and min(_pause_s(stack, other) for other in others) <= _LONGEST_PAUSE_S
    )


def _have_one_contrast(one: Frame, other: Frame) -> bool:
    """Another plane may need a somewhat different echo time, and another station another coil."""
    short, long = sorted(frame.echo_ms or 0 for frame in (one, other))
    fields = [list(KINDS).index(name) for name in ("b-value", "spin label")]
    return long <= _MOST_ECHO_RATIO * short and all(one.kind[k] == other.kind[k] for k in fields)


def _shows_breathing(stack: Acquisition) -> bool:
    enough = len(stack.slices) > 1 and min(map(len, stack.slices)) >= _LEAST_FRAMES
    return enough and not is_gated(stack.slices)


def _repeats(one: Acquisition, other: Acquisition) -> bool:
    """Whether they are about parallel, and one lies mostly in the other."""
    if abs(one.normal @ other.normal) < _PARALLEL:
        return False
    axes = np.array([*np.reshape(one.frames[0].orientation, (2, 3)), one.normal])
    (low, high), (its_low, its_high) = (_span(own, axes) for own in (one, other))
    shared = np.maximum(np.minimum(high, its_high) - np.maximum(low, its_low), 0).prod()
    return bool(shared > _SAME_ANATOMY * min((high - low).prod(), (its_high - its_low).prod()))


def _span(stack: Acquisition, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first = stack.frames[0]
    sides = (
        np.reshape(first.orientation, (2, 3)) * np.multiply(first.shape, first.pixel_mm)[::-1, None]
    )
    middles = (stack.positions + sides.sum(axis=0) / 2) @ axes.T
    half = np.r_[np.abs(sides @ axes[:2].T).sum(axis=0), first.slice_mm or 1] / 2
    return middles.min(axis=0) - half, middles.max(axis=0) + half


def _pause_s(one: Acquisition, other: Acquisition) -> float:
    """Between their nearest images; 0 if that is not known."""
    first, second = (np.array([f.acquired_s for f in own.frames], float) for own in (one, other))
    apart = (first[:, None] - [second.min(), second.max()]) % DAY_S
    return float(np.nan_to_num(np.minimum(apart, DAY_S - apart).min()))
