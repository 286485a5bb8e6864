"""The state of interleaved slices, where each frame says much about the next slice's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distalign.breathing import couplings
from distalign.breathing.signals import PerSlice, correlation
from distalign.breathing.slice_set import STILL, SliceSet
from distalign.breathing.state_space import fit_state_space
from distalign.breathing.timeline import Timeline, predictability
from distalign.manifold.projections import append_components, next_component, procrustes_ascent

# Empirical, from development on phantoms and cines.
_COMPONENTS = 6
_AMPLITUDE_ITERATIONS, _LEAST_ITERATIONS, _MOST_ITERATIONS = 5, 10, 30  # of EM
_TICK_ITERATIONS = 30_000  # long scans pin the model down in fewer iterations
_MODEL_ERROR = 0.015  # the share of the variance of the model's state that is error, at best
_SHARED_FLOW, _SAME_FLOW, _SAME_AMPLITUDE = 0.5, 0.86, 0.7  # correlations
_JUMP_RATIO, _JUMP_CHANCE = 2.6, 10  # over the median; the second is for few frames


@dataclass(frozen=True)
class Smoothed:
    """What the state-space model makes of every frame."""

    state: PerSlice  # (frame, component)
    amplitude: PerSlice  # (frame,), of unit standard deviation over all slices
    variance: PerSlice  # (frame,), of that amplitude


def estimate(
    slices: SliceSet, timeline: Timeline, flow: sparse.bsr_array, main: np.ndarray
) -> Smoothed:
    """Fit amplitude alone from the (slice, feature, 1) projection `main`, then the whole state."""
    features = [own.values for own in slices.features]
    coupling = flow + slices.weighted(couplings.by_time(slices.features, timeline, lags=1))
    start = slices.projected(procrustes_ascent(coupling, main))
    alone = fit_state_space(features, start, timeline, _AMPLITUDE_ITERATIONS)
    seen = alone.mean[timeline.tick, 0]
    scale = seen.std() + 1e-12
    amplitude = (alone.mean[:, 0] - seen.mean()) / scale

    start = slices.projected(_first_guess(slices, timeline, amplitude, flow))
    iterations = np.clip(_TICK_ITERATIONS // timeline.length, _LEAST_ITERATIONS, _MOST_ITERATIONS)
    whole = fit_state_space(features, start, timeline, iterations)
    return Smoothed(
        slices.in_image_metric(timeline.at_frames(whole.mean)),
        timeline.at_frames(amplitude),
        timeline.at_frames(alone.covariance[:, 0, 0] / scale**2),
    )


def _first_guess(
    slices: SliceSet, timeline: Timeline, amplitude: np.ndarray, flow: sparse.bsr_array
) -> np.ndarray:
    """Projections to start from, given the (tick,) amplitude.

    Time alone cannot tell breathing from the same breathing shifted a little in phase in each
    slice, and prefers the shift that slows it down. So what follows from amplitude is fixed first.
    """
    bounded = 2 * np.tanh(amplitude / 2)
    powers = np.c_[bounded**2, bounded**3]
    projections = slices.no_projections()
    for signals in (amplitude[:, None], np.gradient(amplitude)[:, None], powers):
        projections = append_components(projections, slices.loadings(timeline.at_frames(signals)))
    coupling = flow + slices.weighted(couplings.by_time(slices.features, timeline, lags=2))
    while projections.shape[2] < _COMPONENTS:
        # A motion that neighbours plainly share, such as a heart's, is safer than time's guess.
        found = next_component(flow, projections)
        products, norms = _neighbours_flows(slices, found)
        if products.sum() <= _SHARED_FLOW * norms.sum():
            found = next_component(coupling, projections)
        projections = append_components(projections, found)
    return projections


def _neighbours_flows(slices: SliceSet, projection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For one component, the inner product of neighbours' flows, and the product of their norms."""
    pairs = zip(projection, slices.features, strict=True)
    flows = np.stack([p[:, 0].astype(np.float32) @ own.flows for p, own in pairs])
    norms = np.linalg.norm(flows, axis=1)
    return (flows[1:] * flows[:-1]).sum(axis=1), norms[1:] * norms[:-1]


def combined(
    timed: Smoothed,
    states: PerSlice,
    amplitude: PerSlice,
    slices: SliceSet,
    timeline: Timeline,
    main: np.ndarray,
) -> PerSlice | None:
    """The `timed` state beside the `states` found without time, weighted by their errors.

    The result is None if the times must be wrong. The slices that plainly move as a neighbour
    does are sure of their amplitude without time, and put the times to the test.
    """
    reliability = slices.reliability(amplitude)
    products, norms = _neighbours_flows(slices, main)
    alike = products > _SAME_FLOW * norms
    sure = (np.r_[alike, False] | np.r_[False, alike]) & (reliability > STILL)
    agreement = np.array(list(map(correlation, amplitude, timed.amplitude)))
    if (agreement[sure] < _SAME_AMPLITUDE).any() or _has_a_jump(timed.amplitude, timeline):
        return None
    state, other = np.concatenate(timed.state), np.concatenate(states)
    design, share = np.c_[state, np.ones(len(state))], reliability[timeline.slice_of, None]
    expected = design @ np.linalg.lstsq(design * share, other * share)[0]
    residual = share * (other - expected)
    difference = (residual**2).sum() / (((share * (other - other.mean(axis=0))) ** 2).sum() + 1e-30)
    weight = _MODEL_ERROR / max(difference, 2 * _MODEL_ERROR)
    # Jitter in the times makes amplitude less predictable, and the model's error greater.
    witnesses = sure[timeline.slice_of].astype(float)
    predicted = predictability(timeline, np.concatenate(amplitude), witnesses)
    if predicted and sure.sum() > len(sure) / 2:
        weight = max(weight, 2 * (1 - predicted) / (difference + 1e-9))
    if weight >= 1:
        return None
    both = np.c_[np.sqrt(1 - weight) * state, np.sqrt(weight) * (expected + residual)]
    return timeline.split(both)


def _has_a_jump(amplitude: PerSlice, timeline: Timeline) -> bool:
    """Whether amplitude jumps after some slice: then slices were not taken in the stated order."""
    earlier, later = timeline.pairs(1)
    joint, owner = np.concatenate(amplitude), timeline.slice_of[earlier]
    counts = np.bincount(owner)
    enough = counts >= counts.max() / 2
    jumps = np.bincount(owner, (joint[later] - joint[earlier]) ** 2)[enough] / counts[enough]
    ratio = max(_JUMP_RATIO, 1 + _JUMP_CHANCE / np.sqrt(counts.max()))
    return bool(jumps.max() > ratio * np.median(jumps))
