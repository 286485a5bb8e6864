"""Tells a patch's misplacement from motion of all that it shows.

The pixels cannot: a rigid part may be moved from any mode of motion into the corrections, and
every patch fits as well as before. Two things decide. A tracker's errors do not follow the motion,
and a part of the picture that can be still probably is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import fft

from distalign.fusion.registration.factors import Factors
from distalign.fusion.registration.rigid import spread

_ROUNDS = 40
_FOUND = 0.1  # of a state's variance
_INDEPENDENT = 600  # the blocks together count as so many independent ones
_NEARLY_STILL, _STILL = 0.5, 0.1  # pixels; the first is narrowed to the second
_QUIET = 0.1  # the share of the picture that shows how still anything in it is
_WILD = 3  # standard deviations, beyond which none of a patch's errors is like the others'
_SWAY = 4  # the whole may move so many times as far as that part


class Split(NamedTuple):
    errors: np.ndarray  # (patch, number): the corrections proper
    sway: np.ndarray  # the same shape: slow motion of the whole scene, which no mode holds
    quiet: float  # pixels: the RMS motion of the stillest part of the scene


def split(fit: Factors, tracked: bool) -> Split:
    """Take the motion out of the corrections.

    Where nothing is still, the whole scene may sway. Patches that are not `tracked` have no errors
    that could be independent of the motion.
    """
    corrections, loadings = _without_modes(fit, tracked)
    sway = np.zeros_like(corrections)
    motion = (loadings**2).sum(axis=1) + fit.own_variance.repeat(fit.pivots.axes)
    quiet = fit.quantile(motion, _QUIET) ** 0.5
    if tracked:
        sway = np.apply_along_axis(_slow_part, 0, corrections, _SWAY * quiet)
    return Split(corrections - sway, sway, quiet)


def _without_modes(fit: Factors, tracked: bool) -> tuple[np.ndarray, np.ndarray]:
    """The corrections and (block x direction, mode) loadings, with rigid parts moved between them.

    Stillness is a Geman-McClure loss on each direction's motion, narrowed gradually.
    """
    corrections, fields = fit.corrections, fit.rigid_fields()
    # A mode whose states are mostly uncertainty has found no motion.
    power, turn = np.linalg.eigh(fit.state.T @ fit.state / len(corrections))
    turn, scale = turn[:, power > _FOUND], np.sqrt(power[power > _FOUND])
    (patches, numbers), modes = corrections.shape, len(scale)
    state = fit.state @ turn / scale
    loadings = (fit.directions @ fit.modes @ turn).reshape(len(fields), modes) * scale
    if not modes:
        return corrections, loadings
    at_pivots = np.linalg.inv(fit.pivots.about_origin(corrections))
    design = np.einsum("pab,pm->pabm", at_pivots, state).reshape(patches, numbers, -1)
    unsure = modes / np.maximum(fit.evidence.ravel(), 1e-9)
    own = fit.own_variance.repeat(fit.pivots.axes)
    counts = _INDEPENDENT * fit.shown.ravel() / (fit.shown.sum() + 1e-9)
    moved, weights = np.zeros((numbers, modes)), np.zeros(len(fields))
    for width in np.geomspace(_NEARLY_STILL, _STILL, _ROUNDS):
        normal = np.kron(fields.T * weights @ fields, np.eye(modes)) + 1e-6 * np.eye(moved.size)
        rhs = (fields.T * weights @ loadings).ravel()
        if tracked:
            both = np.concatenate([design, corrections[..., None]], axis=2)
            both = _independent(both, corrections + design @ moved.ravel())
            normal += both[:, :-1].T @ both[:, :-1]
            rhs += both[:, :-1].T @ both[:, -1]
        moved = -np.linalg.solve(normal, rhs).reshape(moved.shape)
        motion, still = ((loadings + fields @ moved) ** 2).sum(axis=1) + own, unsure + width**2
        weights = counts * still / (still + motion) ** 2
    return corrections + design @ moved.ravel(), loadings + fields @ moved


def _independent(rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """(patch, number, ...) rows of a regression, weighted so that these errors are white.

    A tracker may drift, and a few of its errors may be far larger than the rest.
    """
    memory = (errors[1:] * errors[:-1]).sum() / ((errors**2).sum() + 1e-12)
    rows, errors = rows[1:] - memory * rows[:-1], errors[1:] - memory * errors[:-1]
    usual = spread(errors) ** 2 + 1e-4
    variance = usual * np.maximum((errors**2 / usual).max(axis=1, keepdims=True) / _WILD**2, 1)
    return (rows / np.sqrt(variance)[..., None]).reshape(-1, rows.shape[2])


def _slow_part(series: np.ndarray, likely: float) -> np.ndarray:
    """Wiener's estimate of a slow signal in white noise, whose RMS size is about `likely`.

    It is averaged over a family of low-pass spectra, by their likelihoods (Whittle, 1953).
    """
    count, spectrum = len(series), fft.dct(series, norm="ortho")
    corners = np.geomspace(1, max(count / 4, 1), 16)[:, None, None]
    ratios = np.geomspace(0.1, 1e5, 28)[:, None]  # of the signal's peak to the noise
    signals = (ratios / (1 + (np.arange(count) / corners) ** 4)).reshape(-1, count)
    noises = (spectrum**2 / (1 + signals)).mean(axis=1) + 1e-12
    costs = count * np.log(noises) + np.log1p(signals).sum(axis=1)
    variances = noises * signals.mean(axis=1)
    odds = np.exp((costs.min() - costs) / 2) * np.sqrt(np.minimum(variances / likely**2, 1))
    capped = signals * np.minimum(likely**2 / variances, 1)[:, None]
    gain = np.average(capped / (1 + signals), axis=0, weights=odds)
    return fft.idct(spectrum * gain, norm="ortho")
