"""Each slice's offset in the breath, by how its anatomy continues that of its two neighbours.

Time cannot show an error that repeats with each round of slices at about the rate of breathing.
Where slices are taken odd and then even, that error alternates between them, as anatomy does not.
"""

from __future__ import annotations

import numpy as np

from distalign.modelling.level import Fields, Level
from distalign.motion.appearance import blurred, shrunk

# Empirical, from development on phantoms and a real chest. Offsets are in SDs of the signal.
_OFFSET_SD, _NUDGE = 0.08, 0.2
_LEAST_MISFIT, _WINDOW, _BLOCKS = 0.1, 2, 6  # a brightness; in pixels; along a picture's side
# The anatomy's own bending is an error far greater than that measured, but smooth across slices.
_BENDING_VARIANCE, _BENDING_SLICES = 100, 1.3


def even_out_offsets(level: Level, fields: Fields) -> None:
    """Add an offset to the first coefficient of each slice of one stack."""
    count = len(level.slices)
    if count < 3 or min(level.pictures[0].shape[:2]) < _BLOCKS:
        return
    pictures, change = _pictures_and_their_change(level, fields)
    misfit, around = pictures[1:-1] - _between(pictures), _between(change)
    weighted = around / (blurred(misfit**2, _WINDOW) + _LEAST_MISFIT**2)
    block = min(misfit.shape[1:]) // _BLOCKS
    scores, sizes = (
        shrunk(weighted * one, block).reshape(count - 2, -1) for one in (misfit, change[1:-1])
    )
    seen, shares = scores.sum(axis=1), np.abs(sizes) + 1e-9
    # How far the parts of a picture disagree measures its error (Huber's sandwich estimator).
    errors = scores - seen[:, None] * shares / shares.sum(axis=1, keepdims=True)
    sd = np.linalg.norm(errors, axis=1) + 1e-3 * np.abs(seen).mean() + 1e-9
    apart = np.subtract.outer(range(count - 2), range(count - 2)) / _BENDING_SLICES
    noise = np.outer(sd, sd) * (np.eye(count - 2) + _BENDING_VARIANCE * np.exp(-(apart**2) / 2))
    design = sizes.sum(axis=1)[:, None] * (np.eye(count)[1:-1] - _between(np.eye(count)))
    offsets = design.T @ np.linalg.solve(design @ design.T + noise / _OFFSET_SD**2, seen)
    for own, offset in zip(level.slices, offsets, strict=True):
        own.coefficients[:, 0] += offset


def _between(values: np.ndarray) -> np.ndarray:
    return (values[2:] + values[:-2]) / 2


def _pictures_and_their_change(level: Level, fields: Fields) -> tuple[np.ndarray, np.ndarray]:
    """(slice, row, col) at a first coefficient of 0, and their change for a unit of it."""
    (anatomy,), shape = level.as_seen().values(), level.pictures[0].shape[:2]
    pixels = np.dstack([*np.indices(shape), np.ones(shape)])
    points = np.array([pixels @ place.T for place in level.places])
    nudge = _NUDGE * fields.grid.sampled(fields.values[..., :3], points)
    more, less = (level.anatomy.grid.sampled(anatomy, points + step) for step in (nudge, -nudge))
    used = np.array([np.isfinite(own[..., 0]) for own in level.pictures])
    return (more + less) / 2, used * (more - less) / np.float32(2 * _NUDGE)
