"""Bulk motion: a rigid displacement of the tissue that breathing leaves still, and that lasts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from distalign.screening.robust import quick_variance, ranked
from distalign.screening.slow_change import SlowChange

_LEVER_MM = 120.0  # a rotation counts by how far it moves the skin, at about this radius
_HELD_S, _HELD_FRAMES = 8.0, 3  # two breaths; with no times, frames of each slice
# Empirical, from development on phantoms and cines.
_TOLERANCE_MM, _LONE_MM = 2.0, 4.0
_SHARED_SDS, _OWN_SDS = 1.5, 2.5  # of the quick scatter: what all slices share, and one's own
_JUMP_RATIO, _JUMP_QUANTILE = 2.5, 0.85  # of the steps from frame to frame
_DAMPING = 0.02  # of the normal matrix's trace, for directions that a slice's edges do not show
# Shares of the scan. The middle comes first, since a patient who lay still needs no other.
_CANDIDATES = np.array([7, 5, 9, 3, 11, 1, 13]) / 14
_REFERENCE_SHARE, _LEAST_REFERENCE, _LEAST_WINDOW = 0.15, 3, 7
_LEAST_KEPT_SHARE, _LEAST_KEPT = 0.25, 6  # of each slice's frames, for a posture to cover it
_STEPS = 20  # of Gauss-Newton


@dataclass(frozen=True)
class Movement:
    """One change of posture."""

    time_s: float | None
    slice: int  # where it was first seen
    frame: int
    size_mm: float
    seen: bool = True  # false if it is inferred from neighbouring slices that do not line up

    def record(self) -> dict[str, float | None]:
        """As it is stored."""
        seconds = None if self.time_s is None else round(self.time_s, 1)
        size = round(self.size_mm, 1)
        return {"time_s": seconds, "slice": self.slice, "frame": self.frame, "size_mm": size}

    def __str__(self) -> str:
        place = f"slice {self.slice}, frame {self.frame}"
        when = place if self.time_s is None else f"{self.time_s:.0f} s"
        return f"{self.size_mm:.0f} mm at {when}"


@dataclass(frozen=True)
class Posture:
    """The posture that most frames were taken in."""

    movements: list[Movement] = field(default_factory=list)
    away: dict[int, np.ndarray] = field(default_factory=dict)  # by slice, frames in another one
    covers: bool = True  # whether every slice was taken in it


def find_posture(
    changes: Mapping[int, SlowChange], time: np.ndarray | None, step_mm: np.ndarray
) -> Posture:
    """`time` is (slice, frame), and `step_mm` the (slice, row, col) step of the pictures."""
    if not changes:
        return Posture()
    shifts = _rigid_shifts(changes, step_mm)
    jumps = {number: _jumps_alone(own) for number, own in shifts.items()}

    def judged(groups: list[list[int]]) -> Posture:
        movements, away, covers = [], {}, True
        for place, numbers in enumerate(groups):
            group = _Group({n: changes[n] for n in numbers}, shifts, time)
            other = group.in_another_posture()
            if not other.any():
                group = _Group(group.changes, jumps, time)
                other = group.in_another_posture()
            found = group.movements(other, step_mm)
            # A lone slice may have seen too little of a slow breath to tell it from a movement.
            least = _TOLERANCE_MM if len(numbers) > 1 else _LONE_MM
            if all(movement.size_mm < least for movement in found):
                continue
            movements += found
            # Other groups were taken before and after, in the postures that this one ends in.
            covers &= not ((other[0] and place > 0) or (other[-1] and place < len(groups) - 1))
            for number in numbers:
                own = other[group.slice == number]
                if (~own).sum() >= max(_LEAST_KEPT, _LEAST_KEPT_SHARE * len(own)):
                    away[number] = group.frame[other & (group.slice == number)]
                else:
                    covers = False
        return Posture(movements, away, covers)

    if time is not None:
        return judged(taken_together({n: time[n, own.frames] for n, own in changes.items()}))
    in_turn = judged([list(changes)])
    return in_turn if in_turn.movements else judged([[number] for number in changes])


def taken_together(times: Mapping[int, np.ndarray]) -> list[list[int]]:
    """Groups of slices whose series overlap in time, in order: one group if they took turns."""
    groups: list[list[int]] = []
    end = -np.inf
    for number in sorted(times, key=lambda n: times[n].min()):
        if times[number].min() > end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, times[number].max())
    return [sorted(group) for group in groups]


def _rigid_shifts(changes: Mapping[int, SlowChange], step_mm: np.ndarray) -> dict[int, np.ndarray]:
    """Each slice's (frame, 4) mm along three axes and about its normal, by Lucas-Kanade."""
    means = np.stack([own.mean for own in changes.values()])
    normal, down, across = _gradients(means, np.array(list(changes)), step_mm)
    row, col = (
        (np.arange(n) - n / 2) * mm for n, mm in zip(means.shape[1:], step_mm[1:], strict=True)
    )
    turn = (down * col - across * row[:, None]) / _LEVER_MM
    # The mean itself stands for an error of the gain.
    jacobians = np.stack([normal, down, across, turn, means], axis=1, dtype=np.float32)
    shifts = {}
    for (number, own), pictures in zip(changes.items(), jacobians, strict=True):
        jacobian = pictures.reshape(len(pictures), -1)
        weighted = jacobian * own.steadiness.ravel()
        matrix = weighted @ jacobian.T
        matrix += np.diag([1, 1, 1, 1, 0]) * _DAMPING * np.trace(matrix[:3, :3]) + 1e-9 * np.eye(5)
        each_mode = np.linalg.solve(matrix, weighted @ own.modes.reshape(-1, own.mean.size).T)
        shifts[number] = own.scores @ each_mode[:4].T
    return shifts


def _jumps_alone(shifts: np.ndarray) -> np.ndarray:
    """Only what changes far more from one frame to the next than breathing ever makes it.

    In a quick series that shows a movement which is smaller than the breath's own effect.
    """
    steps = np.diff(shifts, axis=0, prepend=shifts[:1])
    sizes = np.linalg.norm(steps, axis=1)
    sudden = sizes > _TOLERANCE_MM + _JUMP_RATIO * ranked(sizes, _JUMP_QUANTILE)
    # An artefact's jumps into it and out again need not both be large enough.
    return np.cumsum(steps * (sudden | np.roll(sudden, 1) | np.roll(sudden, -1))[:, None], axis=0)


def _gradients(volume: np.ndarray, numbers: np.ndarray, step_mm: np.ndarray) -> list[np.ndarray]:
    """Along each axis, for each mm; zero along one that is too short."""
    steps = (numbers * step_mm[0], *step_mm[1:])
    return [
        np.gradient(volume, step, axis=axis) if volume.shape[axis] > 2 else np.zeros_like(volume)
        for axis, step in enumerate(steps)
    ]


class _Group:
    """The frames of slices that took turns, in the order of acquisition."""

    def __init__(
        self,
        changes: Mapping[int, SlowChange],
        shifts: Mapping[int, np.ndarray],
        time: np.ndarray | None,
    ) -> None:
        self.changes, self.timed = changes, time is not None
        slices = np.concatenate([np.full(len(own.frames), n) for n, own in changes.items()])
        frames = np.concatenate([own.frames for own in changes.values()])
        clock = frames if time is None else time[slices, frames]
        order = np.argsort(clock, kind="stable")
        self.slice, self.frame, self.clock = slices[order], frames[order], clock[order]
        self.shift = np.concatenate([shifts[number] for number in changes])[order]
        self.members = {number: np.flatnonzero(self.slice == number) for number in changes}
        self.window = max(len(changes), _LEAST_WINDOW) | 1

    def in_another_posture(self) -> np.ndarray:
        """(frame,) whether each lies outside the posture that holds the most frames."""
        if not self.shift.any():
            return np.zeros(len(self.clock), bool)
        sds = _SHARED_SDS + _OWN_SDS / np.sqrt(len(self.members))
        tolerance = np.empty(len(self.clock))
        for own in self.members.values():
            scatter = np.sqrt(quick_variance(self.shift[own], ramps=True).sum())
            tolerance[own] = _TOLERANCE_MM + sds * scatter
        best = (True, np.inf), np.ones(len(self.clock), bool)
        for instant in self.clock[(_CANDIDATES * len(self.clock)).astype(int)]:
            distance, unrest = self._distances(instant, tolerance)
            other = self._held(ndimage.median_filter(distance, self.window, mode="mirror") > 1)
            # While the patient moves, slices would each take a different posture for this one.
            if (unrest > 1, other.sum()) < best[0]:
                best = (unrest > 1, other.sum()), other
            if not any(best[0]):
                break
        # The median may misplace a change by up to half of its window.
        return ndimage.maximum_filter1d(best[1], self.window)

    def _distances(self, instant: float, tolerance: np.ndarray) -> tuple[np.ndarray, float]:
        """In tolerances: how far each frame is from its slice's at about this instant.

        The second value is how far the slices moved around that instant.
        """
        distance, unrest = np.empty(len(self.clock)), []
        for own in self.members.values():
            count = max(_LEAST_REFERENCE, int(_REFERENCE_SHARE * len(own)))
            near = np.sort(own[np.argsort(np.abs(self.clock[own] - instant))[:count]])
            distance[own] = np.linalg.norm(self.shift[own] - ranked(self.shift[near], 0.5), axis=1)
            moved = self.shift[near[-1]] - self.shift[near[0]]
            unrest.append(np.linalg.norm(moved) / tolerance[own[0]])
        return distance / tolerance, float(np.median(unrest))

    def _held(self, other: np.ndarray) -> np.ndarray:
        """Only the stretches that outlast a deep breath or a cough, or whose end was not seen."""
        for start, stop in _stretches(other):
            brief = self.clock[stop - 1] - self.clock[start] < (
                _HELD_S if self.timed else _HELD_FRAMES
            )
            other[start:stop] = not brief or start == 0 or stop == len(other)
        return other

    def movements(self, other: np.ndarray, step_mm: np.ndarray) -> list[Movement]:
        """Each time that the patient left the main posture, or came into it."""
        found, guard = [], self.window // 2
        for start, stop in _stretches(other):
            during = np.zeros_like(other)
            during[start + guard * (start > 0) : stop - guard * (stop < len(other))] = True
            size = self._size_mm(~other, during, step_mm)
            for at in [start + guard] * (start > 0) + [stop - guard] * (stop < len(other)):
                seconds = float(self.clock[at]) if self.timed else None
                found.append(Movement(seconds, int(self.slice[at]), int(self.frame[at]), size))
        return found

    def _size_mm(self, before: np.ndarray, after: np.ndarray, step_mm: np.ndarray) -> float:
        """The root mean square displacement of steady tissue between two sets of frames."""
        pictures = []
        for number, own in self.changes.items():
            frames = (self.frame[when & (self.slice == number)] for when in (before, after))
            which = [np.isin(own.frames, some) for some in frames]
            if all(some.any() for some in which):
                pictures.append([number, own.steadiness, *map(own.picture, which)])
        if not pictures:
            return 0.0
        numbers, weights, fixed, moving = map(np.array, zip(*pictures, strict=True))
        return _translation_mm(fixed, moving, weights, numbers, step_mm)


def _stretches(flags: np.ndarray) -> list[list[int]]:
    """The start and stop of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def _translation_mm(
    fixed: np.ndarray,
    moving: np.ndarray,
    weights: np.ndarray,
    numbers: np.ndarray,
    step_mm: np.ndarray,
) -> float:
    """The length of the shift between two volumes, by weighted Gauss-Newton registration."""
    jacobian = np.stack(_gradients(fixed, numbers, step_mm)).reshape(3, -1)
    weighted = jacobian * weights.ravel()
    correction = np.linalg.pinv(weighted @ jacobian.T) @ weighted
    shift = np.zeros(3)
    for _ in range(_STEPS):
        moved = ndimage.shift(moving, shift / step_mm, order=1, mode="nearest")
        shift += correction @ (moved - fixed).ravel()
    return float(np.linalg.norm(shift))
