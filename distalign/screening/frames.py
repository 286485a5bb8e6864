"""One slice's frames, screened: thumbnails of those that are kept, and a reason for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distalign.data.geometry import FEET, along, spacing
from distalign.errors import DataError
from distalign.motion.appearance import brightness, shrink_factor, shrunk, shrunk_with_power
from distalign.screening.contrast import local_gain
from distalign.screening.misfit import LEAST_FRAMES, misfits
from distalign.screening.reasons import LeftOut
from distalign.screening.slow_change import SlowChange, slow_change
from distalign.screening.steady_state import unsteady

_DEEP_BREATH_MM = 30.0  # how much further than an ordinary one it moves the diaphragm


@dataclass(frozen=True)
class Hindsight:
    """What the slices together have shown, for a second look at one of them."""

    enhancing: bool = False  # whether the contrast changes during the scan
    deep: Sequence[int] = ()  # the frames that are in a deep breath


@dataclass(frozen=True)
class Screened:
    """One slice."""

    left_out: np.ndarray  # (frame,), a `LeftOut` for each
    thumbnails: np.ndarray  # (kept frame, row, col)
    change: SlowChange | None  # None if it has too few frames that show anything
    frozen: bool = False  # whether it is nearly all copies of one frame


def screening_factor(rows: int, cols: int) -> int:
    """How many pixels along each side make one pixel of the pictures that are screened."""
    factor = shrink_factor(rows, cols)
    return 2 * factor if 2 * factor <= min(rows, cols) else factor


def screen(
    pixels: np.ndarray, left_out: np.ndarray, number: int, affine: np.ndarray, known: Hindsight
) -> Screened:
    """Screen the (frame, row, col) pixels of slice `number`, but for those already `left_out`."""
    left_out, frames = left_out.copy(), np.flatnonzero(left_out == LeftOut.KEPT)
    factor, block = shrink_factor(*pixels.shape[1:]), screening_factor(*pixels.shape[1:])
    given = pixels if len(frames) == len(pixels) else pixels[frames]
    thumbnails, power = shrunk_with_power(given, factor, block)
    thumbnails = _finite(thumbnails, frames, number)
    shows = np.ptp(thumbnails.reshape(len(frames), -1), axis=1) > 0
    if not shows.any():
        return Screened(left_out, thumbnails, None)
    left_out[frames[~shows]] = LeftOut.BLANK  # a lost frame, which must never be stacked
    frozen = _frozen(thumbnails) & shows
    if (shows & ~frozen).sum() >= LEAST_FRAMES:
        left_out[frames[frozen]] = LeftOut.REPEAT
    if not (kept := left_out[frames] == LeftOut.KEPT).all():
        frames, thumbnails, power = frames[kept], thumbnails[kept], power[kept]
    if len(frames) - frozen[kept].sum() < LEAST_FRAMES:
        return Screened(left_out, thumbnails, None, frozen.mean() > 0.5)

    # Spikes, zippers and hot pixels are too fine for a thumbnail, but not for a block's SD.
    means = shrunk(thumbnails, block // factor)
    pictures = np.stack([means, np.sqrt(np.fmax(power - means**2, 0))], axis=1)
    unit = np.sqrt(np.median(np.mean(means**2, axis=(1, 2))))
    pictures /= unit or 1
    if known.enhancing:
        uptake = local_gain(thumbnails / unit)
        thumbnails /= uptake
        pictures /= shrunk(uptake, block // factor)[:, None]
    gain = brightness(pictures[:, 0])
    pictures /= gain[:, None, None, None]

    steps = _DEEP_BREATH_MM * np.abs(along(affine, FEET) / (block * spacing(affine)))[1:]
    reach = np.maximum(np.rint(steps), 1).astype(int)
    anywhere, at_the_start = unsteady(gain)
    left_out[frames[anywhere]] = LeftOut.BRIGHTNESS
    left_out[frames[misfits(pictures, reach, np.isin(frames, known.deep))]] = LeftOut.ARTEFACT
    left_out[frames[at_the_start]] = LeftOut.BRIGHTNESS
    kept = left_out[frames] == LeftOut.KEPT
    change = slow_change(frames, pictures[:, 0], gain)
    return Screened(left_out, thumbnails if kept.all() else thumbnails[kept], change)


def _frozen(images: np.ndarray) -> np.ndarray:
    """(frame,) whether each is one of a run of exact copies of the frame before that run."""
    sums = images.reshape(len(images), -1) @ np.linspace(1, 2, images[0].size, dtype=np.float32)
    copies = np.r_[False, np.isclose(sums[1:], sums[:-1], rtol=1e-5, atol=0)]
    copies[copies] = [(images[k] == images[k - 1]).all() for k in np.flatnonzero(copies)]
    return copies & (np.roll(copies, 1) | np.roll(copies, -1))


def _finite(images: np.ndarray, frames: np.ndarray, number: int) -> np.ndarray:
    """Zero the pixels that are NaN throughout, as outside a mask; refuse any other NaN."""
    if np.isfinite(images.sum()):
        return images
    bad = ~np.isfinite(images)
    stray = (bad & ~bad.all(axis=0)).any(axis=(1, 2))
    if stray.any() or bad.all():
        raise DataError(
            f"slice {number}, frame {frames[stray.argmax()]} holds NaN or infinite pixels; "
            "repair it, or mark the frame false in `valid`"
        )
    return np.where(bad, 0, images)
