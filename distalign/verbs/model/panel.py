"""What the report shows of one modelled subject."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import binary_fill_holes

from distalign.data.subject import LONE_STACK
from distalign.manifold.sampling import evenly_spaced
from distalign.modelling.grid import Grid
from distalign.reporting.layers import MOST_VOXELS, anatomy, reduced_shape, scaled_map
from distalign.reporting.panel import Measure, Panel, Section
from distalign.reporting.planes import patient_space
from distalign.store.members import Member
from distalign.store.reading import loaded
from distalign.verbs.breath_titles import volume_titles
from distalign.verbs.model.settings import ModelSettings
from distalign.verbs.model.stored import StoredModel, variable_of
from distalign.verbs.stack.panel import BREATHING_MEASURES
from distalign.verbs.subject_result import FIGURES

_MOST_BINS = 10
_SKIN = 0.15  # of the greatest brightness
_WHITE_TRAVEL = 0.997  # a quantile
_WHITE_RESIDUAL = 30  # percent; the same in every report, so that a better fit looks darker
COMPUTED = "The pixels are computed from all frames, and none is an acquired frame."


def _sections(member: Member) -> dict[str, Section]:
    model = StoredModel.of(member)
    attributes, grid = model.whole.attrs, model.grid
    played = evenly_spaced(len(model.bins), _MOST_BINS)
    titles = volume_titles(loaded(model.whole[["volume_amplitude", "volume_direction"]]))
    cells = _reduced(grid, MOST_VOXELS / 2 / len(played))
    still = grid.resampled(model.midposition, _reduced(grid, MOST_VOXELS / 2))
    travel, residual, busiest = _maps(model, cells)
    farthest = float(np.ceil(np.quantile(travel, _WHITE_TRAVEL)))
    view: dict[str, Any] = {
        "space": patient_space(grid.shape, grid.affine, "zyx"),
        "layers": [
            anatomy("Mid-position", still[None]),
            anatomy("Moved by the model", np.stack([*_moved(model, cells, model.bins[played])])),
            scaled_map("Motion", travel[None], farthest, unit=" mm", hidden=True),
            scaled_map("Left unexplained", residual[None], _WHITE_RESIDUAL, unit="%", hidden=True),
        ],
        "steps": [titles[number] for number in played],
        "start": np.rint((busiest - grid.origin) / grid.spacing).tolist(),
    }
    about = {name: attributes[name] for name in ("quality", "notes")}
    return {LONE_STACK: about | {"warnings": [COMPUTED], "view": view}}


def _reduced(grid: Grid, most: float) -> Grid:
    """One with at `most` so many voxels, that fills the same box to within half a voxel."""
    spacing = grid.spacing * max(grid.shape) / max(reduced_shape(grid.shape, most))
    depth, rows, cols = (max(round(side * grid.spacing / spacing), 1) for side in grid.shape)
    origin = grid.corners().mean(axis=0) - spacing * (np.array([depth, rows, cols]) - 1) / 2
    return Grid((depth, rows, cols), spacing, origin)


def _moved(model: StoredModel, cells: Grid, states: np.ndarray) -> Iterator[np.ndarray]:
    """The image in each state. Fields are inverted on the motion's cells, which is near enough."""
    coarse = model.motion.grid
    nodes, points = (one.points().astype(np.float32) for one in (coarse, cells))
    for coefficients in states:
        backward = model.motion.origins(nodes, coefficients).astype(np.float32) - nodes
        yield model.grid.sampled(model.midposition, points + coarse.resampled(backward, cells))


def _maps(model: StoredModel, cells: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far tissue moves in a breath, the percentage unexplained, and where most moves."""
    motion, image = model.motion, np.abs(model.grid.resampled(model.midposition, cells))
    breath = np.linalg.norm(motion.field(motion.extremes[1] - motion.extremes[0]), axis=-1)
    # Air has no motion that could be seen, so its field is only a guess.
    body = binary_fill_holes(image > _SKIN * image.max(), axes=(1, 2))
    travel, residual = (
        motion.grid.resampled(one, cells) * body
        for one in (breath, 100 * variable_of(model.whole, "residual"))
    )
    weights = (image * travel**2).ravel() + 1e-30
    return travel, residual, np.average(cells.points().reshape(-1, 3), axis=0, weights=weights)


PANEL = Panel(
    "model",
    __package__,
    _sections,
    (
        Measure("unexplained", "unexplained", "%", decimals=0),
        Measure("folded", "tissue folded", "%", decimals=2),
        *BREATHING_MEASURES,
    ),
    ModelSettings,
    (*FIGURES, "unexplained", "folded"),
)
