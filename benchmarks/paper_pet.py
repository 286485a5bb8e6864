"""Section 3.4: the breathing signal of PET sinograms that were taken in gaps of the MR."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import distalign
from benchmarks.paper_figures import against_weight, figure
from benchmarks.tables import show
from distalign.phantoms import pet_mr

WEIGHTS = (0.1, 1, 3, 10, 100)
SEEDS = range(5000, 5003)


def redraw(folder: Path) -> None:
    """Fig. 10."""
    runs = np.array([_correlations(seed) for seed in SEEDS])
    with figure(folder, 10, "weighting the MR") as axes:
        against_weight(axes, WEIGHTS, runs[:, :-1], "correlation with depth, unpaired PET")
        axes.axhline(runs[:, -1].mean(), color="C1", linestyle="--", label="default")
        axes.legend()
    means = dict(zip([*map(str, WEIGHTS), "default"], runs.mean(axis=0), strict=True))
    show([{"Fig. 10: C": "correlation", **means}], digits=3)


def _correlations(seed: int) -> list[float]:
    """For each weight, and then for the default. An eigenvector's sign means nothing."""
    scan = pet_mr(paired=450, unpaired=50, seed=seed)
    signals = (
        distalign.align([scan.mr, scan.pet], pairs=scan.pairs, weights=weights).embeddings[1][:, 0]
        for weights in [*([c, 1] for c in WEIGHTS), None]
    )
    return [abs(np.corrcoef(one[scan.gap], scan.depth[scan.gap])[0, 1]) for one in signals]
