"""All datasets in one space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from distalign.alignment.doubts import doubts_of
from distalign.alignment.multigrid import multigrid_eigenmap
from distalign.alignment.settings import AlignmentSettings
from distalign.alignment.shape import Shape
from distalign.errors import DataError, UsageError
from distalign.manifold.embedding import aligned_embedding, joint_adjacency
from distalign.manifold.matching import Links

_GREATEST_WEIGHT = 30
_FIRMNESS = 10  # of a sample's given pairs, beside its own edges


@dataclass(frozen=True)
class Joint:
    """Lists have an entry for each dataset."""

    embeddings: list[np.ndarray]  # (sample, component)
    paired: list[np.ndarray]  # (sample,), true for those with a link to another dataset
    weights: np.ndarray
    doubts: list[list[str]]  # reasons, in plain words, not to trust a dataset's coordinates


def estimated_weights(shapes: Sequence[Shape]) -> np.ndarray:
    """Each dataset's ratio of signal to noise, the least being 1."""
    noise = np.clip([shape.noise for shape in shapes], 1e-3, 0.999)
    ratio = np.sqrt((1 - noise) / noise)
    ratio = np.maximum(ratio, ratio.max() / _GREATEST_WEIGHT)
    return ratio / ratio.min()


def joint_embedding(
    shapes: Sequence[Shape],
    links: Sequence[Links],
    settings: AlignmentSettings,
    outvoted: Sequence[int] = (),
) -> Joint:
    """Minimise Eq. 9. Unless weights are given, `outvoted` datasets barely move the others."""
    weights = np.array(settings.weights, float) if settings.weights else estimated_weights(shapes)
    if outvoted and not settings.weights:
        weights *= _GREATEST_WEIGHT / np.delete(weights, outvoted).min()
        weights[list(outvoted)] = 1
    paired = [np.zeros(shape.size, bool) for shape in shapes]
    for link in links:
        paired[link.first][link.rows] = paired[link.second][link.cols] = True
    _check(shapes, links, settings.components)
    # Given pairs are certain, so they may outweigh the graphs; found ones need their smoothing.
    certain = all((link.strength == 1).all() for link in links)
    embeddings = aligned_embedding(
        [shape.graph for shape in shapes],
        links,
        weights / weights.max(),
        settings.mu,
        settings.components,
        firmness=_FIRMNESS * float(np.concatenate(paired).mean()) if certain else 1.0,
        solve=multigrid_eigenmap,
    )
    believed = [link for link in links if not {link.first, link.second}.intersection(outvoted)]
    return Joint(embeddings, paired, weights, doubts_of(embeddings, believed))


def check_linked(links: Sequence[Links], datasets: int) -> None:
    """Refuse a dataset that has no pairs."""
    linked = {n for link in links if len(link.rows) for n in (link.first, link.second)}
    if alone := set(range(datasets)) - linked:
        raise DataError(f"dataset {min(alone)} has no link to the others; give pairs for it")


def _check(shapes: Sequence[Shape], links: Sequence[Links], components: int) -> None:
    """Refuse a joint graph that has no one embedding."""
    check_linked(links, len(shapes))
    sizes = [shape.size for shape in shapes]
    if components > sum(sizes) - 2:
        raise UsageError(f"{sum(sizes)} samples are too few for {components} components")
    joint = joint_adjacency([shape.graph for shape in shapes], links, np.ones(len(sizes)), 1)
    count, piece = connected_components(joint > 0, directed=False)
    if count == 1:
        return
    apart = np.split(piece != np.bincount(piece).argmax(), np.cumsum(sizes)[:-1])
    n = next(n for n, own in enumerate(apart) if own.any())
    if apart[n].all():
        cause = f"no chain of links joins dataset {n} to the largest; give pairs that do"
    else:
        cause = (
            f"{apart[n].sum()} of dataset {n}'s samples, from sample {apart[n].argmax()}, are cut "
            "off; raise neighbors, give pairs for them, or remove them if they are outliers"
        )
    raise DataError(f"the joint graph is disconnected, in {count} pieces: {cause}")
