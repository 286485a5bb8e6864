"""How much of the frames that the motion was not fitted to it leaves unexplained."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distalign.modelling.level import Level

_SQUARE_MEDIAN = 0.455  # of a standard normal
TISSUE = 0.3  # of tissue's brightness


@dataclass(frozen=True)
class HeldOut:
    """Shares are of root mean squares, beyond the noise. None is for what could not be measured."""

    unexplained: float | None  # of how those frames differ from their slice's mean
    by_slice: list[float]  # the same, but of that difference in an average slice
    mismatch: float  # the slices' mean residual, as a share of tissue's brightness


def held_out_misfit(level: Level) -> HeldOut:
    """Compare the model with one in which nothing moves."""
    rows = []
    for own, pictures, residuals in zip(
        level.slices, level.pictures, level.residuals(), strict=True
    ):
        held, pictures = own.shots.held_out, np.nan_to_num(pictures) * own.gains.astype(np.float32)
        weights = (own.shots.counts * ~held / own.shots.counts[~held].sum()).astype(np.float32)
        mean, lasting = pictures @ weights, residuals @ weights
        left, change = (
            residuals[..., held] - lasting[..., None],
            pictures[..., held] - mean[..., None],
        )
        tissue = np.abs(mean) > TISSUE
        powers = [0.0, 0.0]
        if held.any() and tissue.any():
            noise = np.median(left[tissue] ** 2) / _SQUARE_MEDIAN
            powers = [float((one[tissue] ** 2 - noise).sum()) for one in (left, change)]
        rows.append([*powers, (lasting[tissue] ** 2).sum(), tissue.sum()])
    missed, moved, mismatch, pixels = np.maximum(np.transpose(rows), 0)
    return HeldOut(
        float(np.sqrt(missed.sum() / moved.sum())) if moved.any() else None,
        np.sqrt(missed / (moved.mean() + 1e-30)).round(3).tolist(),
        float(np.sqrt(mismatch.sum() / max(pixels.sum(), 1))),
    )
