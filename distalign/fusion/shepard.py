"""Fusion by Shepard's interpolation in a classical embedding (section 2.1)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distalign.fusion.model import Fusion, Pictures
from distalign.fusion.moments import weighted_moments
from distalign.fusion.places import Neighborhood, evidence, representatives, usual_size
from distalign.fusion.resemblance import distances
from distalign.fusion.sketch import Sketch

_COMPONENTS = 8


def shepard_weights(squared: np.ndarray) -> np.ndarray:
    """Eq. 1's w = 1 / |s_q - s_i|^2 from (place, patch) squared distances, scaled to at most 1.

    At a patch's own place w is infinite, and the patch would be pasted back with its noise.
    So the nearest patch weighs only as much as the second nearest.
    """
    second = np.sort(squared, axis=1)[:, :2][:, -1:]
    least = np.maximum(second, 1e-12 * squared.max(axis=1, keepdims=True) + np.finfo(float).tiny)
    return least / np.maximum(squared, least)


@dataclass(frozen=True)
class Shepard:
    """Eq. 1. Where no neighbour looked it is 0/0, so there the sum runs over all patches."""

    neighborhood: Neighborhood

    def __call__(
        self, places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
    ) -> Pictures:
        squared, near = self.neighborhood.around(places)
        weights, seen = shepard_weights(squared), mask.astype(np.float32)
        total, own, _ = weighted_moments(weights * near, values, seen)
        fused = np.where(total > 0, own, weighted_moments(weights, values, seen)[1])
        return Pictures(fused, *evidence(near, values, seen, fused))


def fit(
    sketch: Sketch,
    embed: Callable[[np.ndarray, int], np.ndarray],
    components: int | None,
    neighbors: int | None,
) -> Fusion:
    """Embed the patches. Those that overlap nothing lie at the origin, and join every picture."""
    count, components = len(sketch.values), components or _COMPONENTS
    apart, placed = distances(sketch.values.reshape(count, -1), sketch.mask.reshape(count, -1))
    embedding = np.zeros((count, components))
    if placed.any():
        found = embed(apart, components)
        embedding[placed, : found.shape[1]] = found
    size = neighbors or usual_size(int(placed.sum()))
    doubts: tuple[str, ...] = ()
    if alone := int((sketch.mask.reshape(count, -1).any(axis=1) & ~placed).sum()):
        doubts = (f"{alone} of {count} patches overlap no other enough to tell their pose",)
    render = Shepard(Neighborhood(embedding, placed, size))
    summary = f"{components} components, {size} neighbours"
    return Fusion(embedding, *representatives(embedding), render, summary, doubts)
