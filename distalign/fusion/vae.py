"""Fusion by a beta-VAE (section 2.2). Importing this needs PyTorch.

The decoder's output is added to the average, so the network learns only what moves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distalign.fusion.model import Checkpoint, Fusion, Pictures
from distalign.fusion.moments import plain_average
from distalign.fusion.places import Neighborhood, evidence, representatives, usual_size
from distalign.fusion.settings import FusionSettings
from distalign.fusion.sketch import MOST_TRAINED_PIXELS, Sketch, coarse, sketch_factor
from distalign.fusion.training import decoded, train

_COMPONENTS = 4
_RANGE = (0.1, 99.9)  # percentiles of the grey levels, between which the network's unit is 1
_COLLAPSED = 0.1  # a standard deviation of the embedding, beside the prior's 1
_STILL_FALLING = 0.05  # of the loss, in a tenth of the epochs


@dataclass(frozen=True)
class Decoding:
    """The decoder's pictures. Coverage and disagreement are of the nearest patches to each."""

    weights: dict[str, np.ndarray]
    shape: tuple[int, ...]  # of the grid that was trained on
    factor: int  # full pixels along each side of one of its pixels
    scale: float  # grey levels in the network's unit
    neighborhood: Neighborhood
    losses: tuple[float, ...]  # Eq. 3, for each epoch

    def __call__(
        self, places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
    ) -> Pictures:
        change = _upsampled(decoded(self.weights, self.shape, places), self.factor, region)
        mean, count = plain_average(values, mask)
        fused = (mean + self.scale * change.reshape(len(places), -1)) * (count > 0)
        _, near = self.neighborhood.around(places)
        return Pictures(fused, *evidence(near, values, mask.astype(np.float32), fused))


def fit(
    sketch: Sketch,
    settings: FusionSettings,
    progress: Callable[[float], None] | None,
    checkpoint: Checkpoint | None,
) -> Fusion:
    """Train on one subject's patches."""
    values, mask, factor = _reduced(sketch)
    count, shape = len(values), values.shape[1:]
    placed = np.count_nonzero(mask.reshape(count, -1), axis=1) > 0
    low, high = np.percentile(values[mask], _RANGE) if placed.any() else (0, 0)
    scale = float(high - low) or 1.0
    mean, _ = plain_average(values, mask)
    components = settings.components or _COMPONENTS
    trained = train(
        (values - mean) * mask / scale, mask, components, settings, progress, checkpoint
    )
    embedding, losses = trained.embedding, tuple(trained.losses)
    near = Neighborhood(embedding, placed, usual_size(int(placed.sum())))
    render = Decoding(trained.decoder, shape, factor, scale, near, losses)
    summary = f"loss {losses[-1]:.3g} after {len(losses)} epochs"
    if factor > 1:
        summary += f", on a grid {factor} times as coarse"
    doubts = []
    if embedding.std(axis=0).max() < _COLLAPSED:
        doubts.append("the VAE found one pose only; if there are more, lower beta or train longer")
    if _last_fall(losses) > _STILL_FALLING:
        doubts.append("the VAE's loss was still falling; train it for more epochs")
    return Fusion(embedding, *representatives(embedding), render, summary, tuple(doubts))


def _last_fall(losses: tuple[float, ...]) -> float:
    """The share by which the mean loss fell from the last tenth of training but one to the last."""
    tenth = max(len(losses) // 10, 1)
    before = sum(losses[-2 * tenth : -tenth])
    return 1 - sum(losses[-tenth:]) / before if before else 0.0


def _reduced(sketch: Sketch) -> tuple[np.ndarray, np.ndarray, int]:
    """The values and masks on a grid small enough to train on, and its factor from the full one."""
    step = sketch_factor(1, sketch.mask.shape[1:], MOST_TRAINED_PIXELS)
    pairs = [coarse(*patch, step) for patch in zip(sketch.values, sketch.mask, strict=True)]
    values, mask = map(np.stack, zip(*pairs, strict=True))
    return values, mask, step * sketch.factor


def _upsampled(pictures: np.ndarray, factor: int, region: tuple[slice, ...]) -> np.ndarray:
    """One box of the full grid, interpolated linearly between the centres of coarse pixels."""
    for axis, part in enumerate(region, 1):
        last = pictures.shape[axis] - 1
        at = ((np.arange(part.start or 0, part.stop, part.step) + 0.5) / factor - 0.5).clip(0, last)
        below = at.astype(int)
        share = (at - below).astype(np.float32).reshape(-1, *[1] * (len(region) - axis))
        lower, upper = pictures.take(below, axis), pictures.take(below + 1, axis, mode="clip")
        pictures = lower + share * (upper - lower)
    return pictures
