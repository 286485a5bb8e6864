"""What neighbouring slices say of each other's breaths, by looking at the same places in both."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.breathing.calibration.gains import Gains, of_each
from distalign.breathing.signals import PerSlice
from distalign.breathing.slice_set import SliceSet
from distalign.data.geometry import spacing
from distalign.motion.appearance import blurred, shrunk

# Empirical, from development on phantoms and cines.
_PIXEL_MM, _SIGMA_MM = 7.0, 6.0
_AGREEMENT_POWER = 8  # flows that differ by more than some 25% soon count for nothing
_SLOPE_PER_MM, _SLOPE_LENGTH_MM = 0.005, 25.0  # the SD of the slope of the log of the motion
_RATIO_SD, _UNLIKE_SD, _LEAST_AGREEMENT = 0.02, 0.25, 0.05
_LEAST_MISFIT, _STEP_SHARE = 0.05, 0.1


@dataclass(frozen=True)
class Neighbours:
    """Every array is (pair,), for each moving slice and the next. Units are the slices' SDs."""

    apart_mm: np.ndarray
    log_ratio: np.ndarray  # of the later slice's motion to the earlier's
    agreement: np.ndarray  # of their flows, from -1 to 1
    step: np.ndarray  # the amplitude that best turns the earlier mean picture into the later
    step_misfit: np.ndarray  # what that leaves unexplained, as a squared amplitude


def compare_neighbours(slices: SliceSet, signals: PerSlice) -> Neighbours:
    """Compare how neighbours respond to their standardised (frame,) amplitudes."""
    pixel_mm = slices.factor * spacing(slices.affine)[1:].max()
    factor = slices.coarsening(_PIXEL_MM)
    sigma, pictures = _SIGMA_MM / (factor * pixel_mm), []
    for own, z in zip(slices.slices, signals, strict=True):
        weights = (z / len(z)).astype(np.float32)
        change = np.tensordot(weights @ own.appearance.denoised, own.appearance.modes, 1)
        flow = np.tensordot(weights @ own.registration.coefficients, own.registration.modes, 1)
        pictures.append(
            shrunk(np.stack([own.level * own.appearance.mean, own.level * change, *flow]), factor)
        )
    stacked = np.stack(pictures)
    mean, change, flow = stacked[:, 0], stacked[:, 1], stacked[:, 2:]

    shown = np.sqrt(blurred(change**2, sigma))
    power = (flow**2).sum(axis=1) + 1e-9
    both = shown[1:] * shown[:-1]
    cosine = (flow[1:] * flow[:-1]).sum(axis=1) / np.sqrt(power[1:] * power[:-1])
    ratios = np.log(power[1:] / power[:-1]) / 2
    log_ratio = _mean(ratios, both * np.maximum(cosine, 0) ** _AGREEMENT_POWER)
    for _ in range(2):
        # This is the cosine again, and smaller where the ratio is not the common one.
        near = cosine / np.cosh(ratios - log_ratio[:, None, None])
        log_ratio = _mean(ratios, both * np.maximum(near, 0) ** _AGREEMENT_POWER)

    mean, change = blurred(mean, sigma), blurred(change, sigma)
    shared, difference = (change[1:] + change[:-1]) / 2, np.diff(mean, axis=0)
    weights = np.maximum(blurred(change[1:] * change[:-1], sigma), 0) ** 0.5
    size = _mean(shared**2, weights) + 1e-30
    step = _mean(shared * difference, weights) / size
    return Neighbours(
        apart_mm=np.diff(slices.numbers) * spacing(slices.affine)[0],
        log_ratio=log_ratio,
        agreement=_mean(near, both),
        step=step,
        step_misfit=_mean(difference**2, weights) / size - step**2,
    )


def by_motion(logs: Gains, pairs: Neighbours, used: np.ndarray) -> Gains:
    """Neighbours move alike, so the ratio of their motions is that of their gains.

    `logs` holds the logarithms of the gains. Anatomy adds to the ratios a slope that varies
    smoothly: a Gaussian process with a Matérn 3/2 kernel. `used` is (pair,).
    """
    slope = _SLOPE_PER_MM * np.minimum(pairs.apart_mm, _SLOPE_LENGTH_MM)
    at = np.cumsum(pairs.apart_mm)
    distance = np.abs(at[:, None] - at) / _SLOPE_LENGTH_MM
    unlike = 1 / np.maximum(pairs.agreement, _LEAST_AGREEMENT) - 1
    noise = np.outer(slope, slope) * (1 + distance) * np.exp(-distance)
    noise += np.diag(_RATIO_SD**2 + (_UNLIKE_SD * unlike) ** 2)
    design = of_each(np.diff(np.eye(len(used) + 1), axis=0), np.zeros(1))
    return logs.observed(design[used], pairs.log_ratio[used], noise[np.ix_(used, used)])


def by_anatomy(prior: Gains, pairs: Neighbours, used: np.ndarray) -> Gains:
    """At one amplitude, anatomy steps from slice to slice by much the same on both sides of each.

    What the mean pictures step by besides is the difference of their offsets.
    """
    own = np.eye(len(used) + 1)
    anatomy = of_each(pairs.step[:, None] * (own[1:] + own[:-1]) / 2, own[:-1] - own[1:])
    rough = pairs.step_misfit + _LEAST_MISFIT + _STEP_SHARE * pairs.step**2
    both = used[1:] & used[:-1]
    design, shape = np.diff(anatomy, axis=0)[both], (rough[1:] + rough[:-1])[both] / 2
    return prior.observed_robustly(design, np.zeros(len(design)), shape)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=(1, 2), dtype=float) / (weights.sum(axis=(1, 2)) + 1e-30)
