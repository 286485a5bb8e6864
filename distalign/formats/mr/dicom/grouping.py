"""Decide which frames make one acquisition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from distalign.formats.found import LeftOut
from distalign.formats.groups import grouped
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.kinds import Kinds
from distalign.formats.mr.dicom.navigators import NavigatorFrames, without_navigators
from distalign.formats.mr.dicom.readings import DAY_S, across_midnight
from distalign.formats.mr.dicom.selection import protocol_of
from distalign.formats.mr.placement import SAME_PLACE_MM

T = TypeVar("T")
SAME_DIRECTION = 5e-4  # about 0.2 mm at the far edge of a 400 mm image
SHORT_PAUSE_S = 20.0  # between series of one time point each: never starts a new scan
LONG_PAUSE_S = 120.0  # always does
PAUSE_RATIO = 5  # between those two, a pause of so many usual ones does
SLICE_PAUSE_S = 600.0  # starts a new scan, between series of one slice each
_SAME_ECHO = 0.9  # the least ratio of two echo times of one protocol
_LEAST_REPEATS = 3  # fewer files or series may look alike by accident
_MIXED = ("mixed",)


@dataclass(frozen=True, eq=False)
class Acquisition:
    """Parallel frames on one pixel grid."""

    frames: list[Frame]
    notes: tuple[str, ...] = ()
    doubt: str = ""  # why the user has to choose
    kind: tuple[object, ...] = ()  # what tells it from other images of its series, if any
    navigator: NavigatorFrames | None = None

    @cached_property
    def normal(self) -> np.ndarray:
        orientation = self.frames[0].orientation
        return np.cross(orientation[:3], orientation[3:])

    @cached_property
    def slices(self) -> list[list[Frame]]:
        """The frames of each plane, ascending along the normal."""
        depth = np.array([frame.position for frame in self.frames]) @ self.normal
        order = np.argsort(depth, kind="stable")
        starts = np.flatnonzero(np.diff(depth[order]) > SAME_PLACE_MM) + 1
        return [[self.frames[i] for i in plane] for plane in np.split(order, starts)]

    @cached_property
    def positions(self) -> np.ndarray:
        return np.array([plane[0].position for plane in self.slices])

    @property
    def is_dynamic(self) -> bool:
        return len(self.frames) > len(self.slices)

    def covers(self, other: Acquisition) -> np.ndarray:
        """Whether each slice of the other stack is also a slice of this one."""
        apart = np.linalg.norm(other.positions[:, None] - self.positions, axis=-1)
        return apart.min(axis=1) <= SAME_PLACE_MM


def acquisitions(frames: list[Frame]) -> tuple[list[Acquisition], list[LeftOut]]:
    """The scans of each study, and the other views that are left out."""
    kept: list[Acquisition] = []
    left_out: list[LeftOut] = []
    for study in grouped(frames, lambda frame: frame.study):
        data, navigators = without_navigators(_with_one_uid(study))
        stacks = [stack for family in _families(data) for stack in _of_each_kind(family)]
        best = max(map(_rank, stacks))
        if not any(best) and len(stacks) >= _LEAST_REPEATS:
            doubt = f"its {len(stacks)} images share no grid and protocol, so they make no scan"
            stacks = [Acquisition(data, doubt=doubt)]
            best = _rank(stacks[0])
        for stack in stacks:
            if _rank(stack) == best:
                kept.append(replace(stack, navigator=_navigator_of(stack, navigators)))
            else:
                reason = (
                    "a view of one slice, beside a scan of several"
                    if _rank(stack)[0]
                    else "a localiser or still image, beside a fuller scan"
                )
                left_out += [LeftOut(frame.path, reason) for frame in stack.frames]
        used = {id(f) for own in kept if own.navigator for f in own.navigator.frames}
        unused = (frame for own in navigators for frame in own.frames if id(frame) not in used)
        left_out += [LeftOut(frame.path, "a navigator that has no data slices") for frame in unused]
    return kept, left_out


def _navigator_of(stack: Acquisition, navigators: list[NavigatorFrames]) -> NavigatorFrames | None:
    """The part of a navigator that was taken with this stack, if most of its frames have one."""
    for own in navigators:
        places = {id(f): own.places[id(f)] for f in stack.frames if id(f) in own.places}
        if 2 * len(places) > len(stack.frames):
            first, last = int(min(places.values())), int(max(places.values())) + 1
            # Those at either end have a data frame on one side only.
            first, last = first - (first == 1), last + (last == len(own.frames) - 2)
            return NavigatorFrames(
                own.frames[first : last + 1], {k: at - first for k, at in places.items()}
            )
    return None


def _with_one_uid(study: list[Frame]) -> list[Frame]:
    """Some anonymisers renew the series' UID file by file. Its number still holds it together."""
    renewed = set()
    for series in grouped(study, lambda frame: (frame.series_number, frame.protocol)):
        files, uids = {frame.path for frame in series}, {frame.series for frame in series}
        if series[0].series_number is not None and len(uids) == len(files) >= _LEAST_REPEATS:
            renewed |= files
    return [replace(frame, series="") if frame.path in renewed else frame for frame in study]


def _of_each_kind(family: list[Acquisition]) -> list[Acquisition]:
    """The scans of a family, none of which holds two kinds of image."""
    frames = [frame for stack in family for frame in stack.frames]
    if not (kinds := Kinds.among(frames)).values:
        return _join_slices(_join_time_points(family))
    parts = []
    for stack in family:
        if not Kinds.among(stack.frames).values:
            parts.append(stack)
            continue
        groups = grouped(stack.frames, kinds.of)
        note = f"Its series holds {len(groups)} kinds of image, which differ in {kinds}."
        parts += [Acquisition(own, (note,), kind=kinds.of(own[0])) for own in groups]
    alike = grouped(parts, lambda stack: kinds.of(stack.frames[0]))
    scans = [scan for own in alike for scan in _join_slices(_join_time_points(own))]
    if any(scan.is_dynamic for scan in scans):
        return scans
    doubt = f"its images differ in {kinds}, so they are not a series in time"
    return [Acquisition(frames, doubt=doubt, kind=_MIXED)]


def _rank(stack: Acquisition) -> tuple[bool, bool]:
    """Whether it is a series in time, and has several slices. Only a study's best are kept.

    Images of many kinds, such as those of a map, are a still scan however many they are.
    """
    return stack.is_dynamic and stack.kind != _MIXED, len(stack.slices) > 1


def _families(study: list[Frame]) -> list[list[Acquisition]]:
    """Series that have the same grid and protocol, and so might be parts of one scan."""
    stacks = [
        Acquisition(frames)
        for series in grouped(study, lambda f: (f.series_key, f.image_type))
        for frames in _alike(series, _same_grid)
    ]
    families = _alike(stacks, lambda a, b: _same_protocol(a.frames[0], b.frames[0]))
    return [part for family in families for part in _by_coordinates(family)]


def _alike(items: list[T], match: Callable[[T, T], bool]) -> list[list[T]]:
    """Groups whose first item matches the others. Rounding to a key would split near-equals."""
    groups: list[list[T]] = []
    for item in items:
        for group in groups:
            if match(group[0], item):
                group.append(item)
                break
        else:
            groups.append([item])
    return groups


def _same_grid(a: Frame, b: Frame) -> bool:
    pairs = zip(a.orientation + a.pixel_mm, b.orientation + b.pixel_mm, strict=True)
    return a.shape == b.shape and all(abs(x - y) <= SAME_DIRECTION for x, y in pairs)


def _same_protocol(a: Frame, b: Frame) -> bool:
    echoes = a.echo_ms or 0, b.echo_ms or 0
    return (
        _same_grid(a, b)
        and a.image_type == b.image_type
        and protocol_of(a) == protocol_of(b)
        and min(echoes) >= _SAME_ECHO * max(echoes)
    )


def _by_coordinates(family: list[Acquisition]) -> list[list[Acquisition]]:
    """A new frame of reference means that the patient has been positioned again."""
    parts = grouped(family, lambda stack: stack.frames[0].coordinates)
    anonymised = (
        len(parts) == len(family) >= _LEAST_REPEATS
    )  # a fresh UID in every series says nothing
    return [family] if anonymised else parts


def _join_time_points(family: list[Acquisition]) -> list[Acquisition]:
    """Join series that each hold one frame of the same slices."""
    stills = sorted((s for s in family if not s.is_dynamic), key=lambda s: -len(s.slices))
    joined = [stack for stack in family if stack.is_dynamic]
    for place in _alike(stills, lambda fullest, other: bool(fullest.covers(other).all())):
        ordered, pauses = _in_order(place)
        usual = float(np.median(pauses)) if len(pauses) else 0.0
        longest = min(max(PAUSE_RATIO * usual, SHORT_PAUSE_S), LONG_PAUSE_S)
        joined += [_joined(run, "time point") for run in _split(ordered, pauses > longest)]
    return joined


def _join_slices(family: list[Acquisition]) -> list[Acquisition]:
    """Join series that each hold one slice. A slice that comes round again starts a new scan."""
    joined = [stack for stack in family if len(stack.slices) > 1]
    ordered, pauses = _in_order([stack for stack in family if len(stack.slices) == 1])
    periods = _split(ordered, pauses > SLICE_PAUSE_S)
    apart = ("Series of the same protocol, over 10 minutes away, are not joined to this scan.",)
    for period in periods:
        runs: list[list[Acquisition]] = [[]]
        for stack in period:
            if any(earlier.covers(stack).any() for earlier in runs[-1]):
                runs.append([])
            runs[-1].append(stack)
        scans = [_joined(run, "slice") for run in runs]
        if all(scans[0].covers(scan).all() for scan in scans):
            joined += [replace(s, notes=s.notes + apart) for s in scans] if periods[1:] else scans
        else:
            # Half of the slices would pass for a whole scan.
            again = ", ".join(f"{run[0].frames[0].series_number or 0:g}" for run in runs[1:])
            doubt = (
                f"series {again} repeats a slice that an earlier series holds, and new slices "
                "follow: move the series that you do not want out of the folder"
            )
            joined.append(Acquisition(_joined(period, "slice").frames, doubt=doubt))
    return joined


def _in_order(stacks: list[Acquisition]) -> tuple[list[Acquisition], np.ndarray]:
    """Stacks in the order that they were acquired, and the pause in seconds between each two."""
    stacks = sorted(stacks, key=lambda s: (s.frames[0].series_number or 0, s.frames[0].series))
    times = [np.array([frame.acquired_s for frame in s.frames], float) for s in stacks]
    if len(stacks) < 2 or np.isnan(every := np.concatenate(times)).any():
        return stacks, np.zeros(max(len(stacks) - 1, 0))
    start = every[across_midnight(every).argmin()]
    times = [(seconds - start) % DAY_S for seconds in times]
    order = sorted(range(len(stacks)), key=lambda i: times[i].min())
    pauses = [times[after].min() - times[before].max() for before, after in pairwise(order)]
    return [stacks[i] for i in order], np.array(pauses)


def _split(stacks: list[Acquisition], breaks: np.ndarray) -> list[list[Acquisition]]:
    edges = [0, *(np.flatnonzero(breaks) + 1), len(stacks)]
    return [stacks[start:stop] for start, stop in pairwise(edges) if stop > start]


def _joined(stacks: list[Acquisition], part: str) -> Acquisition:
    if len(stacks) == 1:
        return stacks[0]
    note = f"Joined {len(stacks)} series, one for each {part}, that share geometry and protocol."
    earlier = dict.fromkeys(note for stack in stacks for note in stack.notes)
    frames = [frame for stack in stacks for frame in stack.frames]
    return Acquisition(frames, (*earlier, note), kind=stacks[0].kind)
