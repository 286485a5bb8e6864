"""The whole registration: a correction for each patch's position."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from distalign.data.geometry import from_coarse
from distalign.data.patches import Patch
from distalign.fusion.registration import rigid, stillness
from distalign.fusion.registration.coarse_to_fine import fitted
from distalign.fusion.registration.in_place import IN_PLACE, decided
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.poses import in_poses
from distalign.fusion.registration.unplaced import found_places

MOST_VALUES = 2**24  # in all the patches' boxes
_LONGEST = 256  # pixels along the usual patch
_THINNEST = 10  # pixels: smoothing leaves too little of a patch that is thinner
_WILD = 5  # standard deviations, beyond which a correction has no say in the mean


@dataclass(frozen=True)
class Registration:
    """Where each patch belongs."""

    matrices: np.ndarray  # (patch, axis + 1, axis + 1): from its place on the grid to the right one
    unplaced: np.ndarray  # (patch,): it came with no position, and fits nowhere
    unsure: np.ndarray  # (patch,): it may as well have moved as be misplaced
    from_nothing: bool = False  # they came with no positions, so need a grid of their own
    may_be_cine: bool = False  # or else they were in place, and what they show has moved

    @classmethod
    def none(cls, count: int, axes: int) -> Registration:
        return cls(rigid.translation(np.zeros((count, axes))), *np.zeros((2, count), bool))

    @cached_property
    def moved(self) -> np.ndarray:
        """(patch,) bool."""
        return (self.matrices != np.eye(self.matrices.shape[1])).any(axis=(1, 2))


def registration_factor(boxes: np.ndarray) -> int:
    """The least factor at which patches in boxes of these (patch, axis) sizes are small enough."""
    volumes, axes = boxes.prod(axis=1, dtype=float), boxes.shape[1]
    least = max(volumes.sum() / MOST_VALUES, np.median(volumes) / _LONGEST**axes, 1)
    return int(np.ceil(least ** (1 / axes)))


def register(
    patches: Mapping[int, Patch], count: int, factor: int, basis: np.ndarray, cine: bool
) -> Registration:
    """Register coarse patches, given by their numbers. The rest of `count` stay where they are.

    The columns of the (3, axis) `basis` are the full grid's steps in mm. The frames of a `cine`
    all lie in one place, and not for want of positions.
    """
    axes, square = basis.shape[1], np.linalg.qr(basis, mode="r")
    result, frame = Registration.none(count, axes), np.eye(axes + 1)
    frame[:-1, :-1] = square * np.sign(np.diag(square))[:, None]
    frame[:-1, :-1] /= np.linalg.det(frame) ** (1 / axes)
    numbers = np.array([k for k, patch in patches.items() if patch.thickness >= _THINNEST], int)
    if len(numbers) < 2:
        return result
    layout = Layout.of([patches[k] for k in numbers], frame)
    if found := not cine and found_places(layout):
        starts, placed, may_be_cine = found
        result = replace(result, from_nothing=True, may_be_cine=may_be_cine)
        result.unplaced[numbers[~placed]], numbers = True, numbers[placed]
        matrices = _refined_untracked(layout.moved(starts, placed)) @ starts[placed]
        pivots = layout.pivots.of(placed)
        matrices = pivots.matrices(pivots.centred(pivots.corrections(matrices), placed[placed]))
    else:
        matrices, result.unsure[numbers] = _refined_tracked(layout)
    to_frame = frame @ np.linalg.inv(from_coarse(*[factor] * axes))
    moved = ~np.isclose(matrices, np.eye(axes + 1), atol=1e-9).all(axis=(1, 2))
    result.matrices[numbers[moved]] = np.linalg.inv(to_frame) @ matrices[moved] @ to_frame
    return result


def _refined_tracked(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each tracked patch's correction as a matrix in the frame, and whether it is unsure."""
    factors = fitted(layout, tracked=True).factors
    corrections, _, quiet = stillness.split(factors, tracked=True)
    few, unsure = decided(layout, corrections, quiet)
    if few is not None:
        return layout.pivots.matrices(few), unsure
    return _finished(layout, corrections, factors.position_uncertainty()), unsure


def _refined_untracked(layout: Layout) -> np.ndarray:
    """Each patch's matrix if a search found its position, which is then never exact."""
    factors = fitted(layout, tracked=False).factors
    errors = stillness.split(factors, tracked=False).errors
    return _finished(layout, errors, factors.position_uncertainty())


def _finished(layout: Layout, corrections: np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
    pivots = layout.pivots
    corrections = in_poses(layout, corrections, uncertainty)
    usual = (np.abs(corrections) <= _WILD * corrections.std(axis=0) + IN_PLACE).all(axis=1)
    return pivots.matrices(pivots.centred(corrections, usual | ~usual.any()))
