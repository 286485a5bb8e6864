"""The default method. `docs/method.md` has its equations.

Optical flow and Hungarian matching couple the slices in one weighted alignment. Where slices were
interleaved, a state-space model refines the result. Calibration puts the slices on one scale.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from distalign.breathing import couplings, interleaved
from distalign.breathing.calibration import RELIABLE, calibrate, shifted
from distalign.breathing.estimate import Estimate
from distalign.breathing.head_foot import (
    footward_anchor,
    head_foot_part,
    inhaling_sign,
    with_own_motion,
)
from distalign.breathing.signals import PerSlice, linear_fit, standardised
from distalign.breathing.slice_set import SliceSet
from distalign.breathing.through_plane import is_axial
from distalign.breathing.timeline import VerifiedTimes, verify_times
from distalign.manifold.projections import append_components, next_component, procrustes_ascent
from distalign.manifold.signs import skewness_sign

# Empirical, from development on phantoms and cines.
_FLOW_COMPONENTS, _MATCHED_COMPONENTS, _STORED_COMPONENTS = 3, 2, 8
_MATCHING_WEIGHT = 0.05  # small, since matching has more partners and is blind to faintness
_ANCHOR_WEIGHT, _TRACE_WEIGHT = 0.1, 3  # beside the couplings; beside a slice's own motion
_UNANCHORED = 0.3  # the weight, at the start, of what the couplings alone gave
_OWN_SHARE = 0.7  # of a clear slice's amplitude, beside the state-space model's


def estimate(slices: SliceSet, trace: PerSlice | None = None) -> Estimate:
    """The state of every frame. `trace` is a belt's or navigator's value at each, or NaN."""
    flow = slices.weighted(couplings.by_flow(slices.features))
    main = next_component(flow, slices.no_projections())
    main *= inhaling_sign(slices, _amplitudes(slices, main))
    anchor = footward_anchor(slices, flow, main)
    head_foot = bool(anchor.any())
    if trace is not None:
        anchor = anchor + _TRACE_WEIGHT * slices.loadings(list(map(_known_part, trace)))
    if anchor.any():
        # Handed on from slice to slice alone, breathing can turn into the heartbeat and back, and
        # come out with the other sign.
        start = anchor[..., None] + _UNANCHORED * main
        main = procrustes_ascent(flow, start, anchor=_ANCHOR_WEIGHT * anchor)
    rough = _amplitudes(slices, main)
    times = verify_times(slices.times, rough, slices.reliability(rough))

    projections = _aligned(slices, flow, main, _ANCHOR_WEIGHT / 2 * anchor)
    amplitude = _amplitudes(slices, projections)
    others = (own[:, 1:] for own in slices.projected(projections))
    state = slices.in_image_metric([np.c_[pair] for pair in zip(amplitude, others, strict=True)])

    model_variance = None
    if times and times.dense and times.timeline.interleaved():
        timed = interleaved.estimate(slices, times.timeline, flow, main)
        if both := interleaved.combined(timed, state, amplitude, slices, times.timeline, main):
            fitted = linear_fit(np.concatenate(both), np.concatenate(timed.amplitude))
            state, amplitude, model_variance = both, times.timeline.split(fitted), timed.variance
        else:
            times = None
    return _calibrated(slices, state, amplitude, head_foot, model_variance, times, trace)


def _calibrated(
    slices: SliceSet,
    state: PerSlice,
    amplitude: PerSlice,
    head_foot: bool,
    model_variance: PerSlice | None,
    times: VerifiedTimes | None,
    trace: PerSlice | None,
) -> Estimate:
    """On one scale. `model_variance` is the state-space model's, if the amplitude is too."""
    if head_foot:
        amplitude = head_foot_part(slices, state, amplitude)
    shown = amplitude
    if model_variance is not None:
        # What each slice's own pixels show of it: smoothing has hidden the errors in the rest.
        shown = [linear_fit(f.values, z) for f, z in zip(slices.features, amplitude, strict=True)]
    if not is_axial(slices.affine):  # motion through the plane is measured too roughly to help
        shown = list(map(with_own_motion, shown, slices.footward))
    own = list(map(standardised, shown))
    reliability = slices.reliability(own)
    gains = calibrate(slices, own, times, trace)
    new = gains.applied(own)
    if model_variance is not None:
        new = _with_model(new, amplitude, np.flatnonzero(reliability > RELIABLE))
    state = _principal_components(shifted(state, amplitude, new, reliability))
    if model_variance is None:
        new = [r * z for r, z in zip(reliability, new, strict=True)]
    return Estimate(state, new, own, gains, head_foot, model_variance)


def _with_model(own: PerSlice, model: PerSlice, clear: np.ndarray) -> PerSlice:
    """The model's amplitudes, less the slow errors that the `clear` slices' own ones show."""
    if len(clear) < 2:
        return model
    lines = np.array([np.polyfit(model[n], own[n], 1) for n in clear])
    gains, offsets = (np.interp(range(len(model)), clear, values) for values in lines.T)
    new = [gain * z + offset for z, gain, offset in zip(model, gains, offsets, strict=True)]
    for n in clear:
        new[n] += _OWN_SHARE * (own[n] - new[n])
    return new


def _known_part(values: np.ndarray) -> np.ndarray:
    known, result = np.isfinite(values), np.zeros(len(values))
    if known.any():
        result[known] = standardised(values[known])
    return result


def _amplitudes(slices: SliceSet, projections: np.ndarray) -> PerSlice:
    return [standardised(own[:, 0]) for own in slices.projected(projections)]


def _aligned(
    slices: SliceSet, flow: sparse.bsr_array, projections: np.ndarray, anchor: np.ndarray
) -> np.ndarray:
    """Projections: first the motions that neighbours share, then what matching shows besides."""
    while projections.shape[2] < _FLOW_COMPONENTS:
        projections = append_components(projections, next_component(flow, projections))
    projections = procrustes_ascent(flow, projections, anchor=anchor)
    for _ in range(_MATCHED_COMPONENTS):
        states = slices.in_image_metric(slices.projected(projections))
        matching = slices.weighted(couplings.by_matching(slices.features, states))
        both = flow + _MATCHING_WEIGHT * matching
        projections = append_components(projections, next_component(both, projections))
        projections = procrustes_ascent(both, projections, anchor=anchor)
    return projections


def _principal_components(states: PerSlice) -> PerSlice:
    """The states on their leading principal axes, scaled so that the first has unit variance."""
    joint = np.concatenate(states)
    centre = joint.mean(axis=0)
    power, axes = np.linalg.eigh(np.cov(joint.T))
    axes = axes[:, ::-1][:, :_STORED_COMPONENTS] / np.sqrt(power[-1] + 1e-30)
    axes *= skewness_sign((joint - centre) @ axes)
    return [(state - centre) @ axes for state in states]
