"""The reduced pictures that a result keeps for its report, since it does not keep its input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distalign.manifold.sampling import evenly_spaced
from distalign.reporting.layers import MOST_VOXELS, reduced_shape, resized

_FEWEST_VOLUMES, _FEWEST_BINS, _MOST_VOLUMES = 8, 20, 40  # before pictures are made smaller
_FEWEST_FRAMES, _MOST_LACKING = 3, 6


@dataclass(frozen=True)
class Preview:
    """Some volumes, and then some frames of every slice as they were acquired."""

    volumes: list[int]  # in the order in which they are played
    frames: list[int]
    size: list[int]  # the rows and columns of a picture
    whole: list[int]  # the shape of all the volumes, which a selection of them does not have

    @classmethod
    def of(cls, variables: Mapping[Any, Any], reference: int, size: Sequence[int]) -> Preview:
        """From a result's variables, and the size of its pictures."""
        source, missing = (np.asarray(variables[name]) for name in ("source", "missing"))
        count, slices = source.shape
        fitting = MOST_VOXELS // (slices * size[0] * size[1])
        gaps = missing.sum(axis=1)
        lacking = np.argsort(-gaps, kind="stable")[: min(np.count_nonzero(gaps), _MOST_LACKING)]
        fewest = _FEWEST_BINS if "bin" in variables else _FEWEST_VOLUMES + len(lacking)
        shown = min(count, _MOST_VOLUMES, max(fitting - _FEWEST_FRAMES, fewest))
        # Those that lack most slices, so that no gap hides; and others spread over the breath.
        order = one_breath(variables)
        others = order[~np.isin(order, lacking)]
        spread = others[evenly_spaced(len(others), shown - len(lacking))]
        volumes = order[np.isin(order, [*lacking, *spread])].tolist()
        paired = evenly_spaced(shown, max(fitting - shown, _FEWEST_FRAMES), midpoints=True)
        frames = list(dict.fromkeys(source[volumes, reference][paired].tolist()))
        reduced = reduced_shape(size, MOST_VOXELS / (slices * (shown + len(frames))))
        return cls(volumes, frames, list(reduced), [count, slices, *size])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the variable `preview`."""
        return self.whole[1], len(self.volumes) + len(self.frames), *self.size

    def of_slice(self, volumes: np.ndarray, frames: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Its pictures of one slice. A frame that was left out gives way to the nearest other."""
        usable = np.flatnonzero(valid)
        nearest = usable[np.abs(usable - np.c_[self.frames]).argmin(axis=1)]
        return resized(np.concatenate([volumes[self.volumes], frames[nearest]]), self.size)


def one_breath(variables: Mapping[Any, Any]) -> np.ndarray:
    """The volumes in the order of one breath, out and in again, so that they play smoothly."""
    amplitude = np.asarray(variables["volume_amplitude"])
    if "bin" in variables:
        return np.arange(len(amplitude))
    deepest_first = np.argsort(-amplitude, kind="stable")
    direction = np.asarray(variables["volume_direction"])[deepest_first]
    inhaling = np.where(direction == 0, np.arange(len(direction)) % 2, direction > 0).astype(bool)
    return np.r_[deepest_first[~inhaling], deepest_first[inhaling][::-1]]
