"""Images of one place that differ in how they were acquired are not frames of one scan."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from distalign.formats.groups import grouped
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.selection import place_of
from distalign.formats.mr.dicom.tags import KINDS

_NAMES = list(KINDS)
# A scanner may adjust these a little as it goes, for instance to limit heating.
_MEASURED = {"inversion time", "flip angle", "echo time", "repetition time", "thickness"}
_SAME = 1.1  # the greatest ratio of two such values that count as one
# These may also merely count, or mark the parts of a scan.
_DESCRIPTIVE = {"repetition time", "thickness", "sequence", "contrast agent", "comment"}
_NUMBER = re.compile(r"\d+\.?\d*(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Kinds:
    """For each field that tells some frames' kinds apart, what each of its values counts as."""

    values: dict[int, dict[str, str]]

    @classmethod
    def among(cls, frames: Sequence[Frame]) -> Kinds:
        """Only images of one place are compared. Between places, any field may differ."""
        stated = Counter(frame.kind for frame in frames)
        if len(stated) == 1:
            return cls({})
        ordered = sorted(
            frames, key=lambda f: (f.acquired_s or 0, f.series_number or 0, f.instance_number or 0)
        )
        places, telling = grouped(ordered, place_of), {}
        for field, name in enumerate(_NAMES):
            same = _equivalents(Counter(frame.kind[field] for frame in frames), name)
            runs = ([same[frame.kind[field]] for frame in own] for own in places)
            if any(_take_turns(run) if name in _DESCRIPTIVE else len(set(run)) > 1 for run in runs):
                telling[field] = same
        return cls(telling)

    def of(self, frame: Frame) -> tuple[str, ...]:
        return tuple(same[frame.kind[field]] for field, same in self.values.items())

    def __str__(self) -> str:
        return " and ".join(_NAMES[field] for field in self.values)


def _equivalents(counts: Counter[str], name: str) -> dict[str, str]:
    """Each value as itself; or a measure as the least of those that are about the same."""
    found = {text: _NUMBER.search(text) for text in counts} if name in _MEASURED else {}
    numbers = {text: float(number[0]) for text, number in found.items() if number}
    if not numbers:
        return {text: text for text in counts}
    same, least = {}, min(numbers.values())
    for text in sorted(numbers, key=numbers.__getitem__):
        least = least if numbers[text] <= _SAME * least else numbers[text]
        same[text] = f"{least:g}"
    usual = same[max(numbers, key=counts.__getitem__)]
    return {text: same.get(text, usual) for text in counts}


def _take_turns(values: list[str]) -> bool:
    """Whether a few values keep coming back."""
    changes = sum(one != other for one, other in pairwise(values))
    return changes >= max(2 * len(set(values)) - 1, len(values) // 4)
