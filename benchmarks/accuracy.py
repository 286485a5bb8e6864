"""How well each method stacks, and what each step of `auto` adds."""

from __future__ import annotations

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benchmarks import compensation, real_cines
from benchmarks.ablation import STEPS, without
from benchmarks.population import real_parts
from benchmarks.tables import geometric_mean, show
from distalign.breathing.all_pairs import describe, match_batch
from distalign.breathing.analysis import analyse
from distalign.breathing.exclusion import left_out_beforehand
from distalign.breathing.review import Reviewed, review
from distalign.breathing.state import BreathingState, breathing_state
from distalign.data.stack import Stack
from distalign.engine.thread_limits import single_threaded
from distalign.phantoms import torso
from distalign.store.cohort import stack_of
from distalign.verbs.stack.settings import StackSettings

FIRST_SEED = 5000  # the method was not developed on these seeds
METHODS = ("auto", "rank", "wks", "hks", "rw")
PROTOCOLS: dict[str, dict[str, Any]] = {
    "interleaved": {},
    "odd-even": {"protocol": "odd-even"},
    "slice after slice": {"protocol": "sequential"},
    "gated": {"protocol": "gated"},
    "untimed": {"timed": False},
}
TRAITS: dict[str, dict[str, Any]] = {
    "coronal": {"orientation": "coronal"},
    "oblique, upside down": {"orientation": "oblique", "upside_down": True},
    "axial": {"orientation": "axial"},
    "symmetric breaths": {"symmetric": True},
    "flicker, drift, deep breaths": {"flicker": 0.08, "drift_mm": 5, "deep_breaths": 2},
    "noise 0.2": {"noise": 0.2},
}


def analysed(subject: xr.Dataset, method: str = "auto") -> tuple[Reviewed, Stack]:
    """The analysis of each slice, and the stack that they are of."""
    scan, settings = stack_of(subject), StackSettings(method=method)
    left_out = left_out_beforehand(scan, settings)
    analyses = [
        analyse(pixels, left_out[number], number, scan.affine, settings)
        for number, pixels in enumerate(subject["image"].values)
    ]
    return review(analyses, left_out, scan, settings), scan


def solved(reviewed: Reviewed, scan: Stack, method: str = "auto") -> BreathingState:
    """The breathing state by one method."""
    settings = StackSettings(method=method)
    links = [match_batch(describe(reviewed, settings), 0, 1, settings)]
    return breathing_state(reviewed, links, scan, settings)


def scanned(options: dict[str, Any]) -> tuple[Any, xr.Dataset]:
    """A phantom, and its scan with times unless `timed` is false."""
    phantom = torso(**{name: value for name, value in options.items() if name != "timed"})
    return phantom, phantom.dataset.drop_vars([] if options.get("timed", True) else "time")


def _scores(case: Any) -> dict[str, float]:
    if isinstance(case, dict):
        truth, subject = scanned(case)
    else:
        truth = case()
        subject = truth.dataset
    default = analysed(subject)
    states = {m: solved(*(default if m == "auto" else analysed(subject, m)), m) for m in METHODS}
    for step in STEPS:
        with without(step):
            states[f"no {step}"] = solved(*default)
    scores = {name: max(truth.excess_error(s.coordinates), 0.005) for name, s in states.items()}
    if isinstance(case, dict):
        state = states["auto"]
        used = state.valid & ~state.still[:, None]
        pair = (values[used] for values in (state.amplitude, truth.depth))
        scores["r"] = float(np.corrcoef(*pair)[0, 1])
    return scores


def _cases(data: Path | None, repeats: int) -> dict[str, list[Any]]:
    seeds = iter(range(FIRST_SEED, 2 * FIRST_SEED))
    cases: dict[str, list[Any]] = {
        name: [{"slices": 20, "seed": next(seeds), **options} for _ in range(repeats)]
        for name, options in (PROTOCOLS | TRAITS).items()
    }
    if data:
        rng = np.random.default_rng(FIRST_SEED)
        for name in PROTOCOLS:
            cases[f"real chest and trace, {name}"] = [
                case | {"seed": next(seeds)} | real_parts(rng, data) for case in cases[name]
            ]
        for name, make, folder in (
            ("real liver cines", real_cines.liver, "liver_cine"),
            ("real chest pair", real_cines.chest, "lung_pair"),
            ("real hearts", real_cines.heart, "cardiac_cine"),
        ):
            cases[name] = [partial(make, path) for path in sorted((data / folder).glob("*.npz"))]
    return cases


def _row(name: str, runs: list[dict[str, float]]) -> dict[str, Any]:
    means = {key: geometric_mean([run[key] for run in runs]) for key in runs[0] if key != "r"}
    correlations = [run["r"] for run in runs if "r" in run]
    return {
        "scan": name,
        **{method: means.pop(method) for method in METHODS},
        "wks / auto": f"{geometric_mean([run['wks'] / run['auto'] for run in runs]):.1f}",
        "amplitude r": float(np.mean(correlations)) if correlations else "",
        **means,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public scans, if you have it")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workers", type=int, help="processes (default: one for each core)")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers) as pool:
        runs = {
            name: pool.map(partial(single_threaded, _scores), cases)
            for name, cases in _cases(given.data, given.repeats).items()
        }
        scores = {name: list(results) for name, results in runs.items()}
        scores["all phantoms"] = [run for own in scores.values() for run in own if "r" in run]
        show([_row(name, own) for name, own in scores.items()], digits=3)
    show(compensation.rows())


if __name__ == "__main__":
    main()
