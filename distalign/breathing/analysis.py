"""All that stacking needs to know of one slice, from one look at its pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.breathing.diaphragm import Diaphragm, track_diaphragm
from distalign.breathing.features import LINEAR_COMPONENTS, FlowFeatures, flow_features
from distalign.breathing.paper import SliceGraph, slice_graph
from distalign.breathing.settings import StateSettings
from distalign.data.digests import checksum
from distalign.data.geometry import FEET, along, spacing
from distalign.manifold import PAPER_METHODS
from distalign.manifold.signs import skewness_sign
from distalign.motion.appearance import (
    Appearance,
    blurred,
    brightness,
    principal_components,
    shrink_factor,
    without_flicker,
)
from distalign.motion.body_wall import inside_wall
from distalign.motion.registration import Registration, register
from distalign.screening.frames import Hindsight, screen
from distalign.screening.reasons import LeftOut
from distalign.screening.slow_change import SlowChange

# Empirical, from development on phantoms and cines.
_SIGMA, _TISSUE_SIGMA = 0.8, 2.0  # smoothing, in thumbnail pixels
_LEAST_CHANGE = 1e-4  # of the mean image's brightness
_TISSUE_LEVEL = 0.1  # of the mean image's range; flow in the air below it is noise
_EXHALED_QUANTILE = 0.2
_SQUARES = 10  # along the shorter side
_STRIDE = 3  # pixels between the motion vectors that are sampled
_WALL_WEIGHT = 0.03  # empirical, beside that of the organs


@dataclass(frozen=True)
class MovingSlice:
    """What changes in a slice. `frame` runs over its usable frames."""

    level: float  # the brightness that is 1 in its pictures
    appearance: Appearance
    contrasts: (
        np.ndarray
    )  # (frame, component): the scores of half the pixels, less the other half's
    registration: Registration
    footward: np.ndarray  # (frame,), mm towards the feet of the edges that move
    flow_power: np.ndarray  # (mode, mode); c' P c is those edges' mean squared motion in mm
    variance: float  # mm^2, the paper's extent of motion
    features: FlowFeatures
    diaphragm: Diaphragm | None
    graph: SliceGraph | None  # for the paper's methods only


@dataclass(frozen=True)
class SliceAnalysis:
    """One slice. `moving` is None if it is empty or all its frames are the same."""

    left_out: np.ndarray  # (frame,), a `LeftOut` for each
    change: SlowChange | None
    level: float  # the root mean square of its mean picture
    moving: MovingSlice | None
    checksum: int  # of the pixels that were analysed

    @property
    def frames(self) -> np.ndarray:
        """The numbers of the usable frames."""
        return np.flatnonzero(self.left_out == LeftOut.KEPT)


def analyse(
    pixels: np.ndarray,
    left_out: np.ndarray,
    number: int,
    affine: np.ndarray,
    settings: StateSettings,
    known: Hindsight | None = None,
) -> SliceAnalysis:
    """Analyse slice `number`: (frame, row, col) pixels, less the frames that are `left_out`."""
    screened = screen(pixels, left_out, number, affine, known or Hindsight())
    level = float(np.sqrt(np.mean(screened.thumbnails.mean(axis=0, dtype=np.float64) ** 2)))
    images = blurred(screened.thumbnails / np.float32(level or 1), _SIGMA)
    factor = shrink_factor(*pixels.shape[1:])
    moving = None if screened.frozen else _moving(images, level, factor, affine, settings)
    return SliceAnalysis(screened.left_out, screened.change, level, moving, checksum(pixels))


def _moving(
    images: np.ndarray, level: float, factor: int, affine: np.ndarray, settings: StateSettings
) -> MovingSlice | None:
    gain = brightness(images)
    images /= gain[:, None, None]
    if np.ptp(images, axis=0).max() < _LEAST_CHANGE:
        return None

    appearance = without_flicker(principal_components(images), gain)
    registration, linearised = register(images, appearance)
    modes_mm = registration.modes * (factor * spacing(affine)[1:, None, None])
    to_feet = np.tensordot(along(affine, FEET)[1:], modes_mm, (0, 1))
    # The ribs rise on inhaling, and their fat may be far brighter than the organs that descend.
    organs = registration.weights * (inside_wall(appearance.mean) + _WALL_WEIGHT)
    footward = (
        registration.coefficients @ (to_feet * organs).sum(axis=(1, 2)) / (organs.sum() + 1e-30)
    )
    weighted = (modes_mm * np.sqrt(registration.weights)).reshape(len(modes_mm), -1)
    linear = without_flicker(principal_components(linearised.frames, LINEAR_COMPONENTS), gain)
    return MovingSlice(
        level,
        appearance,
        _half_contrasts(images, appearance),
        registration,
        footward,
        flow_power=weighted @ weighted.T,
        variance=motion_variance(modes_mm, registration.coefficients, _tissue(appearance.mean)),
        features=flow_features(appearance, linear, linearised.gradient),
        diaphragm=track_diaphragm(images, footward, affine, factor),
        graph=slice_graph(images, settings) if settings.method in PAPER_METHODS else None,
    )


def _half_contrasts(images: np.ndarray, appearance: Appearance) -> np.ndarray:
    """The halves are the black and the white squares of a chessboard."""
    row, col = np.indices(images.shape[1:]) // max(min(images.shape[1:]) // _SQUARES, 1)
    signed = appearance.modes * np.where((row + col) % 2, 1, -1).astype(np.float32)
    scores = np.tensordot(images, signed, ((1, 2), (1, 2)))
    return scores - scores.mean(axis=0)


def _tissue(mean: np.ndarray) -> np.ndarray:
    smooth = blurred(mean, _TISSUE_SIGMA)
    return smooth >= smooth.min() + _TISSUE_LEVEL * np.ptp(smooth)


def motion_variance(modes: np.ndarray, coefficients: np.ndarray, tissue: np.ndarray) -> float:
    """Section 3.2: the variance over time of the motion vectors' length, averaged over the slice.

    Lengths are measured from the end of the motion where frames dwell, since from its middle
    inhaling and exhaling would fold onto each other.
    """
    main = coefficients[:, 0] - coefficients[:, 0].mean()
    main *= skewness_sign(main)
    rest = coefficients[main <= np.quantile(main, _EXHALED_QUANTILE)].mean(axis=0)
    tissue = tissue[::_STRIDE, ::_STRIDE]
    sampled = modes[:, :, ::_STRIDE, ::_STRIDE][:, :, tissue]
    lengths = np.linalg.norm(np.tensordot(coefficients - rest, sampled, 1), axis=1)
    return float(lengths.var(axis=0).sum() / tissue.size)


def motion_weights(variances: np.ndarray, greatest: float) -> np.ndarray:
    """Section 3.2: the weights c, from 1 for the stillest slice to `greatest`."""
    span = np.ptp(variances)
    return 1 + (greatest - 1) * (variances - variances.min()) / (span or 1)
