"""Ranges of frames and of time as people type them. It needs no NumPy, so settings can use it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

from distalign.errors import UsageError

Range = tuple[float, float]  # both ends are included; an open end is infinite

_NUMBERS = r"(\d{1,9})(-\d{0,9})?|\*|all"
_FRAMES = re.compile(rf"(({_NUMBERS}):)?({_NUMBERS})")
_INSTANT = r"(\d{1,3}:){0,2}(\d{1,9}\.?\d*|\.\d+)s?"
_TIMES = re.compile(rf"{_INSTANT}-({_INSTANT})?")


def typed_frames(given: Any) -> list[str]:
    """Items such as `7`, `10-19` and `3:7`, one in each word. A pair is (slice, frame)."""
    hint = "give frames as 7 or 10-19, or with their slices as 3:7 or 3-5:10-19, counting from 0"
    words = _checked("exclude_frames", _words(given, ":"), _FRAMES, hint)
    _check_rising("exclude_frames", {word: frame_ranges(word) for word in words})
    return words


def typed_times(given: Any) -> list[str]:
    """Items such as `10-25.5`, `1:30-1:45` and `200-`, one in each word. A pair is (from, to)."""
    hint = (
        "give seconds with decimal points as 10-25.5, minutes as 1:30-1:45, or to the end as 200-"
    )
    words = _checked("exclude_times", _words(given, "-"), _TIMES, hint)
    _check_rising("exclude_times", {word: [time_range(word)] for word in words})
    return words


def frame_ranges(word: str) -> tuple[Range, Range]:
    """The slices and the frames that one of `typed_frames` names."""
    slices, _, frames = word.rpartition(":")
    return _range(slices), _range(frames)


def time_range(word: str) -> Range:
    """The seconds that one of `typed_times` names."""
    return _range(word.replace("s", ""))


def _range(text: str) -> Range:
    if text in ("", "*", "all"):
        return 0, math.inf
    first, dash, last = text.partition("-")
    return _number(first), _number(last) if last else math.inf if dash else _number(first)


def _number(text: str) -> float:
    return sum(float(part) * 60**k for k, part in enumerate(reversed(text.split(":"))))


def _words(given: Any, between: str) -> list[str]:
    """A shell splits `10 - 20` and not `1,2`, so the text is joined up and split afresh."""
    items = (between.join(map(str, one)) if _is_list(one) else str(one) for one in _listed(given))
    text = re.sub(r"\s*(\.\.|[\N{EN DASH}\N{EM DASH}]|\bto\b)\s*", "-", " ".join(items).lower())
    text = re.sub(r"\s*:\s*", ":", re.sub(r"\s+s\b", "s", text))
    # In `10- 20` the range is not open, since naming 20 as well would then add nothing.
    text = re.sub(r"(\d{1,9})-\s+(?=(\d{1,9})([\s,;]|$))", _closed_if_rising, text)
    return re.findall(r"[^\s,;]+", re.sub(r"\s+-\s+", "-", text))


def _closed_if_rising(match: re.Match[str]) -> str:
    return match[0].rstrip() if int(match[2]) >= int(match[1]) else match[0]


def _listed(given: Any) -> Iterable[Any]:
    return given if _is_list(given) else [given]


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _checked(name: str, words: list[str], form: re.Pattern[str], hint: str) -> list[str]:
    if wrong := next((word for word in words if not form.fullmatch(word)), None):
        raise UsageError(f"{name} has {wrong!r}; {hint}")
    return words


def _check_rising(name: str, ranges: dict[str, Iterable[Range]]) -> None:
    for word, own in ranges.items():
        if any(first > last for first, last in own):
            raise UsageError(f"{name} has {word!r}, which ends before it starts")
