"""Stacking problems with a known answer, cut from real single-slice and gated cines.

Liver: Gulamhussene et al., University of Magdeburg. Chest: ETH Zurich Computer Vision Lab.
Hearts: Sunnybrook Cardiac Data, Radau et al. (CC0).
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from distalign.phantoms import scoring

_SETTLING_FRAMES = 6


@dataclass(frozen=True)
class Problem:
    """A subject, and the (reference, slice, i, j) cost of each possible choice."""

    dataset: xr.Dataset
    costs: np.ndarray

    def excess_error(self, state: np.ndarray) -> float:
        return scoring.excess_error(state, np.arange(len(state)), self.costs)


def liver(path: Path, strips: int = 7, width: int = 12) -> Problem:
    """Strips through the middle of one sagittal cine stand for slices."""
    cine = np.load(path)
    frames = cine["frames"][_SETTLING_FRAMES:]
    first = (frames.shape[2] - strips * width) // 2
    series = np.stack([frames[..., first + k * width :][..., :width] for k in range(strips)])
    return _in_turn(series, cine["time_s"][_SETTLING_FRAMES:], float(np.ravel(cine["pixel_mm"])[0]))


def chest(path: Path) -> Problem:
    """Two sagittal slices, far apart, in matching states."""
    series = np.load(path)["frames"]
    return _in_turn(series, 0.315 * np.arange(series.shape[1]), 1.0)


def heart(path: Path) -> Problem:
    """A short-axis cine with each slice's phases shuffled; the cost is the error in phase."""
    series = np.load(path)["frames"]
    slices, phases = series.shape[:2]
    phase = np.random.default_rng(1).permuted(np.tile(np.arange(phases), (slices, 1)), axis=1)
    turn = (phase[:, None, :, None] - phase[:, None, :]) % phases
    image = series[np.arange(slices)[:, None], phase]
    return Problem(_subject(image, np.diag([1.4, 1.4, 10, 1])), np.minimum(turn, phases - turn))


def _in_turn(series: np.ndarray, seconds: np.ndarray, pixel_mm: float) -> Problem:
    """Each instant goes to one slice. What the others showed then is withheld, as the truth."""
    slices = len(series)
    shot = np.arange(series.shape[1] // slices * slices).reshape(-1, slices).T
    costs = np.empty((slices, *shot.shape, shot.shape[1]))
    for number, frames in enumerate(series):
        smooth = gaussian_filter(frames.astype(np.float32), (0, 1, 1))
        smooth /= smooth.mean()
        squares = scoring.squared_differences(smooth[shot.ravel()], smooth[shot[number]])
        costs[:, number] = squares.reshape(costs[:, number].shape)
    affine = np.array([[0, 0, -8, 0], [pixel_mm, 0, 0, 0], [0, -pixel_mm, 0, 0], [0, 0, 0, 1]])
    subject = _subject(series[np.arange(slices)[:, None], shot], affine)
    return Problem(subject.assign(time=(("slice", "frame"), seconds[shot])), costs)


def _subject(image: np.ndarray, affine: np.ndarray) -> xr.Dataset:
    return xr.Dataset(
        {"image": (("slice", "frame", "row", "col"), image)}, attrs={"affine": affine}
    )
