"""The part of an ultrasound image that the probe saw."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from itertools import product

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

_CODEC_NOISE = 3  # grey levels by which lossy video disturbs a flat background
_FLAT_BORDER = 0.2  # the share of the border that one value must fill to be a background
_SMALLEST_PART = 0.15  # of the largest: a dark band can split a sector, but labels are small
_PANEL = 0.9  # a toolbar fills this much of its box, which no part of a fan does
_RIM = 3  # pixels at the sector's edge, which video capture and compression blend with the outside
_FAN_TAPER = 0.9  # a fan is narrower than this at the probe, against its far end
_WHITE = 255  # the scale on which grey levels are given here
_MEDIAN_WIDTH = 5  # of every second pixel, so that it removes strokes up to 4 pixels wide
_MEDIAN_NOISE = 1  # grey levels of a codec's noise that are left after that median
_RINGING = 0.08  # of a change: what JPEG spreads around it, such as beside a moving trace
_RINGING_WIDTH = 17  # pixels: one of JPEG's blocks on either side
_LINE_WIDTH = 3  # of every second pixel: a thinner patch of change is not part of a sector
_MARK_WIDTH = 13  # pixels: wider than a letter's stroke, or the dot that marks the probe's side
_MARK_CONTRAST = 48  # grey levels above its surroundings: half that of dim grey text
_MARK_FLICKER = 0.25  # of that contrast: what JPEG adds to a mark that lies on moving speckle
_MARK_STEADINESS = 0.5  # of the flicker around it


def scan_sector(values: np.ndarray) -> np.ndarray:
    """A 2D or 3D mask: the hull of the echoes, less the notch under a curved probe.

    The hull keeps fluid and shadows, which are as dark as the background but are measurements.
    """
    finite = np.isfinite(values)
    if not finite.all():
        return finite  # the file marks its own outside
    lit = _unlike_background(values)
    if lit.all() or not lit.any():
        return lit
    return _outline(lit)


def sweep_sector(frames: Iterable[np.ndarray]) -> np.ndarray:
    """The sector is fixed in the image, and shows best where any frame had an echo."""
    return _without_rim(scan_sector(reduce(np.fmax, frames)))


def changes(frames: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Where a screen's float32 frames show echoes, and where they show burned-in marks.

    Speckle changes from frame to frame, even where it is dark. What is drawn on the screen is
    either still, as text is, or thin, as a trace is.
    """
    pairs = ((frame, _without_strokes(frame)) for frame in frames)
    low, smooth_low = high, smooth_high = next(pairs)
    for frame, smooth in pairs:
        low, smooth_low = np.minimum(low, frame), np.minimum(smooth_low, smooth)
        high, smooth_high = np.maximum(high, frame), np.maximum(smooth_high, smooth)
    level = max(1.0, float(high.max() - low.min()) / _WHITE)
    flicker, contrast = high - low, ndimage.white_tophat(low, _MARK_WIDTH)
    ringing = _RINGING * ndimage.maximum_filter(flicker, _RINGING_WIDTH)[::2, ::2]
    changing = smooth_high - smooth_low > np.maximum(_MEDIAN_NOISE * level, ringing)
    # A line that touched the sector, as a video's edge may, would stretch its hull.
    echoes = ndimage.grey_opening(changing, _LINE_WIDTH).repeat(2, 0).repeat(2, 1)
    # Bone under a still probe is thin and bright too, but is no steadier than what is around it.
    steady = flicker <= _MARK_STEADINESS * ndimage.uniform_filter(flicker, _MARK_WIDTH).round(3)
    marks = steady & (contrast > _MARK_CONTRAST * level) & (flicker < _MARK_FLICKER * contrast)
    return echoes[: low.shape[0], : low.shape[1]], marks


def cine_sector(echoes: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The sector around the echoes that `changes` finds, less any marks that lie on it."""
    if not echoes.any():
        return echoes
    return _without_rim(_outline(echoes) & ~marks)


def _without_strokes(frame: np.ndarray) -> np.ndarray:
    return cv2.medianBlur(np.ascontiguousarray(frame[::2, ::2]), _MEDIAN_WIDTH)


def _without_rim(sector: np.ndarray) -> np.ndarray:
    return ndimage.binary_erosion(sector, iterations=_RIM, border_value=1)


def _outline(lit: np.ndarray) -> np.ndarray:
    box = ndimage.find_objects(lit.view(np.uint8))[0]
    sector = np.zeros_like(lit)
    if (echoes := _without_text(lit[box])).any():
        hull = _hull(echoes)
        sector[box] = hull & ~_notch(hull, echoes)
    return sector


def _unlike_background(values: np.ndarray) -> np.ndarray:
    border = np.concatenate([values.take([0, -1], axis).ravel() for axis in range(values.ndim)])
    levels, counts = np.unique(border, return_counts=True)
    level, low, high = float(levels[counts.argmax()]), float(values.min()), float(values.max())
    dark = level == 0 or level - low < (high - low) / 4
    if not dark or counts.max() < _FLAT_BORDER * border.size:
        return np.ones(values.shape, bool)
    if values.dtype.kind in "iu" and level > 0:
        return values > level + _CODEC_NOISE
    return values != level


def _without_text(lit: np.ndarray) -> np.ndarray:
    """Letters, ticks and traces are thin, or small and apart from the sector; panels are boxes."""
    width = [min(3, size) for size in lit.shape]
    cores, count = ndimage.label(ndimage.minimum_filter(ndimage.binary_fill_holes(lit), width))
    if not count:
        return np.zeros_like(lit)
    sizes = np.bincount(cores.ravel())
    sizes[0] = 0
    kept, boxes = sizes >= _SMALLEST_PART * sizes.max(), ndimage.find_objects(cores)
    panels = [n for n in np.flatnonzero(kept) if sizes[n] > _PANEL * cores[boxes[n - 1]].size]
    if sizes.argmax() not in panels:  # a linear probe's field is a rectangle too
        kept[panels] = False
    return lit & ndimage.maximum_filter(kept[cores], 5)


def _hull(mask: np.ndarray) -> np.ndarray:
    """The convex hull, filled as one run of columns on each line."""
    lines, width = np.nonzero(mask.any(-1)), mask.shape[-1]
    ends = mask.argmax(-1)[lines], width - 1 - mask[..., ::-1].argmax(-1)[lines]
    points = np.concatenate([np.column_stack([*lines, end]) for end in ends])
    # Giving each point a little size keeps the hull of a flat mask from being degenerate.
    around = np.array(list(product((-1e-3, 1e-3), repeat=mask.ndim)))
    facets = ConvexHull((points[:, None] + around).reshape(-1, mask.ndim)).equations
    where = np.moveaxis(np.indices(mask.shape[:-1], float), 0, -1)
    first, last = np.zeros(mask.shape[:-1]), np.full(mask.shape[:-1], float(width))
    for facet in np.unique(facets.round(9), axis=0):
        room, slope = -(where @ facet[:-2] + facet[-1]), facet[-2]
        if slope > 0:
            last = np.minimum(last, room / slope)
        elif slope < 0:
            first = np.maximum(first, room / slope)
        else:
            last[room < 0] = -1
    columns = np.arange(width)
    return (columns >= first[..., None]) & (columns <= last[..., None])


def _notch(hull: np.ndarray, echoes: np.ndarray) -> np.ndarray:
    """The dark gap that opens at the hull's narrow end, where the probe is."""
    ends = []
    for axis in range(hull.ndim):
        area = np.moveaxis(hull, axis, 0).reshape(hull.shape[axis], -1).sum(1)
        layers = np.flatnonzero(area)
        for order in (layers, layers[::-1]):
            inset = len(order) // 5
            ends.append((area[order[inset]] / area[order[-1 - inset]], axis, order[:3]))
    taper, axis, mouth = min(ends, key=lambda end: end[0])
    if taper > _FAN_TAPER:
        return np.zeros_like(hull)
    gaps = hull & ~ndimage.binary_fill_holes(echoes)
    # Slivers along a ragged edge would join the notch to shadows.
    cores, _ = ndimage.label(ndimage.minimum_filter(gaps, 3))
    opening = np.setdiff1d(cores.take(mouth, axis), [0])
    return gaps & ndimage.maximum_filter(np.isin(cores, opening), 7)
