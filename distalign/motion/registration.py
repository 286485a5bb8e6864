"""In-plane registration of one slice's frames.

Breathing has few degrees of freedom. So only a few landmark frames get a full optical flow; those
flows span a small space of motions (PCA), and every frame is then registered within it.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from distalign.manifold.sampling import farthest_point_sample
from distalign.motion.appearance import Appearance, blurred

_LEAST_FLOW_SIDE = 32  # DIS needs room for its patches on every level of its pyramid
_CACHED_PIXELS = 2**17  # of frames whose flow fields stay in the processor's cache
# Empirical, from development on phantoms and cines.
_LANDMARKS, _MODES = 8, 4
_WHITE_QUANTILE = 0.995  # of the intensities: the top of the 8 bits that DIS takes
_FLOW_SIGMA, _WEIGHT_SIGMA = 1.5, 1.0  # smoothing, in thumbnail pixels
_GAUSS_NEWTON_STEPS, _DAMPING = 2, 1e-3  # the damping is a share of the normal matrix's trace


@dataclass(frozen=True)
class Registration:
    """Frame f shows pixel p of the anchor frame at `p + coefficients[f] @ modes`."""

    modes: np.ndarray  # (mode, 2, row, col), in thumbnail pixels along rows and along columns
    coefficients: np.ndarray  # (frame, mode)
    weights: np.ndarray  # (row, col), summing to 1: where change over time shows the motion


@dataclass(frozen=True)
class Linearised:
    """The frames as they would be if motion changed pixels linearly."""

    frames: np.ndarray  # (frame, row, col)
    gradient: np.ndarray  # (2, row, col), of the registered frames' mean


def optical_flows(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """(image, 2, row, col) shifts at which each of `moving` shows `fixed`, by DIS optical flow."""
    rows, cols = fixed.shape
    low, high = np.quantile(fixed, [0, _WHITE_QUANTILE])
    images = np.concatenate([fixed[None], moving])
    # The root lifts the faint vessels of the lung above the steps of 8 bits.
    levels = (255 * np.sqrt(np.clip((images - low) / (high - low + 1e-30), 0, 1))).astype(np.uint8)
    extra = [(0, max(0, _LEAST_FLOW_SIDE - side)) for side in (rows, cols)]
    levels = np.pad(levels, [(0, 0), *extra], "symmetric")
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(0)
    search.setVariationalRefinementIterations(0)
    flows = np.stack([search.calc(levels[0], image, None) for image in levels[1:]])  # type: ignore[call-overload]
    return blurred(np.moveaxis(flows[:, :rows, :cols, ::-1], -1, 1), _FLOW_SIGMA)


def warped(images: np.ndarray, shifts: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Each float32 image sampled at its own pixels plus its (2, row, col) shifts."""
    result = np.empty_like(images)
    _sample(images, shifts + np.indices(images.shape[1:], np.float32), how, result)
    return result


def _sample(images: np.ndarray, places: np.ndarray, how: int, out: np.ndarray) -> None:
    for image, (down, across), result in zip(images, places, out, strict=True):
        cv2.remap(image, across, down, how, result, cv2.BORDER_REPLICATE)


def register(images: np.ndarray, appearance: Appearance) -> tuple[Registration, Linearised]:
    """Register (frame, row, col) thumbnails that are not all alike to their most central one."""
    landmarks = farthest_point_sample(appearance.scores, _LANDMARKS)
    anchor = images[landmarks[0]]
    flows = optical_flows(anchor, images[landmarks[1:]]).reshape(len(landmarks) - 1, -1)
    change = np.tensordot(appearance.scores.var(axis=0), appearance.modes**2, 1)
    weights = blurred(change.astype(np.float32), _WEIGHT_SIGMA)
    weights /= weights.sum()

    weighted = flows * np.tile(np.sqrt(weights).ravel(), 2)
    vectors = np.linalg.eigh(weighted @ weighted.T)[1][:, ::-1][:, :_MODES]
    modes = (vectors.T @ flows).reshape(-1, 2, *anchor.shape)
    # Each frame starts from the landmarks' coefficients, weighted by inverse distance.
    known = np.vstack([np.zeros(vectors.shape[1]), vectors])
    closeness = 1 / (cdist(appearance.scores, appearance.scores[landmarks], "sqeuclidean") + 1e-12)
    coefficients = (closeness**2 @ known / (closeness**2).sum(axis=1)[:, None]).astype(np.float32)

    correction, still = _gauss_newton_matrix(modes, anchor), np.empty_like(images)
    for _ in range(_GAUSS_NEWTON_STEPS):
        _move_back(images, modes, moved_by := coefficients, still)
        errors = still.reshape(len(still), -1) @ correction - anchor.ravel() @ correction
        coefficients = moved_by - errors
    registration = Registration(modes, coefficients.astype(float), weights)
    return registration, _linearised(still, modes, moved_by)


def _gauss_newton_matrix(modes: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """(pixel, mode): takes a registered frame's misfit to the error of its coefficients.

    The anchor's gradient stands in for each frame's, so that one matrix serves them all.
    """
    jacobian = (modes * picture_gradient(anchor)).sum(axis=1).reshape(len(modes), -1)
    normal = (jacobian @ jacobian.T).astype(np.float64)
    damping = (_DAMPING * np.trace(normal) + 1e-12) * np.eye(len(normal))
    return jacobian.T @ np.linalg.inv(normal + damping).astype(np.float32)


def _move_back(
    images: np.ndarray, modes: np.ndarray, coefficients: np.ndarray, out: np.ndarray
) -> None:
    """Warp each image by its coefficients. The pixels' own places are one more mode."""
    fields = np.concatenate([modes, np.indices(images.shape[1:], np.float32)[None]])
    mixes = np.c_[coefficients, np.ones(len(images), np.float32)]
    step = max(1, _CACHED_PIXELS // images[0].size)
    for start in range(0, len(images), step):
        some = slice(start, start + step)
        _sample(images[some], np.tensordot(mixes[some], fields, 1), cv2.INTER_LINEAR, out[some])


def _linearised(still: np.ndarray, modes: np.ndarray, coefficients: np.ndarray) -> Linearised:
    """Frames that these coefficients have made `still` are moved again, to first order, in place.

    Small errors of registration cancel, so the last step's correction is not needed.
    """
    gradient = picture_gradient(still.mean(axis=0))
    still -= np.tensordot(coefficients, (modes * gradient).sum(axis=1), 1)
    return Linearised(still, gradient)


def picture_gradient(image: np.ndarray) -> np.ndarray:
    """The (2, row, col) central differences of a float32 picture."""
    return np.stack([cv2.Sobel(image, -1, *order, ksize=1) / 2 for order in ((0, 1), (1, 0))])
