"""Images of one place that differ in how they were acquired are not frames of one scan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from distalign.formats.mr.dicom.headers import COMMENT, KINDS, Frame
from distalign.formats.mr.dicom.selection import grouped, place_of

_MOST_COMMENTS = 4  # more are a running commentary, such as a time or a motion estimate


def telling_fields(frames: Sequence[Frame]) -> list[int]:
    """Which of `KINDS` differ between images of one place. Between places any may."""
    if len({frame.kind for frame in frames}) == 1:
        return []
    places = grouped(frames, place_of)

    def tells(field: int) -> bool:
        counts = [Counter(frame.kind[field] for frame in own).values() for own in places]
        if list(KINDS)[field] == COMMENT:  # free text counts only if it deals the images out evenly
            return all(
                1 < len(own) <= _MOST_COMMENTS and 1 < min(own) >= max(own) - 1 for own in counts
            )
        return any(len(own) > 1 for own in counts)

    return list(filter(tells, range(len(KINDS))))


def kind_of(frame: Frame, fields: Sequence[int]) -> tuple[Hashable, ...]:
    return tuple(frame.kind[field] for field in fields)


def named(fields: Sequence[int]) -> str:
    return " and ".join(list(KINDS)[field] for field in fields)
