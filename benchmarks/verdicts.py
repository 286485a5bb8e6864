"""Whether the estimated error, the verdict and the breath are right, on varied phantom scans."""

from __future__ import annotations

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy import analysed, scanned, solved
from benchmarks.population import PLANE_SHARES, kind, traits, varied
from benchmarks.tables import show
from distalign.data.verdicts import VERDICTS
from distalign.engine.thread_limits import single_threaded
from distalign.stacking.solution import plan_volumes

FIRST_SEED = 180_000  # the method was not developed on these seeds
NEVER_GOOD = {"Contrast", "DeadSlice", "FrozenSlice"}


@dataclass(frozen=True)
class Trial:
    """One scan's result beside its truth."""

    seed: int
    plane: str
    quality: dict[str, Any]
    error_mm: float
    breath_mm: float
    mixes_postures: bool

    @property
    def band(self) -> str:
        if NEVER_GOOD & set(traits(self.seed)) or self.mixes_postures:
            return "mixed contrasts or postures, or a dead slice"
        bands = ("error under a tenth of a breath", "a tenth to a fifth", "over a fifth")
        return bands[np.digitize(self.error_mm / self.breath_mm, [0.1, 0.2])]


def trial(data: Path | None, seed: int) -> Trial:
    options = varied(seed, data)
    phantom, subject = scanned(options)
    reviewed, scan = analysed(subject)
    solution = plan_volumes(solved(reviewed, scan), scan)
    source, kept = solution.variables["source"], solution.variables["valid"]
    postures = phantom.posture_mm[np.arange(len(kept)), source]
    return Trial(
        seed,
        options["orientation"],
        solution.quality,
        phantom.spread_mm(source),
        phantom.breath_mm,
        mixes_postures=np.linalg.norm(np.ptp(postures, axis=1), axis=-1).max() > 2,
    )


def _verdicts(band: str, trials: list[Trial]) -> dict[str, Any]:
    given = [one.quality["verdict"] for one in trials if one.band == band]
    return {"truth": band, **{verdict: given.count(verdict) for verdict in VERDICTS[::-1]}}


def _errors(name: str, trials: list[Trial]) -> dict[str, Any]:
    ratios = [(one.quality["error_mm"] or np.nan) / one.error_mm for one in trials]
    counts = np.sum([(t.quality["frames_left_out"], t.quality["frames"]) for t in trials], axis=0)
    return {
        "scans": name,
        "number": len(trials),
        "within a factor of two": int((np.abs(np.log2(ratios)) < 1).sum()),
        "not estimated": int(np.isnan(ratios).sum()),
        "median estimate / truth": float(np.nanmedian(ratios)),
        "frames left out": f"{counts[0] / counts[1]:.2%}",
    }


def _breaths(plane: str, trials: list[Trial]) -> dict[str, Any]:
    good = [one for one in trials if one.plane == plane and one.quality["verdict"] == "good"]
    ratios = np.array([one.quality["breath_mm"] / one.breath_mm for one in good])
    low, median, high = np.quantile(ratios, [0.1, 0.5, 0.9]).tolist()
    return {
        "plane": plane,
        "good scans": len(good),
        "within 10%": int((np.abs(ratios - 1) <= 0.1).sum()),
        "breath / truth, 10th percentile": low,
        "median": median,
        "90th percentile": high,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public scans, if you have it")
    parser.add_argument("--scans", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.scans)
    with ProcessPoolExecutor() as pool:
        trials = list(pool.map(partial(single_threaded, trial, given.data), seeds))
    show([_verdicts(band, trials) for band in sorted({one.band for one in trials})])
    kinds = {k: [t for t in trials if kind(t.seed) == k] for k in ("clean", "mishap", "hopeless")}
    show([_errors(name, own) for name, own in (kinds | {"all": trials}).items()])
    show([_breaths(plane, trials) for plane in PLANE_SHARES])


if __name__ == "__main__":
    main()
