"""What only the slices together can show: a change of contrast or of posture, or a deep breath.

Each slice is first analysed on its own, which is final for a sound scan. Otherwise the slices
concerned are read and analysed again, so that what is left out has influenced nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from distalign.breathing.analysis import SliceAnalysis, analyse
from distalign.breathing.deep_breaths import in_deep_breaths
from distalign.breathing.settings import StateSettings
from distalign.data.digests import check_unchanged
from distalign.data.geometry import spacing
from distalign.data.stack import Stack
from distalign.screening.contrast import contrast_changes, enhancement, organs_enhance
from distalign.screening.frames import Hindsight, screening_factor
from distalign.screening.posture import Movement, find_posture, taken_together
from distalign.screening.reasons import LeftOut
from distalign.screening.seams import seams
from distalign.screening.slow_change import SlowChange
from distalign.screening.steady_state import settling

_LEAST_BODY_MM = 120.0  # a narrower picture has no wall that its organs could be compared with


@dataclass(frozen=True)
class Events:
    """What happened during a scan, besides breathing."""

    movements: list[Movement]
    covered: bool  # whether one posture covers the stack
    enhancement: np.ndarray | None  # (slice, frame), if the contrast changes
    screened: bool  # false if there were too few frames to look for any of this


@dataclass(frozen=True)
class Reviewed:
    """A stack's slices, ready to be aligned."""

    analyses: list[SliceAnalysis]
    events: Events


def review(
    first: Sequence[SliceAnalysis], left_out: np.ndarray, stack: Stack, settings: StateSettings
) -> Reviewed:
    """Review the `first` analyses, which were made without the (slice, frame) `left_out`."""
    slices, acquired = _Slices(list(first), left_out.copy(), stack, settings), _changes(first)
    enhancing = at_first = contrast_changes(_levels(first, left_out))
    if enhancing:
        slices.analyse_again(acquired.keys(), enhancing)
    changes = _changes(slices.analyses)

    block = screening_factor(*stack.shape[2:])
    step_mm = spacing(stack.affine) * [1, block, block]
    time = stack.time if _has_clock(stack) else None
    posture = find_posture(changes, time, step_mm)
    unseen = [] if posture.movements else _between_slices(changes, time, step_mm)
    movements, covered = posture.movements + unseen, posture.covers and not unseen

    for number, frames in posture.away.items():
        slices.left_out[number, frames] = LeftOut.POSTURE
    unsettled = settling([own.level for own in acquired.values()])
    for number, own in acquired.items():
        slices.left_out[number, own.frames[:unsettled]] = LeftOut.BRIGHTNESS
    revised = {
        number
        for number, own in enumerate(slices.analyses)
        if number in posture.away or slices.left_out[number, own.frames].any()
    }
    if enhancing and posture.away:  # moving through the plane changes a slice's brightness too
        enhancing = contrast_changes(_levels(first, slices.left_out))
    if covered and (spacing(stack.affine)[1:] * stack.shape[2:]).min() >= _LEAST_BODY_MM:
        enhancing = enhancing or _organs_enhance(first, slices.left_out)
    revised |= set() if enhancing == at_first else acquired.keys()
    slices.deep = in_deep_breaths(slices.analyses, time)
    slices.analyse_again(revised | slices.deep.keys(), enhancing)

    uptake = np.zeros(left_out.shape, np.float32)
    for number, own in acquired.items() if enhancing else ():
        uptake[number, own.frames] = enhancement(own)
    events = Events(movements, covered, uptake if enhancing else None, screened=bool(changes))
    return Reviewed([replace(own, change=None) for own in slices.analyses], events)


@dataclass
class _Slices:
    analyses: list[SliceAnalysis]
    left_out: np.ndarray  # (slice, frame); what an analysis is told, not what it finds
    stack: Stack
    settings: StateSettings
    deep: dict[int, list[int]] = field(default_factory=dict)

    def analyse_again(self, numbers: Set[int], enhancing: bool) -> None:
        for block in (block for block in self.stack.blocks if numbers & set(block.slices)):
            for number, pixels in zip(block.slices, block.load(), strict=True):
                if number not in numbers:
                    continue
                given = self.left_out[number], number, self.stack.affine, self.settings
                check_unchanged(pixels, self.analyses[number].checksum)
                hindsight = Hindsight(enhancing, self.deep.get(number, ()))
                self.analyses[number] = analyse(pixels, *given, hindsight)


def _levels(first: Sequence[SliceAnalysis], left_out: np.ndarray) -> list[np.ndarray]:
    """Each slice's log brightness. Frames that are merely too bright may be the uptake itself."""
    usable = (left_out == LeftOut.KEPT) & [own.left_out != LeftOut.ARTEFACT for own in first]
    return [own.level[usable[number, own.frames]] for number, own in _changes(first).items()]


def _organs_enhance(first: Sequence[SliceAnalysis], left_out: np.ndarray) -> bool:
    series = []
    for own, since in zip(first, left_out, strict=True):
        if own.change and own.moving:
            organs = own.change.organs[np.isin(own.change.frames, own.frames)]
            kept = since[own.frames] == LeftOut.KEPT
            series.append((organs[kept], own.moving.registration.coefficients[kept, 0]))
    return organs_enhance(series)


def _has_clock(stack: Stack) -> bool:
    """Whether every slice's frames have times, and not all the same one."""
    if stack.time is None or not np.isfinite(stack.time[stack.valid]).all():
        return False
    return all(np.ptp(own[valid]) > 0 for own, valid in zip(stack.time, stack.valid, strict=True))


def _changes(analyses: Sequence[SliceAnalysis]) -> dict[int, SlowChange]:
    return {n: own.change for n, own in enumerate(analyses) if own.change and own.moving}


def _between_slices(
    changes: Mapping[int, SlowChange], time: np.ndarray | None, step_mm: np.ndarray
) -> list[Movement]:
    """The first movement between neighbours that were not taken together, if there is one."""
    if time is None:
        first = list(seams(changes, step_mm).items())[:1]
        return [Movement(None, number, 0, size, seen=False) for number, size in first]
    times = {number: time[number, own.frames] for number, own in changes.items()}
    if len(taken_together(times)) < 2:
        return []
    before = dict(zip(list(times)[1:], times, strict=False))
    found = []
    for number, size in seams(changes, step_mm).items():
        earlier, later = sorted((before[number], number), key=lambda n: times[n].min())
        if times[later].min() > times[earlier].max():
            found.append(Movement(float(times[later].min()), later, 0, size, seen=False))
    return sorted(found, key=lambda movement: movement.time_s or 0)[:1]
