"""A navigator slice as evidence of the breathing state.

It shows one place throughout the scan, so its features mean the same at the frames of every slice.
Whatever of the state they predict is taken from them, which removes each slice's own gain and
offset. What they do not predict, such as the heartbeat, comes from the slice's own pixels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from distalign.breathing.analysis import analyse
from distalign.breathing.calibration import RELIABLE
from distalign.breathing.calibration.gains import Gains
from distalign.breathing.estimate import Estimate
from distalign.breathing.settings import StateSettings
from distalign.breathing.signals import PerSlice
from distalign.breathing.slice_set import SliceSet
from distalign.data.stack import Stack

# Empirical, from development on phantoms.
_RATES, _RIDGE = 2, 1e-3  # the features whose rate counts too; of the features' variance
_LEAST_FRAMES, _LEAST_EXPLAINED = 4, 0.6  # of a slice; of the amplitudes' variance within slices
_LEAST_VARIANCE = 1e-4
_OWN_AMPLITUDE, _OWN_STATE = 0.5, 0.7  # the shares that are kept of what a slice shows besides


@dataclass(frozen=True)
class Navigated:
    """What a navigator shows at the instant of each of its stack's frames."""

    features: np.ndarray  # (slice, frame, feature); NaN where it does not cover the frame
    checksum: int  # of its pixels


def navigated(stack: Stack) -> Navigated | None:
    """None if the stack has no navigator."""
    if not (stack.navigator and (block := stack.navigator_block)):
        return None
    from scipy.interpolate import Akima1DInterpolator  # slow to import

    (pixels,), place = block.load(), stack.navigator.place
    analysis = analyse(
        pixels, np.zeros(len(pixels), np.uint8), 0, stack.navigator.affine, StateSettings()
    )
    if analysis.moving is None or len(analysis.frames) < _LEAST_FRAMES:
        return Navigated(np.full((*place.shape, 1), np.nan), analysis.checksum)
    usable, values = np.zeros(len(pixels), bool), analysis.moving.features.values
    usable[analysis.frames] = True
    # Akima's spline is local, so a pause in the scan disturbs only the frames beside it.
    spline = Akima1DInterpolator(analysis.frames, values, method="makima")
    at = np.nan_to_num(place)
    features = np.dstack([spline(at), spline(at, 1)[..., :_RATES]])
    covered = (
        np.isfinite(place) & usable[np.floor(at).astype(int)] & usable[np.ceil(at).astype(int)]
    )
    return Navigated(np.where(covered[..., None], features, np.nan), analysis.checksum)


def with_navigator(estimate: Estimate, slices: SliceSet, seen: Navigated) -> Estimate | None:
    """The estimate on the navigator's scale, or None if that does not follow the slices."""
    features = [
        seen.features[n, frames] for n, frames in zip(slices.numbers, slices.frames, strict=True)
    ]
    values = [np.c_[pair] for pair in zip(estimate.amplitude, estimate.state, strict=True)]
    reliability = slices.reliability(estimate.own)
    covered = [np.isfinite(own[:, 0]) for own in features]
    enough = np.array([own.sum() >= _LEAST_FRAMES for own in covered])
    clear = np.flatnonzero(enough & (reliability > RELIABLE))
    if not len(clear) or not enough.all():
        return None
    weights, explained = _common_fit(
        *([own[n][covered[n]] for n in clear] for own in (features, values))
    )
    if explained < _LEAST_EXPLAINED:
        return None
    centre = np.nanmean(np.concatenate(features), axis=0)
    predicted = [(own - centre) @ weights for own in features]

    # Where the navigator is silent, the slice's pixels say what it would have shown.
    common = [
        np.where(known[:, None], shown, _fitted(own[:, :2], shown, known))
        for shown, own, known in zip(predicted, values, covered, strict=True)
    ]
    shares = np.outer(reliability, [_OWN_AMPLITUDE] + [_OWN_STATE] * estimate.state[0].shape[1])
    joined = [
        shown + share * (own - _fitted(shown, own, known))
        for shown, share, own, known in zip(common, shares, values, covered, strict=True)
    ]
    amplitude = [own[:, 0] for own in joined]
    misfit = (
        np.mean([np.nanvar(amplitude[n] - predicted[n][:, 0]) for n in clear]) + _LEAST_VARIANCE
    )
    lines = np.array(
        [np.polyfit(z, own, 1) for z, own in zip(estimate.own, amplitude, strict=True)]
    )
    gains = Gains(lines, block_diag(*(misfit / own.sum() * np.eye(2) for own in covered)))
    return replace(
        estimate,
        state=[own[:, 1:] for own in joined],
        amplitude=amplitude,
        gains=gains,
        model_variance=[
            np.where(known, misfit, 1 - share + misfit)
            for known, share in zip(covered, reliability, strict=True)
        ],
    )


def _common_fit(features: PerSlice, values: PerSlice) -> tuple[np.ndarray, float]:
    """One linear map for all slices, less their means; and the share of column 0 explained."""
    x, y = (np.concatenate([own - own.mean(axis=0) for own in each]) for each in (features, values))
    normal = x.T @ x
    weights = np.linalg.solve(
        normal + (_RIDGE * np.diag(normal).mean() + 1e-30) * np.eye(len(normal)), x.T @ y
    )
    return weights, float(1 - (y - x @ weights)[:, 0].var() / (y[:, 0].var() + 1e-30))


def _fitted(given: np.ndarray, wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The affine function of `given` that is nearest to `wanted` in the `known` rows."""
    design = np.c_[np.ones(len(given)), given]
    return design @ np.linalg.lstsq(design[known], wanted[known], rcond=1e-3)[0]
