"""Images that share a place and an instant: copies, which count once, or else a fault."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from distalign.errors import DataError
from distalign.formats.groups import grouped
from distalign.formats.mr.dicom.clock import LONGEST_SCAN_S
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.pixels import stored_pixels
from distalign.formats.mr.dicom.readings import across_midnight, resolution_s
from distalign.formats.mr.rhythm import TICK_TOLERANCE


def without_copies(frames: list[Frame]) -> list[Frame]:
    """One slice's frames, of which no two are of one instant."""
    instants = grouped(
        frames, lambda f: (f.acquired_s, f.private_s, f.trigger_ms, f.temporal_position)
    )
    if len(instants) in (1, len(frames)) or _clock_is_unreliable(instants):
        return frames
    kept = []
    for own in instants:
        for series in grouped(own, lambda frame: frame.series_number):
            if not all(np.array_equal(*pair) for pair in pairwise(map(stored_pixels, series))):
                raise DataError(
                    f"{series[0].path} and {series[1].path} show one slice at the same "
                    "time, and no field tells what kind of image each is. They may be of two coils "
                    "or echoes, or a magnitude and a phase: export one kind of image"
                )
            kept.append(series[0])
    return kept


def _clock_is_unreliable(instants: list[list[Frame]]) -> bool:
    """Whether it ticks more slowly than the frames come, or has been scrambled."""
    stated = {own[0].acquired_s for own in instants} - {None}
    if len(stated) < len(instants):  # another field tells them apart
        return False
    seconds = across_midnight(np.array(list(stated)))
    step = np.median(np.diff(np.sort(seconds)))
    coarse = step < TICK_TOLERANCE * resolution_s(np.array(list(stated)))
    return bool(coarse or seconds.max() > LONGEST_SCAN_S)
