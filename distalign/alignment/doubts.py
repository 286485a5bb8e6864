"""Reasons, in plain words, not to trust an alignment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from distalign.alignment.correspondence import DescriptorLinks
from distalign.manifold.embedding import separation
from distalign.manifold.matching import Links

# Empirical, from development on phantoms and COIL-20.
_MOST_SEPARATION = 0.5  # of the variance, that may lie between the datasets
_LEAST_SPAN = 0.2  # standard deviations, that the middle nine tenths of the samples must span
_DIFFERENT_TURN = 1.4  # the norm of the difference of two turns; a mirror gives 2

SYMMETRIC = (
    "its match may be mirrored or rotated: its shape is too symmetric, or too unlike the others, "
    "for descriptors to tell which way round it goes; give a few pairs"
)
INCONSISTENT = (
    "its match may be mirrored or rotated: its links to the other datasets contradict each other; "
    "give a few pairs"
)
COLLAPSED = (
    "the embedding has collapsed: it tells the datasets apart, and not their states; "
    "raise mu, or give more pairs"
)
CLUMPED = (
    "the embedding has collapsed: nearly all samples lie at one point, and a few far away; "
    "raise neighbors, or remove outliers"
)


def doubts_of(embeddings: Sequence[np.ndarray], links: Sequence[Links]) -> list[list[str]]:
    """The reasons for each dataset."""
    found = [link for link in links if isinstance(link, DescriptorLinks)]
    # Later components may tell datasets apart without harm to the states in the first two.
    leading = [own[:, :2] for own in embeddings]
    first = np.concatenate(leading)[:, 0]
    common = [COLLAPSED] if separation(leading) > _MOST_SEPARATION else []
    if np.ptp(np.quantile(first, [0.05, 0.95])) < _LEAST_SPAN * first.std():
        common.append(CLUMPED)
    every = _ends(found)
    unsure = _ends([link for link in found if link.ambiguous])
    wrong = _ends(_contradicted(found))
    return [
        common + [SYMMETRIC] * (2 * unsure[n] > every[n]) + [INCONSISTENT] * (wrong[n] > 0)
        for n in range(len(embeddings))
    ]


def _ends(links: Sequence[DescriptorLinks]) -> Counter[int]:
    return Counter(n for link in links for n in (link.first, link.second))


def _contradicted(links: Sequence[DescriptorLinks]) -> list[DescriptorLinks]:
    """The links whose turn is not that of another path between their datasets."""
    if not links:
        return []
    onward: dict[int, list[tuple[int, np.ndarray]]] = {}
    for link in links:
        onward.setdefault(link.first, []).append((link.second, link.turn))
        onward.setdefault(link.second, []).append((link.first, link.turn.T))
    turns, reached = {links[0].first: np.eye(2)}, [links[0].first]
    for n in reached:
        for m, turn in onward[n]:
            if m not in turns:
                turns[m] = turns[n] @ turn
                reached.append(m)
    return [
        link
        for link in links
        if link.first in turns
        and np.linalg.norm(turns[link.first] @ link.turn - turns[link.second]) > _DIFFERENT_TURN
    ]
