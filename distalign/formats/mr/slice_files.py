"""Joining files that each hold one slice of a stack, as converters may write them."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from distalign.data.digests import digest
from distalign.data.origin import Origin
from distalign.data.stack import Block, Stack
from distalign.errors import DataError
from distalign.formats.found import Found
from distalign.formats.groups import grouped
from distalign.formats.mr.gaps import missing_notes
from distalign.formats.mr.placement import IN_LINE_MM, SAME_PLACE_MM, unit_normal

_LEAST_FILES = 3  # two may line up by chance
# A number that follows such a word is a subject's, and so is kept.
_NUMBER = re.compile(
    r"((?<![a-z])(?:sub|subj|subject|pat|patient|vol|case|id|v|p)[-_ ]?\d+)|-?\d+", re.IGNORECASE
)
_WORD = re.compile(r"\d+|\D+")


def joined_slices(scans: list[Found]) -> list[Found]:
    """Files in a folder are one scan if their names differ only in numbers, and they line up."""
    found = []
    for alike in grouped(scans, lambda one: (one.where.parent, _NUMBER.sub(r"\1", one.where.name))):
        pairs = [(one, one.scan if len(alike) > 1 else None) for one in alike]
        lone = [(one, s) for one, s in pairs if isinstance(s, Stack) and s.shape[0] == 1]
        found += [one for one in alike if all(one is not own for own, _ in lone)]
        for line in grouped(lone, lambda pair: _grid(pair[1])):
            line.sort(key=lambda pair: _along_normal(pair[1]))
            files, slices = [one for one, _ in line], [stack for _, stack in line]
            # Files at one place are subjects or repeats, and each is left as it is.
            stacked = (
                len(line) >= _LEAST_FILES
                and np.diff(list(map(_along_normal, slices))).min() > SAME_PLACE_MM
            )
            found += [_joined(files, slices)] if stacked else files
    return found


def _along_normal(stack: Stack) -> float:
    return float(stack.affine[:3, 3] @ unit_normal(stack.affine))


def _grid(stack: Stack) -> Hashable:
    """Without its position: slices out of line are to be refused, and not left apart."""
    return stack.shape[2:], tuple(stack.affine[:3, :2].round(2).ravel() + 0.0)


def _joined(files: list[Found], slices: list[Stack]) -> Found:
    first = files[0]
    key = digest([one.origin.key for one in files])
    origin = replace(Origin.of_path(first.where, key, ""), content=first.origin.content)
    words = zip(*(_WORD.findall(one.name or "") for one in files), strict=False)
    name = "".join(own[0] for own in words if len(set(own)) == 1).strip("_-. ") or None
    return Found.of(name, first.where, origin, lambda: _stacked(slices))


def _stacked(slices: list[Stack]) -> Stack:
    places = np.array([own.affine[:3, 3] for own in slices])
    affine = slices[0].affine.copy()
    affine[:3, 2] = (places[-1] - places[0]) / (len(places) - 1)
    off = np.linalg.norm(places - places[0] - np.outer(range(len(places)), affine[:3, 2]), axis=1)
    sideways = np.linalg.norm(np.cross(affine[:3, 2], unit_normal(affine)))
    if max(off.max(), sideways) > IN_LINE_MM:
        raise DataError(
            f"it and {len(slices) - 1} file(s) beside it hold one slice each, but they are not in "
            "line and evenly spaced. Slices are never respaced: add the missing files, or put each "
            "scan in a folder of its own"
        )
    frames, dtype = max(own.shape[1] for own in slices), np.result_type(*(s.dtype for s in slices))
    valid = np.array([np.pad(own.valid[0], (0, frames - own.shape[1])) for own in slices])
    notes_of_files = dict.fromkeys(
        note for own in slices for note in own.notes if not note.startswith(("Times", "Slices"))
    )
    return Stack(
        shape=(len(slices), frames, *slices[0].shape[2:]),
        dtype=dtype,
        affine=affine,
        blocks=[
            Block(range(n, n + 1), _Padded(own.blocks[0].load, frames, dtype))
            for n, own in enumerate(slices)
        ],
        valid=valid,
        thickness_mm=slices[0].thickness_mm,
        notes=(
            f"Joined {len(slices)} files, one for each slice, that line up.",
            *notes_of_files,
            "Times are unknown: the files do not share a clock.",
            *missing_notes(valid),
        ),
        fingerprint=digest([own.fingerprint for own in slices]),
        touched=max(own.touched for own in slices),
    )


@dataclass(frozen=True)
class _Padded:
    load: Callable[[], np.ndarray]
    frames: int
    dtype: np.dtype

    def __call__(self) -> np.ndarray:
        pixels = self.load().astype(self.dtype, copy=False)
        return np.pad(pixels, [(0, 0), (0, self.frames - pixels.shape[1]), (0, 0), (0, 0)])
