"""Small planes of some of a subject's pictures, which the report shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from distalign.manifold.sampling import evenly_spaced
from distalign.verbs.fuse.schema import MAPS

_MOST_SHOWN = 24
_PREVIEW_SIDE = 256

Part = tuple[tuple[Any, ...], np.ndarray]  # an index into `preview`, and what belongs there


def shown(pictures: int) -> np.ndarray:
    """Which of so many pictures have previews."""
    return evenly_spaced(pictures, _MOST_SHOWN)


def joined(all_parts: Iterable[Part], pictures: int, shape: tuple[int, ...]) -> np.ndarray:
    """The variable `preview`."""
    sizes = _sizes(shape)
    preview = np.zeros((len(MAPS), len(shown(pictures)), len(sizes), *np.max(sizes, axis=0)), "f4")
    for where, part in all_parts:
        preview[where] = part
    return preview


def described(pictures: int, shape: tuple[int, ...]) -> dict[str, Any]:
    """The attribute `previews`."""
    return {"shown": shown(pictures).tolist(), "sizes": _sizes(shape), "grid": list(shape)}


def _planes(shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """The pixels that previews show: a thinned picture, or a volume's three middle planes."""
    thinned = tuple(slice(0, side, -(-side // _PREVIEW_SIDE)) for side in shape)
    if len(shape) == 2:
        return [thinned]
    return [
        (*thinned[:axis], slice(side // 2, side // 2 + 1, 1), *thinned[axis + 1 :])
        for axis, side in enumerate(shape)
    ]


def parts(maps: np.ndarray, region: tuple[slice, ...], shape: tuple[int, ...]) -> Iterator[Part]:
    """What one slab's (map, shown, *region) pictures add to `preview`, and where."""
    for number, plane in enumerate(_planes(shape)):
        taken, placed = [], []
        for wanted, side in zip(plane, region, strict=True):
            pixels = np.arange(wanted.start, wanted.stop, wanted.step)
            first, end = np.searchsorted(pixels, [side.start, side.stop])
            taken.append(pixels[first:end] - side.start)
            placed.append(slice(first, end))
        part = maps[(..., *np.ix_(*taken))]
        if part.size:
            if len(shape) == 3:
                part = part.squeeze(2 + number)
                del placed[number]
            yield (..., number, *placed), part


def _sizes(shape: tuple[int, ...]) -> list[list[int]]:
    """The (down, across) pixels of each plane of `preview`, which is padded to the largest."""
    return [
        [
            len(range(s.start, s.stop, s.step))
            for k, s in enumerate(plane)
            if len(shape) == 2 or k != n
        ]
        for n, plane in enumerate(_planes(shape))
    ]
