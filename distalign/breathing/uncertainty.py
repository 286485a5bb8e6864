"""How wrong the amplitudes may be, from what the fit did not use.

A frame's error has two parts. Its own is measured on held-out pixels: one half of them says how
far the other half was out. Its slice's gain and offset add the rest, whose uncertainty has grown
with all that the calibration could not fit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.breathing.calibration import RELIABLE
from distalign.breathing.estimate import Estimate
from distalign.breathing.head_foot import plainness
from distalign.breathing.signals import PerSlice, correlation, linear_fit
from distalign.breathing.slice_set import SliceSet

_DRAWS = 24  # which give an error to about 5%
_SHARED_ERROR = 3.0  # empirical: the halves share most of an error that the heart or the wall adds


@dataclass(frozen=True)
class Uncertainty:
    """The true amplitude of a frame is `likeliest + draws @ [own, 1] + noise_sd * a normal`."""

    likeliest: np.ndarray  # (slice, frame), mm
    own: np.ndarray  # (slice, frame), standardised
    draws: np.ndarray  # (draw, slice, 2), mm: errors that the gains and offsets may have
    noise_sd: np.ndarray  # (slice,), mm

    @property
    def sd(self) -> np.ndarray:
        """(slice, frame) mm."""
        (gain, both), (_, offset) = np.einsum("dsi,dsj->ijs", self.draws, self.draws)[..., None]
        calibration = (gain * self.own**2 + 2 * both * self.own + offset) / len(self.draws)
        return np.sqrt(calibration + self.noise_sd[:, None] ** 2)

    def sampled(self, source: np.ndarray) -> np.ndarray:
        """(draw, volume, slice) amplitudes that the (volume, slice) frames may truly have."""
        frames = np.arange(source.shape[1]), source
        noise = np.random.default_rng(0).standard_normal((len(self.draws), *source.shape))
        gain, offset = np.moveaxis(self.draws, -1, 0)[:, :, None]
        return self.likeliest[frames] + gain * self.own[frames] + offset + self.noise_sd * noise


def calibration_errors(slices: SliceSet, estimate: Estimate) -> np.ndarray:
    """(draw, slice, 2) errors of the gains and offsets, less what all slices share."""
    power, axes = np.linalg.eigh(estimate.gains.covariance)
    normals = np.random.default_rng(0).standard_normal((_DRAWS, len(power)))
    draws = (normals * np.sqrt(np.maximum(power, 0)) @ axes.T).reshape(_DRAWS, -1, 2)
    # A slice that shows little takes its amplitude from elsewhere, and so has no use for its gain.
    reliability = slices.reliability(estimate.own)
    used = (reliability > RELIABLE if estimate.linked else reliability)[:, None]
    return used * (draws - (used * draws).sum(axis=1, keepdims=True) / (used.sum() + 1e-30))


def noise_variances(slices: SliceSet, estimate: Estimate) -> np.ndarray:
    """(slice,) the variance of the error that each frame has of its own."""
    own, whole = estimate.own, max(np.concatenate(estimate.amplitude).var(), 0.5)
    measured = _SHARED_ERROR * _between_halves(slices, own) * estimate.gains.mean[:, 0] ** 2
    unseen = (1 - slices.reliability(own)) ** 2
    # A slice whose anatomy rises while it is said to inhale has been given the wrong sign.
    plain = estimate.head_foot * plainness(slices)
    contrary = (1 - np.array(list(map(correlation, own, slices.footward)))) * plain
    variances = measured + whole * (unseen + contrary**2)
    if estimate.model_variance is None:
        # A random frame is out by the whole variance, and a mirrored one by four times that.
        return np.minimum(variances, whole * np.interp(plain * (1 - unseen), (0, 1), (1, 4)))
    modelled = np.array([variance.mean() for variance in estimate.model_variance])
    return np.minimum(variances, modelled + np.minimum(measured, modelled))


def _between_halves(slices: SliceSet, own: PerSlice) -> np.ndarray:
    """(slice,) a quarter of the variance of the difference between two halves' amplitudes."""
    variances = []
    for moving, z in zip(slices.slices, own, strict=True):
        response = z @ moving.appearance.scores / len(z)
        apart = moving.contrasts @ response / (response @ response + 1e-30)
        # The halves need not respond equally, nor equally linearly.
        variances.append((apart - linear_fit(np.c_[z, z**2], apart)).var())
    return np.array(variances)
