"""Correspondences between datasets: which are linked, and the pairs that are given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from distalign.errors import UsageError
from distalign.manifold.matching import Links

# From two datasets' numbers to their (pair, 2) sample numbers.
Pairs = Mapping[tuple[int, int], Any]

PARTNERS = 10


def same_index(sizes: Sequence[int]) -> list[Links]:
    """Sample i of every dataset is in one state. The tail of a longer dataset is unpaired."""
    return given(
        {
            (n, m): np.arange(min(sizes[n], sizes[m]))[:, None].repeat(2, axis=1)
            for n, m in to_match(len(sizes))
        },
        sizes,
    )


def given(pairs: Pairs, sizes: Sequence[int]) -> list[Links]:
    """The user's pairs, checked. One that is given twice counts once."""
    merged: dict[tuple[int, int], list[np.ndarray]] = {}
    for key, listed in pairs.items():
        n, m = _datasets(key, len(sizes))
        numbers = _samples(listed, (n, m), sizes)
        merged.setdefault((min(n, m), max(n, m)), []).append(numbers if n < m else numbers[:, ::-1])
    unique = {key: np.unique(np.concatenate(parts), axis=0) for key, parts in merged.items()}
    return [
        Links(n, m, both[:, 0], both[:, 1], np.ones(len(both)))
        for (n, m), both in unique.items()
        if len(both)
    ]


def to_match(datasets: int) -> list[tuple[int, int]]:
    """The pairs of datasets to link: all of a few, or else at most `PARTNERS` for each.

    Random rings put every dataset a few links from every other. Along a chain, the slowest modes
    would follow the datasets' order and not their states.
    """
    if datasets <= PARTNERS + 1:
        return list(combinations(range(datasets), 2))
    random = np.random.default_rng(0)
    rings = [random.permutation(datasets).tolist() for _ in range(PARTNERS // 2)]
    steps = ((ring[k - 1], ring[k]) for ring in rings for k in range(datasets))
    return sorted({(min(step), max(step)) for step in steps})


def _datasets(key: Any, count: int) -> tuple[int, int]:
    two = isinstance(key, tuple) and len(key) == 2
    if not (two and all(isinstance(n, int | np.integer) for n in key) and key[0] != key[1]):
        raise UsageError(f"a key of pairs is two different datasets, such as (0, 1), not {key!r}")
    if min(key) < 0 or max(key) >= count:
        raise UsageError(f"the key {key} of pairs is out of range: datasets are 0 to {count - 1}")
    return int(key[0]), int(key[1])


def _samples(listed: Any, key: tuple[int, int], sizes: Sequence[int]) -> np.ndarray:
    malformed = f"the pairs of datasets {key} must be rows of two whole sample numbers"
    try:
        numbers = np.asarray(listed if hasattr(listed, "shape") else list(listed))
    except (TypeError, ValueError):
        raise UsageError(malformed) from None
    if not numbers.size:
        return np.empty((0, 2), int)
    if numbers.shape[1:] != (2,):
        raise UsageError(f"{malformed}: (pair, 2) in shape, not {numbers.shape}")
    if numbers.dtype.kind not in "iuf" or (numbers != np.round(numbers)).any():
        raise UsageError(malformed)
    for dataset, column in zip(key, numbers.T, strict=True):
        if (outside := column[(column < 0) | (column >= sizes[dataset])]).size:
            raise UsageError(
                f"the pairs of datasets {key} are out of range: they name sample "
                f"{outside[0]:.0f} of dataset {dataset}, which has 0 to {sizes[dataset] - 1}"
            )
    return numbers.astype(int)
