"""Rigid transforms, as matrices and as the few numbers that are fitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import ndtri


def applied(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., axis) points through homogeneous matrices that broadcast against them."""
    return (matrix[..., :-1, :-1] @ points[..., None])[..., 0] + matrix[..., :-1, -1]


def translation(shift: np.ndarray) -> np.ndarray:
    """The homogeneous matrices of (..., axis) shifts."""
    size = shift.shape[-1] + 1
    matrix = np.empty((*shift.shape[:-1], size, size))
    matrix[...] = np.eye(size)
    matrix[..., :-1, -1] = shift
    return matrix


def rotation(angles: np.ndarray) -> np.ndarray:
    """(patch, axis, axis) from (patch, plane) radians, in the planes of `combinations`."""
    if angles.shape[1] == 1:
        cos, sin = np.cos(angles), np.sin(angles)
        return np.concatenate([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    return Rotation.from_rotvec(angles[:, ::-1] * [-1, 1, -1]).as_matrix()


def angles_of(turns: np.ndarray) -> np.ndarray:
    """The inverse of `rotation`."""
    if turns.shape[1] == 2:
        return np.arctan2(turns[:, 0, 1], turns[:, 0, 0])[:, None]
    return (Rotation.from_matrix(turns).as_rotvec() * [-1, 1, -1])[:, ::-1]


def limited(steps: np.ndarray, longest: float) -> np.ndarray:
    """(patch, number) steps, shortened where they are too long."""
    return steps * longest / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), longest)


def spread(corrections: np.ndarray) -> np.ndarray:
    """(number,) standard deviations about 0, which a few large corrections do not sway."""
    return np.median(np.abs(corrections), axis=0) / ndtri(0.75)


@dataclass(frozen=True)
class Pivots:
    """The points that patches turn about.

    A patch's correction is the shift of its pivot, then an arc for each plane: the angle times
    `radius`. So all of its numbers are distances, and weigh alike.
    """

    centres: np.ndarray  # (patch, axis)
    radius: float  # a patch's RMS extent along one axis

    @property
    def axes(self) -> int:
        return self.centres.shape[1]

    @property
    def side(self) -> float:
        """Of a square or cube with that extent."""
        return self.radius * np.sqrt(12)

    def of(self, patches: Sequence[int] | np.ndarray) -> Pivots:
        return Pivots(self.centres[patches], self.radius)

    def zeros(self) -> np.ndarray:
        """No correction of any patch."""
        return np.zeros((len(self.centres), self.axes * (self.axes + 1) // 2))

    def matrices(self, corrections: np.ndarray) -> np.ndarray:
        """(patch, axis + 1, axis + 1)."""
        turns = rotation(corrections[:, self.axes :] / self.radius)
        turned = (turns @ self.centres[..., None])[..., 0]
        matrices = translation(self.centres - turned + corrections[:, : self.axes])
        matrices[:, :-1, :-1] = turns
        return matrices

    def corrections(self, matrices: np.ndarray) -> np.ndarray:
        """The inverse of `matrices`."""
        shifts = applied(matrices, self.centres) - self.centres
        return np.c_[shifts, self.radius * angles_of(matrices[:, :-1, :-1])]

    def distances(self, corrections: np.ndarray) -> np.ndarray:
        """(patch,): the RMS distance by which small corrections move a patch's pixels."""
        squares = corrections**2
        return np.sqrt(squares.sum(axis=-1) + squares[..., self.axes :].sum(axis=-1))

    def fields(self, points: np.ndarray) -> np.ndarray:
        """(point, axis, number): how far a small turn about the origin, or shift, moves points."""
        fields = np.zeros((len(points), self.axes, self.zeros().shape[1]))
        fields[:, :, : self.axes] = np.eye(self.axes)
        for number, (a, b) in enumerate(combinations(range(self.axes), 2), self.axes):
            fields[:, a, number] = points[:, b] / self.radius
            fields[:, b, number] = -points[:, a] / self.radius
        return fields

    def about_origin(self, corrections: np.ndarray) -> np.ndarray:
        """(patch, number, number): takes a small change of a correction to `fields`' numbers."""
        levers = np.tile(np.eye(corrections.shape[1]), (len(corrections), 1, 1))
        levers[:, : self.axes] = self.fields(-self.centres - corrections[:, : self.axes])
        return levers

    def centred(self, corrections: np.ndarray, among: np.ndarray) -> np.ndarray:
        """The same arrangement, moved as a whole until the mean correction `among` these is 0."""
        whole = Pivots(self.centres[among].mean(axis=0, keepdims=True), self.radius)
        for _ in range(3):  # turns do not add exactly
            back = whole.matrices(-corrections[among].mean(axis=0, keepdims=True))
            corrections = self.corrections(back @ self.matrices(corrections))
        return corrections
