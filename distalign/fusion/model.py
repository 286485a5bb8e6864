"""What every fusion method gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np


class Pictures(NamedTuple):
    """Each is (picture, pixel) float32."""

    fused: np.ndarray  # 0 where no patch at all looked
    coverage: np.ndarray  # how many patches of the picture's own pose saw the pixel; 0 if borrowed
    disagreement: np.ndarray  # the RMS difference of those patches from the picture


class Renderer(Protocol):
    """Makes the pictures at places in the manifold. It is pickled to workers, so it is small."""

    def __call__(
        self, places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
    ) -> Pictures:
        """Pictures at (picture, component) places, over one box of the full grid.

        `values` (float32, zero outside the mask) and `mask` (bool) are (patch, pixel), and hold
        every patch's pixels of `region`, in C order. Its slices may have steps.
        """


class Checkpoint(Protocol):
    """Holds a fit's state across runs, as one string of bytes."""

    def load(self) -> bytes | None:
        """What was last saved, if anything."""

    def save(self, state: bytes, /) -> None:
        """Replace what was saved."""


@dataclass(frozen=True)
class Fusion:
    """A subject's manifold."""

    embedding: np.ndarray  # (patch, component): each patch's own place
    poses: np.ndarray  # (pose, component): the place of each distinct pose
    pose_of: np.ndarray  # (patch,)
    render: Renderer
    summary: str = ""  # a few words on what was found
    doubts: tuple[str, ...] = ()  # reasons, in plain words, not to trust the pictures
