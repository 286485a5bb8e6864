"""One scale of amplitude for all of a subject's stacks.

Each stack measures its breath from its own end-exhale, which drifts between them. Where two
overlap, they are in the same state when they show the same picture. Otherwise their breaths are
taken to be equal.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from distalign.breathing.state import BreathingState, Joined
from distalign.breathing.through_plane import is_axial
from distalign.data.geometry import from_coarse, spacing
from distalign.data.stack import Stack
from distalign.motion.appearance import shrink_factor

# Empirical, from development on phantoms and a real chest.
_LEVELS, _ENDS, _NEAR = 14, (0.04, 0.96), 0.06  # a count; quantiles; a share of a breath
_POINT_MM, _BLUR = 6.0, 0.5  # the second is in the wider spacing of the slices
_LEAST_OVERLAP, _LEAST_AGREEMENT = 0.1, 0.6  # of the change with breathing; its correlation
_MOST_RATIO, _BETWEEN = 2.0, 10  # between the breaths of two stacks; steps between two levels


def on_one_scale(states: Sequence[BreathingState], stacks: Sequence[Stack]) -> list[BreathingState]:
    """The states, with the amplitudes of the stack that sees the diaphragm best."""
    if len(states) == 1:
        return list(states)
    first = min(
        range(len(states)),
        key=lambda k: (states[k].scale.domes.greater is None, is_axial(stacks[k].affine)),
    )
    return [
        state
        if k == first
        else _rescaled(state, *_line(state, stack, states[first], stacks[first]))
        for k, (state, stack) in enumerate(zip(states, stacks, strict=True))
    ]


def _rescaled(state: BreathingState, gain: float, offset: float, how: Joined) -> BreathingState:
    unit, doubt = gain * state.scale.mm_per_unit, state.uncertainty
    return replace(
        state,
        amplitude=(gain * state.amplitude + offset).astype(np.float32),
        scale=replace(
            state.scale, mm_per_unit=unit, exhaled=state.scale.exhaled - offset / (unit or 1)
        ),
        uncertainty=replace(
            doubt,
            likeliest=gain * doubt.likeliest + offset,
            draws=gain * doubt.draws,
            noise_sd=gain * doubt.noise_sd,
        ),
        joined=how,
    )


def _line(
    state: BreathingState, stack: Stack, standard: BreathingState, its_stack: Stack
) -> tuple[float, float, Joined]:
    """The gain and offset that take a stack's amplitudes to the standard's."""
    if min(state.breath_mm, standard.breath_mm) <= 0:
        return 1, 0, Joined.BY_BREATHS
    by_breaths = standard.breath_mm / state.breath_mm
    blur_mm = _BLUR * max(spacing(one.affine)[0] for one in (stack, its_stack))
    levels, volumes, affine = _volumes(state, stack, blur_mm)
    its_levels, its_volumes, its_affine = _volumes(standard, its_stack, blur_mm)

    # The standard's voxels that lie in this stack too.
    every = np.maximum(_POINT_MM // spacing(its_affine), 1).astype(int)
    kept = tuple(slice(None, None, step) for step in every)
    index = np.indices(its_volumes.shape[1:])[:, *kept].reshape(3, -1)
    index = (np.linalg.inv(affine) @ its_affine @ [*index[::-1], np.ones(index.shape[1])])[2::-1]
    inside = ((index.T > -0.5) & (np.array(volumes.shape[1:]) - 0.5 > index.T)).all(axis=1)
    theirs = its_volumes[:, *kept].reshape(len(its_levels), -1)
    change = theirs.var(axis=0)
    if change[inside].sum() <= _LEAST_OVERLAP * change.sum():
        return by_breaths, 0, Joined.BY_BREATHS
    theirs = theirs[:, inside]
    ours = np.array(
        [ndimage.map_coordinates(v, index[:, inside], order=1, mode="nearest") for v in volumes]
    )

    one, other = (own[-1] - own[0] for own in (ours, theirs))
    agreement = one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-30)
    if agreement < _LEAST_AGREEMENT:
        return by_breaths, 0, Joined.CONTRARY if agreement < 0 else Joined.BY_BREATHS
    gain, offset = _best_line(levels, its_levels, _unlikeness(ours, theirs), by_breaths)
    return gain, offset, Joined.BY_PICTURES


def _unlikeness(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """(level, level) one less the correlation of (level, point) values, where both change."""
    weights = ours.std(axis=0) * theirs.std(axis=0)
    one, other = (
        (own - np.average(own, axis=1, weights=weights)[:, None]) * np.sqrt(weights)
        for own in (ours, theirs)
    )
    return 1 - one @ other.T / np.outer(*(np.linalg.norm(own, axis=1) for own in (one, other)))


def _best_line(
    levels: np.ndarray, its_levels: np.ndarray, costs: np.ndarray, gain: float
) -> tuple[float, float]:
    """Through the pairs of levels that are each other's best match, or nearly."""
    fine = ndimage.zoom(costs, _BETWEEN, order=3)
    rows, cols = (
        np.linspace(own[0], own[-1], n)
        for own, n in zip((levels, its_levels), fine.shape, strict=True)
    )
    across, down = fine.argmin(axis=1), fine.argmin(axis=0)
    pairs = np.r_[np.c_[np.arange(len(rows)), across], np.c_[down, np.arange(len(cols))]]
    # A level that only one stack reached is matched to the other's last, which says nothing.
    inner = ((pairs > 0) & (pairs < np.array(fine.shape) - 1)).all(axis=1)
    pairs = pairs[inner] if inner.sum() > 1 else pairs
    x, y = rows[pairs[:, 0]], cols[pairs[:, 1]]
    gain = float(np.clip(y.std() / (x.std() + 1e-30), gain / _MOST_RATIO, gain * _MOST_RATIO))
    return gain, float(np.median(y - gain * x))


def _volumes(
    state: BreathingState, stack: Stack, blur_mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evenly spaced amplitudes, (level, slice, row, col) thumbnails at them, and their affine."""
    ends = np.quantile(state.amplitude[state.valid & state.known[:, None]], _ENDS)
    levels, factor = np.linspace(ends[0], ends[1], _LEVELS), shrink_factor(*stack.shape[2:])
    shape = next(iter(state.slices.values())).appearance.mean.shape
    volumes = np.zeros((len(levels), stack.shape[0], *shape), np.float32)
    for number, own in state.slices.items():
        amplitude = state.amplitude[number, state.valid[number]]
        weights = softmax(
            -(((levels[:, None] - amplitude) / (_NEAR * state.breath_mm)) ** 2) / 2, axis=1
        )
        scores = (weights @ own.appearance.scores).astype(np.float32)
        volumes[:, number] = own.level * (
            own.appearance.mean + np.tensordot(scores, own.appearance.modes, 1)
        )
    affine = stack.affine @ from_coarse(factor, factor, 1)
    steps = spacing(affine)
    sigmas = np.sqrt(np.maximum(blur_mm**2 - (_BLUR * steps) ** 2 / 2, 0)) / steps
    return (
        levels,
        ndimage.gaussian_filter(volumes, sigmas, mode="nearest", axes=(1, 2, 3), truncate=2.5),
        affine,
    )
