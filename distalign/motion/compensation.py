"""Pictures of one slice at exact breathing states, made from all of its frames.

A deforming template carries what moves in the plane. What it leaves (sliding, motion through the
plane, the heart) is regressed on the state, and kept wherever it stands out from the noise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from distalign.manifold.nearest import nearest_points
from distalign.manifold.sampling import evenly_spaced, farthest_point_sample
from distalign.motion.appearance import brightness, shrink_factor, shrunk
from distalign.motion.deformation import fit_deformation

_RAYLEIGH = np.sqrt(np.pi / (4 - np.pi))  # mean over deviation of a magnitude image of air
_SIGNIFICANT = 3**2  # three standard errors, squared
# Empirical, from development on phantoms and cines.
_LEAST_FRAMES = 6  # fewer cannot tell motion from noise
_FITTED_FRAMES = 64  # of a long series, to fit the motion and to centre kernels on
_MODES, _FRAMES_PER_MODE = 4, 4  # axes of the state that move tissue
_TERMS, _SMOOTH_TERMS = 20, 3  # functions of the state that change its brightness
_LEAST_AXIS, _LEAST_TERM = 1e-3, 1e-4  # of the first one's size: smaller ones are rounding
_FAINT_AXIS = 0.02  # of the first axis's spread: fainter ones are not whitened
_REACH = 0.25  # of the range seen along each axis: how far beyond it a target is followed
_RIDGE = 0.01  # damps terms so fine that an error in the state would swing them
_WINDOW = 5  # pixels along each side, over which signal and noise are compared
_WARP_PRIOR = 1e-2  # of the mean power of the warps: where they change less, they are kept
_AIR_QUANTILE, _AIR_LEVEL = 0.05, 0.25  # air is the darkest pixels, if this far below the brightest
_RAYLEIGH_TOLERANCE = 0.1
_CACHED_PIXELS = 4096  # of every term's loadings: what stays in the processor's cache

Pictures = Callable[[Any], np.ndarray]  # (volume, row, col) at the targets that it indexes


def compensator(pixels: np.ndarray, state: np.ndarray, targets: np.ndarray) -> Pictures:
    """Fit a slice; give the function that makes its pictures at any of the targets.

    `pixels` is (frame, row, col), and its type is kept. `state` is (frame, component), and NaN for
    frames that cannot be used; with none left, the pictures are blank. `targets` is (volume,
    component). A pixel that is not finite in a usable frame is NaN in every picture.
    """
    usable = np.isfinite(state).all(axis=1)
    if not usable.any():
        return lambda which: np.zeros((len(targets[which]), *pixels.shape[1:]), pixels.dtype)
    pixels = pixels if usable.all() else pixels[usable]
    state, targets = state[usable].astype(np.float64), targets.astype(np.float64)
    targets = np.where(np.isfinite(targets), targets, state.mean(axis=0))
    floating = pixels.dtype.kind == "f"
    masked = ~np.isfinite(pixels).all(axis=0) if floating else np.zeros(pixels.shape[1:], bool)
    known = np.where(masked, 0, pixels) if masked.any() else pixels
    low, high, dtype = float(known.min()), float(known.max()), pixels.dtype
    scale, predict = max(-low, high), None
    if len(state) < _LEAST_FRAMES or all(np.array_equal(frame, known[0]) for frame in known[1:]):
        nearest = nearest_points(targets, state)
    else:
        frames = np.empty(known.shape, np.float32)
        np.divide(known, scale, out=frames, dtype=np.result_type(known, np.float32))
        predict = _predictor(frames, state, targets)

    def pictures(which: Any) -> np.ndarray:
        if predict:
            shown = _stored(predict(which), scale, min(low, 0), high, dtype)
        else:
            shown = pixels[nearest[which]]
        if masked.any():
            shown[:, masked] = np.nan
        return shown

    return pictures


def _predictor(frames: np.ndarray, state: np.ndarray, targets: np.ndarray) -> Pictures:
    """Makes float32 pictures, from frames of at most unit size, which are overwritten."""
    magnitude = frames.min() >= 0
    state, targets = _on_own_axes(state, targets)
    terms, at_targets = _terms(state, targets)
    frames /= _flicker(frames, terms)[:, None, None]
    mean = frames.mean(axis=0)
    frames -= mean
    change, noise = None, _power(frames) / (len(frames) - 1)
    if state.shape[1]:
        change, noise = _warped_and_regressed(frames, mean, state, targets, terms, at_targets)
    floor = _noise_floor(mean, noise) if magnitude else 0.0

    def predict(which: Any) -> np.ndarray:
        shown = change(which) if change else np.zeros((len(targets[which]), *mean.shape), "f4")
        shown += mean
        if floor:
            for picture in shown:
                np.sqrt(np.maximum(picture, floor) ** 2 - floor**2, out=picture)
        return shown

    return predict


def _flicker(frames: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(frame,) gain, less what clearly follows the state: that is anatomy coming into view."""
    gain = np.log(brightness(shrunk(frames, shrink_factor(*frames.shape[1:]))))
    gain -= gain.mean()
    loadings = gain @ terms
    chance = _SIGNIFICANT * ((gain - terms @ loadings) ** 2).sum() / _freedom(terms)
    gain = np.exp(gain - terms @ np.where(loadings**2 > chance, loadings, 0))
    return gain / gain.mean()


def _freedom(terms: np.ndarray) -> int:
    """The degrees of freedom that the mean and the (frame, term) terms leave."""
    return max(len(terms) - 1 - terms.shape[1], 1)


def _warped_and_regressed(
    change: np.ndarray,
    mean: np.ndarray,
    state: np.ndarray,
    targets: np.ndarray,
    terms: np.ndarray,
    at_targets: np.ndarray,
) -> tuple[Pictures, np.ndarray]:
    """Each picture's change from the mean, and the (row, col) variance that is left unexplained."""
    fitted = evenly_spaced(len(state), _FITTED_FRAMES)
    surrogate, wanted = (_whitened(points, state[fitted]) for points in (state, targets))
    model = fit_deformation(change[fitted] + mean, surrogate[fitted])
    warps = model.pictures(surrogate)
    centre = warps.mean(axis=0)
    warps -= centre

    # Warping is kept as far as it predicts what a smooth function of the state cannot.
    smooth = terms[:, :_SMOOTH_TERMS].T
    own, modelled = np.tensordot(smooth, change, 1), np.tensordot(smooth, warps, 1)
    observed = _local(_power(change, warps) - _power(own, modelled))
    expected = _local(_power(warps) - _power(modelled))
    prior = np.float32(_WARP_PRIOR * abs(expected.mean()) + 1e-12)
    weight = np.clip((observed + prior) / (np.abs(expected) + prior), 0, 1)
    warps *= weight
    change -= warps

    # A Wiener filter for each term: it stays where its local power exceeds what is unexplained.
    loadings = np.tensordot(terms.T, change, 1)
    noise = np.maximum(_power(change) - _power(loadings), 0) / _freedom(terms)
    level = _local(noise) + np.float32(1e-12)
    for loading in loadings:
        loading *= 1 - level / np.maximum(_local(loading**2), level)

    def changes(which: Any) -> np.ndarray:
        pictures = model.pictures(wanted[which])
        pictures -= centre
        pictures *= weight
        # A product for each picture, so that it rounds alike whatever others are made with it.
        flat, own = pictures.reshape(len(pictures), -1), at_targets[which][:, None]
        for start in range(0, flat.shape[1], _CACHED_PIXELS):
            part = slice(start, start + _CACHED_PIXELS)
            flat[:, part] += (own @ loadings.reshape(len(loadings), -1)[:, part])[:, 0]
        return pictures

    return changes, noise


def _principal_axes(state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of (frame, component) states, their (axis, component) axes, and each's spread."""
    centre = state.mean(axis=0)
    _, size, axes = np.linalg.svd(state - centre, full_matrices=False)
    return centre, axes, size / np.sqrt(len(state))


def _on_own_axes(state: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both on the principal axes of `state`, the first of unit spread; far targets drawn in."""
    centre, axes, spread = _principal_axes(state)
    kept = spread > max(_LEAST_AXIS * spread[0], 1e-6)
    state, targets = ((points - centre) @ (axes[kept].T / spread[0]) for points in (state, targets))
    reach = _REACH * np.ptp(state, axis=0)
    return state, np.clip(targets, state.min(axis=0) - reach, state.max(axis=0) + reach)


def _whitened(points: np.ndarray, state: np.ndarray) -> np.ndarray:
    """The leading coordinates of `points`, such that those of `state` are white, or fainter."""
    centre, axes, spread = _principal_axes(state)
    count = min(_MODES, len(state) // _FRAMES_PER_MODE)
    scale = np.hypot(spread[:count], _FAINT_AXIS)
    return ((points - centre) @ axes[:count].T / scale).astype(np.float32)


def _terms(state: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kernel PCA of the state, smoothest first: orthonormal over the frames, and at the targets."""
    if not state.shape[1]:
        return state, targets
    centres = state[farthest_point_sample(state, _FITTED_FRAMES)]

    def kernel(points: np.ndarray) -> np.ndarray:
        """Matérn 5/2 plus linear."""
        distance = np.sqrt(5) * cdist(points, centres)
        return (1 + distance + distance**2 / 3) * np.exp(-distance) + points @ centres.T

    power, axes = np.linalg.eigh(kernel(centres))
    kept = power > 1e-9 * power[-1]
    own, wanted = (kernel(p) @ (axes[:, kept] / np.sqrt(power[kept])) for p in (state, targets))
    centre = own.mean(axis=0)
    terms, size, vectors = np.linalg.svd(own - centre, full_matrices=False)
    count = min(_TERMS, 2 * len(state) // 3, int((size > _LEAST_TERM * size[0]).sum()))
    at_targets = (wanted - centre) @ vectors.T * (size / (size**2 + _RIDGE))
    return terms[:, :count].astype(np.float32), at_targets[:, :count].astype(np.float32)


def _noise_floor(mean: np.ndarray, variance: np.ndarray) -> float:
    """The brightness that noise gives air, which no blend removes; 0 unless air is Rayleigh."""
    level = _local(mean)
    air = (level > 0) & (level <= np.quantile(level, _AIR_QUANTILE))
    if air.sum() < _WINDOW**2:
        return 0.0
    floor, deviation = float(mean[air].mean()), np.sqrt(variance[air].mean())
    rayleigh = abs(floor - _RAYLEIGH * deviation) < _RAYLEIGH_TOLERANCE * floor
    return floor if rayleigh and floor < _AIR_LEVEL * level.max() else 0.0


def _power(images: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
    return np.einsum("frc,frc->rc", images, images if others is None else others)


def _local(image: np.ndarray) -> np.ndarray:
    return cv2.blur(image, (_WINDOW, _WINDOW))


def _stored(
    pictures: np.ndarray, scale: float, low: float, high: float, dtype: np.dtype
) -> np.ndarray:
    """Pictures in the scan's own units and type, within the values that it holds."""
    exact = np.result_type(dtype, np.float32)
    if dtype.kind != "f" and high >= 2**53:
        high = np.nextafter(high, 0)  # the largest integers round up, out of their type
    stored = np.empty(pictures.shape, dtype)
    for place, picture in zip(stored, pictures, strict=True):
        values = np.clip(np.multiply(picture, scale, dtype=exact), low, high)
        place[:] = values if dtype.kind == "f" else np.rint(values)
    return stored
