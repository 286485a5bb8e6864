"""A stack's moving slices, and the regressions that every step makes on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from distalign.breathing.analysis import MovingSlice
from distalign.breathing.features import FEATURES, FlowFeatures
from distalign.breathing.signals import PerSlice, standardised
from distalign.breathing.through_plane import footward_through, is_axial
from distalign.data.geometry import spacing
from distalign.manifold.projections import Couplings, joint_coupling

STILL = 0.5  # the reliability up to which a slice shows more noise than signal
_MAIN_SHARE, _MAIN_QUANTILE = 0.1, 0.8  # empirical; a main slice has this share of that quantile
_LEAST_COARSE_SIDE = 8  # pixels
_RIDGE = 0.01  # empirical; of the variance of a component of the state


@dataclass(frozen=True)
class SliceSet:
    """The slices in which anything changes, in order."""

    slices: Sequence[MovingSlice]
    numbers: np.ndarray  # their places among all slices
    frames: PerSlice  # the numbers of their usable frames
    weights: np.ndarray  # the paper's c
    times: PerSlice | None
    affine: np.ndarray
    factor: int  # pixels along each side of a thumbnail's pixel

    @cached_property
    def footward(self) -> PerSlice:
        """Each slice's (frame,) mm towards the feet, within its plane or through it."""
        if is_axial(self.affine) and len(self.slices) > 1:
            return footward_through(self.slices, self.numbers, self.affine, self.factor)
        return [own.footward for own in self.slices]

    @cached_property
    def features(self) -> list[FlowFeatures]:
        return [own.features for own in self.slices]

    def coarsening(self, pixel_mm: float) -> int:
        """The factor by which thumbnails shrink to pixels of about this size, if enough remain."""
        own_mm = self.factor * spacing(self.affine)[1:].max()
        most = min(self.slices[0].appearance.mean.shape) // _LEAST_COARSE_SIDE
        return max(min(round(pixel_mm / own_mm), most), 1)

    def weighted(self, couplings: Couplings) -> sparse.bsr_array:
        """The couplings as one matrix, under the weights of the paper's Eq. 9."""
        return joint_coupling(couplings, self.weights / self.weights.mean(), FEATURES)

    def no_projections(self) -> np.ndarray:
        """Projections with no component yet."""
        return np.zeros((len(self.slices), FEATURES, 0))

    def projected(self, projections: np.ndarray) -> PerSlice:
        """Each slice's coordinates under (slice, feature, component) projections."""
        return [f.whitened @ p for f, p in zip(self.features, projections, strict=True)]

    def loadings(self, signals: PerSlice) -> np.ndarray:
        """(slice, feature, ...) covariance of the whitened features with (frame, ...) signals."""
        pairs = zip(self.features, signals, strict=True)
        return np.stack([own.whitened.T @ x / len(x) for own, x in pairs])

    def responses(self, states: PerSlice) -> PerSlice:
        """Each slice's (component, image mode) change for a unit of each component."""
        fitted = []
        for own, state in zip(self.slices, states, strict=True):
            centred = state - state.mean(axis=0)
            normal = centred.T @ centred + _RIDGE * len(state) * np.eye(state.shape[1])
            fitted.append(np.linalg.solve(normal, centred.T @ own.appearance.denoised))
        return fitted

    def in_image_metric(self, states: PerSlice) -> PerSlice:
        """States of about unit variance, mapped so that distance is change in the whole volume."""
        power, axes = np.linalg.eigh(sum(r @ r.T for r in self.responses(states)))
        return [state @ (axes * np.sqrt(np.abs(power)))[:, ::-1] for state in states]

    def reliability(self, signals: PerSlice) -> np.ndarray:
        """(slice,) from 0 to 1: how far the image change that follows a signal is above noise."""
        fractions = []
        for own, signal in zip(self.slices, signals, strict=True):
            change = _slope(signal, own.features.values)
            fractions.append(own.appearance.signal_fraction((change**2).sum()))
        return np.array(fractions)

    def change(self, signals: PerSlice) -> np.ndarray:
        """(slice,) the squared change in the picture for each standard deviation of a signal."""
        pairs = zip(self.slices, signals, strict=True)
        return np.array(
            [((own.level * _slope(x, own.appearance.denoised)) ** 2).sum() for own, x in pairs]
        )

    def motion_mm(self, signals: PerSlice) -> np.ndarray:
        """(slice,) motion in any direction for each standard deviation of a (frame,) signal."""
        sizes = []
        for own, signal in zip(self.slices, signals, strict=True):
            along = _slope(signal, own.registration.coefficients)
            sizes.append(np.sqrt(along @ own.flow_power @ along))
        return np.array(sizes)

    def footward_mm(self, signals: PerSlice) -> np.ndarray:
        """(slice,) motion towards the feet for each standard deviation of a (frame,) signal."""
        return np.array(list(map(_slope, signals, self.footward)))


def main_slices(change: np.ndarray) -> np.ndarray:
    """Which slices show the breath plainly, by their (slice,) change with it; 0 is for none."""
    shown = change[change > 0]
    least = _MAIN_SHARE * np.quantile(shown, _MAIN_QUANTILE) if len(shown) else 0
    return np.flatnonzero(change > least)


def _slope(signal: np.ndarray, values: np.ndarray) -> np.ndarray:
    return standardised(signal) @ values / len(signal)
