"""Three planes through a model, small enough to store for the report."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import binary_fill_holes

from distalign.modelling.model import Model

_SIDE, _SKIN = 192, 0.15  # pixels; a share of the greatest brightness
# The (z, y, x) directions of down and across in the coronal, sagittal and axial plane.
PLANES = np.array([[[-1, 0, 0], [0, 0, 1]], [[-1, 0, 0], [0, 1, 0]], [[0, 1, 0], [0, 0, 1]]])
STEPS = 7  # from exhale to inhale


def preview(model: Model) -> tuple[np.ndarray, float]:
    """(plane, shown, down, across) pictures, and the mm along their side.

    They cross where most tissue moves. Each plane shows the mid-position image, how far it moves
    in an ordinary breath, what is left unexplained, and then `STEPS` instants of such a breath.
    """
    grid, motion = model.grid, model.motion
    breath = (motion.extremes[1] - motion.extremes[0]) @ motion.modes
    travel = np.linalg.norm(breath, axis=-1)
    weights = (np.abs(grid.resampled(model.midposition, motion.grid)) * travel**2).ravel() + 1e-30
    busiest = np.average(motion.grid.points().reshape(-1, 3), axis=0, weights=weights)
    middle = grid.corners().mean(axis=0)
    side = grid.spacing * max(grid.shape)
    steps = np.linspace(-side / 2, side / 2, _SIDE)

    planes = []
    for down, across in PLANES:
        centre = np.where(down + across == 0, busiest, middle)
        points = centre + steps[:, None, None] * down + steps[:, None] * across
        anatomy = grid.sampled(model.midposition, points)
        # Air has no motion that could be seen, so its field is only a guess.
        body = binary_fill_holes(np.abs(anatomy) > _SKIN * np.abs(anatomy).max())
        maps = (
            motion.grid.sampled(one, points) * body for one in (travel, model.held_out.residual)
        )
        pictures = [anatomy, *maps]
        for coefficients in np.linspace(motion.extremes[0], motion.extremes[1], STEPS):
            pictures.append(grid.sampled(model.midposition, motion.origins(points, coefficients)))
        planes.append(np.array(pictures) * grid.holds(points))
    return np.array(planes, np.float32), side
