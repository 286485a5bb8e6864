"""Motion towards the feet in slices that it passes through, as in an axial stack.

On inhaling, such a slice comes to look like its neighbour on the side of the head. That is optical
flow along the normal, with the difference between neighbours as the gradient.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distalign.breathing.analysis import MovingSlice
from distalign.breathing.signals import PerSlice
from distalign.data.geometry import FEET, MAINLY_ALONG, along, spacing
from distalign.motion.appearance import blurred
from distalign.motion.body_wall import inside_wall
from distalign.motion.registration import picture_gradient

# Empirical, from phantoms and real chests.
_SIGMA_MM, _EDGE_FLOOR = 5.0, 0.3  # the second is a share of the mean


def is_axial(affine: np.ndarray) -> bool:
    """Whether breathing moves tissue through the slices more than within them."""
    return bool(abs(along(affine, FEET)[0]) > MAINLY_ALONG)


def footward_through(
    slices: Sequence[MovingSlice], numbers: np.ndarray, affine: np.ndarray, factor: int
) -> PerSlice:
    """Each of two or more slices' (frame,) mm towards the feet, of the organs that change most.

    Its size is rough, unless the slices are close together.
    """
    places = numbers * spacing(affine)[0] * along(affine, FEET)[0]
    gradients = np.gradient([own.level * own.appearance.mean for own in slices], places, axis=0)
    sigma, shifts = _SIGMA_MM / (factor * spacing(affine)[1:].mean()), []
    for own, gradient in zip(slices, gradients, strict=True):
        # A sloping edge that moves within the plane looks the same, above all the chest wall.
        edges = blurred(np.square(picture_gradient(own.appearance.mean)).sum(axis=0), sigma)
        weights = inside_wall(own.appearance.mean) / (edges + _EDGE_FLOOR * edges.mean() + 1e-12)
        weighted = own.registration.weights * weights * gradient
        each_mode = np.tensordot(own.appearance.modes, weighted, 2) * own.level
        shifts.append(-own.appearance.scores @ each_mode / ((weighted * gradient).sum() + 1e-30))
    return shifts
