"""Set aside the images that lie beside a scan without being frames of it."""

from __future__ import annotations

import re
from collections.abc import Hashable
from itertools import pairwise

from distalign.formats.found import LeftOut
from distalign.formats.groups import grouped
from distalign.formats.mr.components import OTHER_COMPONENT
from distalign.formats.mr.dicom.frame import Frame

SAME_ECHO_MS, LONGEST_ECHO_S = 0.2, 0.1


def select(frames: list[Frame]) -> tuple[list[Frame], list[LeftOut]]:
    """One copy of each first-echo magnitude image, and the reasons for dropping the rest."""
    left_out: list[LeftOut] = []
    for reason, unwanted in (
        ("a copy of another file", _copies),
        ("a localiser", lambda frames: [f for f in frames if "LOCALIZER" in f.image_type]),
        (OTHER_COMPONENT, lambda frames: [f for f in frames if not f.magnitude]),
        ("derived from another image that is imported", _derived),
        ("a later echo", _later_echoes),
    ):
        dropped = unwanted(frames)
        left_out += [LeftOut(frame.path, reason) for frame in dropped]
        gone = set(map(id, dropped))
        frames = [frame for frame in frames if id(frame) not in gone]
    return frames, left_out


def place_of(frame: Frame) -> Hashable:
    return frame.study, tuple(round(mm, 1) for mm in frame.position)


def protocol_of(frame: Frame) -> str:
    """Without its numbers, since scanners number the parts of a scan in its description."""
    return re.sub(r"\d+", "", frame.protocol)


def _copies(frames: list[Frame]) -> list[Frame]:
    # The whole record is compared, because some anonymisers give every file the same UID.
    return [
        frame
        for copies in grouped((frame for frame in frames if frame.uid), lambda frame: frame)
        for frame in sorted(copies, key=lambda frame: bool(frame.fault))[1:]
    ]


def _derived(frames: list[Frame]) -> list[Frame]:
    originals = {(place_of(f), f.acquired_s) for f in frames if f.image_type[0] == "ORIGINAL"}
    return [
        f
        for f in frames
        if f.image_type[0] == "DERIVED" and (place_of(f), f.acquired_s) in originals
    ]


def _are_apart(frames: list[Frame]) -> bool:
    """Whether each has an instant of its own, as echoes of one excitation have not."""
    seconds = sorted(frame.acquired_s or 0 for frame in frames)
    return all(later - earlier > LONGEST_ECHO_S for earlier, later in pairwise(seconds))


def _later_echoes(frames: list[Frame]) -> list[Frame]:
    # Echoes are told apart by time within a series, and by number where each has its own series.
    later = []
    for series in grouped(frames, lambda f: (place_of(f), f.series)):
        if _are_apart(series):
            continue
        first = min(f.echo_ms or 0 for f in series)
        later += [f for f in series if first and (f.echo_ms or 0) > first + SAME_ECHO_MS]
    for protocol in grouped(frames, lambda f: (place_of(f), f.protocol)):
        first = min(f.echo_number or 1 for f in protocol)
        later += [f for f in protocol if (f.echo_number or 1) > first]
    return later
