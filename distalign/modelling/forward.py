"""From where each pixel's tissue came from, which is fitted, to where each tissue goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distalign.breathing.signals import ORDINARY_BREATH
from distalign.manifold.nearest import nearest_points
from distalign.manifold.sampling import farthest_point_sample
from distalign.modelling.grid import Grid

_STATES = 14  # at which the fields are inverted
_END_SHARE = 0.04  # of the frames, which stand for either end


@dataclass(frozen=True)
class Motion:
    """The tissue at p goes to `p + coefficients @ modes(p)`."""

    grid: Grid
    modes: np.ndarray  # (z, y, x, mode, 3) mm
    extremes: np.ndarray  # (2, mode), the coefficients at both ends of an ordinary breath

    def field(self, coefficients: np.ndarray) -> np.ndarray:
        """The (z, y, x, 3) mm by which (mode,) coefficients move the tissue."""
        # One large product: `coefficients @ modes` would make a tiny one for each voxel.
        mixing = np.kron(coefficients[:, None], np.eye(3)).astype(self.modes.dtype)
        return (self.modes.reshape(-1, len(mixing)) @ mixing).reshape(*self.grid.shape, 3)

    def origins(self, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Where in the mid-position the tissue lies that these coefficients take to `points`."""
        return self.grid.inverted(self.field(coefficients), points)

    def least_jacobian(self) -> np.ndarray:
        """(z, y, x) the lesser change of volume at the two `extremes`. At 0, tissue folds."""
        determinants = []
        for coefficients in self.extremes:
            field = self.field(coefficients)
            slopes = np.stack(np.gradient(field, self.grid.spacing, axis=(0, 1, 2)), axis=-1)
            determinants.append(np.linalg.det(np.eye(3) + slopes))
        return np.minimum(*determinants)


def forward_motion(
    grid: Grid, fields: np.ndarray, coefficients: Sequence[np.ndarray]
) -> tuple[Motion, list[np.ndarray], np.ndarray]:
    """Invert (z, y, x, mode x 3) fields, for each stack's (slice, frame, mode) coefficients.

    The inverse is not linear in them, so it gains a mode for the square of the first. The values
    are the motion, its coefficients, and the (z, y, x, 3) mm from the fitted anatomy to its
    time-averaged position.
    """
    terms = [np.dstack([own, own[..., 0] ** 2]) for own in coefficients]
    joint = np.concatenate([own.reshape(-1, own.shape[-1]) for own in terms])
    joint = joint[np.isfinite(joint[:, 0])]
    centre, states = joint.mean(axis=0), joint[farthest_point_sample(joint[:, :-1], _STATES)]
    weights = np.sqrt(np.bincount(nearest_points(joint[:, :-1], states[:, :-1])))[:, None]

    points, by_mode = grid.points(), fields.reshape(*grid.shape, -1, 3)
    moved = np.stack([grid.inverted(own @ by_mode, points) - points for own in states[:, :-1]])
    design = np.c_[states - centre, np.ones(len(states))]
    fit = np.linalg.pinv(weights * design, 1e-4) * weights.T
    *modes, shift = np.tensordot(fit, moved, 1)
    at_rest = grid.sampled(np.stack(modes, axis=3), points - shift)
    centred = [own - centre for own in terms]
    return Motion(grid, at_rest, ends_of_a_breath(joint - centre)), centred, shift


def ends_of_a_breath(coefficients: np.ndarray) -> np.ndarray:
    """The (2, mode) means of those (frame, mode) coefficients that lie around either end."""
    first = coefficients[:, 0]
    apart = np.abs(first - np.quantile(first, ORDINARY_BREATH)[:, None])
    near = apart <= np.quantile(apart, _END_SHARE, axis=1, keepdims=True)
    return near @ coefficients / near.sum(axis=1, keepdims=True)
