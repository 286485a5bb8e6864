"""The breathing signal in gaps of the MR: `python -m benchmarks.pet`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

import distalign
from benchmarks.tables import show
from distalign.alignment.ridge import Ridge
from distalign.manifold.embedding import eigenmap
from distalign.manifold.graphs import neighbor_graph, squared_distances
from distalign.phantoms import PetMr, pet_mr

SEEDS = range(100, 104)
COUNTS = (2500, 5000)
WEIGHTS = (1, 10, 100)
WEAK_MU = 0.01
GATES = 5


def correlations(scan: PetMr) -> dict[str, float]:
    """Each method's correlation with the true depth, over the sinograms that have no MR."""
    flat = scan.pet.reshape(len(scan.pet), -1).astype(float)
    signals = {"PET alone": eigenmap(neighbor_graph(squared_distances(flat), 1, 10), 1)[:, 0]}
    runs: dict[str, dict[str, Any]] = {
        f"MR weight {weight}{label}": {"weights": [weight, 1], "mu": mu}
        for label, mu in ((f", mu {WEAK_MU}", WEAK_MU), ("", None))
        for weight in WEIGHTS
    }
    runs["default"] = {}
    for name, options in runs.items():
        found = distalign.align([scan.mr, scan.pet], pairs=scan.pairs, **options)
        signals[name] = found.embeddings[1][:, 0]
    both = scan.pairs[0, 1][:, 1]
    kernel = flat @ flat[both].T
    signals["ridge on the true amplitude"] = Ridge(kernel[both]).predicted(scan.depth[both], kernel)
    return {
        name: abs(np.corrcoef(signal[scan.gap], scan.depth[scan.gap])[0, 1])
        for name, signal in signals.items()
    }


def gating(scan: PetMr) -> dict[str, float]:
    """The mean true depth in each gate, of the sinograms that have an MR and of the others."""
    found = distalign.align([scan.mr, scan.pet], times=scan.times, bins=GATES)
    assert found.gates
    return {
        f"{kind} {gate}": scan.depth[own & (found.gates[1] == gate)].mean()
        for kind, own in (("paired", found.paired[1]), ("unpaired", ~found.paired[1]))
        for gate in range(GATES)
    }


def main() -> None:
    warnings.simplefilter("ignore")  # weak links make some of the runs doubtful
    rows: dict[str, dict[str, str]] = {}
    for counts in COUNTS:
        found = [correlations(pet_mr(counts=counts, seed=seed)) for seed in SEEDS]
        for name in found[0]:
            r = [one[name] for one in found]
            cell = f"{np.mean(r):.3f} ({min(r):.3f} to {max(r):.3f})"
            rows.setdefault(name, {"method": name})[f"{counts} counts"] = cell
    show(list(rows.values()))
    depths = []
    for counts in COUNTS:
        found = [gating(pet_mr(counts=counts, seed=seed)) for seed in SEEDS]
        for kind in ("paired", "unpaired"):
            means = {
                f"gate {k}": np.mean([one[f"{kind} {k}"] for one in found]) for k in range(GATES)
            }
            depths.append({"counts": counts, "sinograms": kind, **means})
    show(depths, digits=1)


if __name__ == "__main__":
    main()
