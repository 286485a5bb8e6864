"""Alignment beside AlignedUMAP and Gromov-Wasserstein, and at 50,000 samples.

pip install umap-learn POT
python -m benchmarks.peers
"""

from __future__ import annotations

import resource
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import distalign
from benchmarks.tables import show


def view(state: np.ndarray, seed: int, features: int = 32) -> np.ndarray:
    """A curve through (sample, feature) space, another for each seed, with some noise."""
    random = np.random.default_rng(seed)
    curve = np.sin(state[:, None] * random.uniform(1, 4, features) + random.uniform(0, 7, features))
    return curve + 0.02 * random.standard_normal(curve.shape)


def across(embeddings: Sequence[np.ndarray]) -> np.ndarray:
    """For each sample of the first dataset, the nearest of the second."""
    return KDTree(embeddings[1]).query(embeddings[0])[1]


def ours(datasets: list[np.ndarray], **options: Any) -> np.ndarray:
    return across(distalign.align(datasets, **options).embeddings)


def aligned_umap(datasets: list[np.ndarray]) -> np.ndarray:
    import umap

    same = {i: i for i in range(len(datasets[0]))}
    return across(umap.AlignedUMAP().fit(datasets, relations=[same]).embeddings_)


def gromov_wasserstein(datasets: list[np.ndarray]) -> np.ndarray:
    import ot

    first, second = (cdist(own, own) for own in datasets)
    return ot.gromov.gromov_wasserstein(first / first.mean(), second / second.mean()).argmax(axis=1)


def row(
    case: str, method: str, match: Callable[..., np.ndarray], states: np.ndarray, **options: Any
) -> dict[str, Any]:
    """The time, and the mean error of the matched state, which runs from 0 to 1."""
    datasets = [view(state, seed) for seed, state in enumerate(states)]
    start = time.perf_counter()
    partner = match(datasets, **options)
    seconds, error = time.perf_counter() - start, np.abs(states[0] - states[1][partner]).mean()
    return {"case": case, "samples": len(partner), "by": method, "s": seconds, "error": error}


def main() -> None:
    warnings.simplefilter("ignore")
    states = np.random.default_rng(0).beta(1, 2.5, (2, 50_000))
    paired = states[[0, 0]]
    ours([view(state[:100], 0) for state in states])
    # First, so that the peak owes nothing to the other libraries.
    half = {(0, 1): np.arange(25_000)[:, None].repeat(2, axis=1)}
    large = row("half paired", "distalign", ours, paired, pairs=half)
    unit = 1 if sys.platform == "darwin" else 1024
    show([large | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9}], 4)
    for case, name, peer, truth, options in [
        ("unpaired", "Gromov-Wasserstein", gromov_wasserstein, states, {}),
        ("paired", "AlignedUMAP", aligned_umap, paired, {"pairs": "paired"}),
    ]:
        row(case, name, peer, truth[:, :100])  # imports and compiles
        rows = []
        for size in (500, 1500):
            rows.append(row(case, "distalign", ours, truth[:, :size], **options))
            rows.append(row(case, name, peer, truth[:, :size]))
        show(rows, 4)


if __name__ == "__main__":
    main()
