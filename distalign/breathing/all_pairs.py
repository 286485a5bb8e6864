"""The paper's matching of every pair of slices, in batches that can run apart."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from distalign.breathing import paper
from distalign.breathing.review import Reviewed
from distalign.breathing.settings import StateSettings
from distalign.manifold.matching import Links


@dataclass(frozen=True)
class Described:
    """The descriptors of the slices that move, with the numbers of their frames."""

    signatures: list[np.ndarray]
    frames: list[np.ndarray]


def describe(reviewed: Reviewed, settings: StateSettings) -> Described:
    """All that matching needs, which is far less than the analyses hold."""
    analyses = reviewed.analyses
    graphs = [a.moving.graph for a in analyses if a.moving and a.moving.graph]
    signatures = paper.signatures(graphs, settings) if graphs else []
    return Described(signatures, [a.frames for a in analyses if a.moving])


def match_batch(
    described: Described, batch: int, batches: int, settings: StateSettings
) -> list[Links]:
    """One of `batches` equal shares of the matchings between all pairs of slices."""
    pairs = list(combinations(range(len(described.signatures)), 2))[batch::batches]
    return [paper.match(described.signatures, described.frames, pair, settings) for pair in pairs]
