"""Gauss-Newton steps on what belongs to the fields, to a shot, or to a slice."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import gaussian_filter1d

from distalign.modelling.level import Equations, Fields, Level
from distalign.modelling.variation import add_laplacian, conjugate_gradients, degree, diffusivity

# Empirical, from development on phantoms, a real chest and real livers.
_FIELD_VARIATION, _FIELD_ROUNDING, _FIELD_STEPS = 0.8, 0.02, 25  # the second is a strain
_INDEPENDENT_SHARE = 0.05  # of a picture's pixels, since errors of the model are smooth
_COEFFICIENT_SDS = (0.2, 0.3)  # about the signals, whose own SDs are 1
_MOST_FLICKER, _NEIGHBOURS = 0.5, 1.5  # the second is the SD of a Gaussian, in slices


def refined_fields(fields: Fields, equations: Iterable[Equations]) -> Fields:
    """After a step under total variation, which lets organs slide."""
    values, cell = np.moveaxis(fields.values, -1, 0).copy(), fields.grid.spacing
    blocks, rhs = (sum(parts[1:], parts[0]) for parts in zip(*equations, strict=True))
    links = diffusivity(values, _FIELD_VARIATION / cell, _FIELD_ROUNDING * cell)

    def matrix(step: np.ndarray) -> np.ndarray:
        seen = np.einsum("ijn,jn->in", blocks, step.reshape(len(blocks), -1))
        return add_laplacian(step, links, seen.reshape(step.shape))

    diagonal = np.einsum("iin->in", blocks).reshape(values.shape) + degree(links)
    rhs = add_laplacian(-values, links, rhs.reshape(values.shape))
    values += conjugate_gradients(matrix, rhs, diagonal, _FIELD_STEPS)
    return Fields(fields.grid, np.moveaxis(values, 0, -1).copy())


def refine_coefficients(level: Level, fields: Fields, rescale: bool = False) -> None:
    """Each shot's of one stack, about its signals. `rescale` frees the stack's own scale too."""
    precision, lines, weights = np.array(_COEFFICIENT_SDS) ** -2, [], []
    designs = [np.c_[np.ones(len(own.signals)), own.signals[:, 0]] for own in level.slices]
    equations = level.shot_equations(fields)
    for own, design, (matrix, rhs) in zip(level.slices, designs, equations, strict=True):
        weights.append(matrix[:, 0, 0].mean() + 1e-9)
        matrix = _INDEPENDENT_SHARE * matrix[:, :-1, :-1] + np.diag(precision)
        rhs = _INDEPENDENT_SHARE * rhs[:, :-1] + precision * (own.signals - own.coefficients)
        own.coefficients = own.coefficients + np.linalg.solve(matrix, rhs[..., None])[..., 0]
        lines.append(np.linalg.lstsq(design, own.coefficients - own.signals)[0])
    # A slice's gain and offset trade against its own part of the fields and the anatomy, unless
    # they differ from its neighbours'. The rest stays as the breathing state calibrated it.
    shared = gaussian_filter1d(lines, _NEIGHBOURS, axis=0)
    scale = 1 + rescale * np.average(np.array(lines)[:, 1, 0], weights=weights)
    for own, design, line in zip(level.slices, designs, shared, strict=True):
        own.coefficients = scale * (own.coefficients - design @ line)
        own.signals = scale * own.signals


def refine_gains(level: Level, fields: Fields) -> None:
    """Each shot's brightness. That of a slice trades against the anatomy, so it stays."""
    changes = [
        np.clip(rhs[:, -1] / (matrix[:, -1, -1] + 1), -_MOST_FLICKER, _MOST_FLICKER)
        for matrix, rhs in level.shot_equations(fields)
    ]
    level.brighten([np.exp(change.mean() - change) for change in changes])
