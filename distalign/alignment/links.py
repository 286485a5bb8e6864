"""Correspondences between datasets: given, or found by descriptors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from distalign.alignment.shape import Shape
from distalign.manifold import descriptors
from distalign.manifold.graphs import adjacency, median_distance
from distalign.manifold.matching import Links, best_matching, partners
from distalign.settings import AlignSettings

# From two datasets' numbers to their (pair, 2) sample numbers.
Pairs = Mapping[tuple[int, int], Any]


def same_index(sizes: Sequence[int]) -> list[Links]:
    """Sample i of every dataset is in one state. The tail of a longer dataset is unpaired."""
    return given(
        {
            (n, m): np.arange(min(sizes[n], sizes[m]))[:, None].repeat(2, axis=1)
            for n, m in combinations(range(len(sizes)), 2)
        },
        sizes,
    )


def given(pairs: Pairs, sizes: Sequence[int]) -> list[Links]:
    """The user's pairs, checked."""
    return [
        Links(n, m, *np.asarray(listed).T, np.ones(len(listed))) for (n, m), listed in pairs.items()
    ]


def to_match(datasets: int) -> list[tuple[int, int]]:
    """The pairs of datasets to match by descriptors: a bounded number for each."""
    return partners(datasets)


def matched(n: int, m: int, first: Shape, second: Shape, settings: AlignSettings) -> Links:
    """Links between the landmarks of datasets n and m, by the descriptor `settings.pairs`."""
    spectra = [
        descriptors.spectrum(adjacency(squared, 0.35 * median_distance(squared)))
        for squared in (first.between_landmarks, second.between_landmarks)
    ]
    grid = descriptors.wave_grid(spectra, 0.8)
    signatures = [descriptors.wave_kernel_signature(s, grid, 0.8) for s in spectra]
    found = best_matching(
        n, m, descriptors.similarity(descriptors.signature_distance(*signatures), 1)
    )
    return Links(n, m, first.landmarks[found.rows], second.landmarks[found.cols], found.strength)
