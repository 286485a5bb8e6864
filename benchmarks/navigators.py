"""The excess error of stacking with a navigator slice, beside that of the same scan without it."""

from __future__ import annotations

import argparse
import warnings

import numpy as np
import xarray as xr

import distalign
from benchmarks.tables import show
from distalign.phantoms import Phantom, torso

FIRST_SEED = 7100
INTERVAL_S = 0.4  # between data frames; the navigator comes halfway
SCANS = {
    "slice after slice": {"protocol": "sequential"},
    "slice after slice, coronal": {"protocol": "sequential", "orientation": "coronal"},
    "slice after slice, axial": {"protocol": "sequential", "orientation": "axial"},
    "slice after slice, with drift": {"protocol": "sequential", "drift_mm": 4},
    "interleaved": {},
}


def with_navigator(phantom: Phantom) -> xr.Dataset:
    """Its scan, with the slice through the right dome before, between and after its frames."""
    times = INTERVAL_S * (np.arange(phantom.time.size + 1) - 0.5)
    slice_ = round(np.linalg.solve(phantom.affine, [*phantom.dome, 1])[2])
    return phantom.dataset.assign(
        navigator=(
            ("navigator_frame", "navigator_row", "navigator_col"),
            phantom.navigator(slice_, times),
        ),
        navigator_place=(("slice", "frame"), np.interp(phantom.time, times, np.arange(len(times)))),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    warnings.filterwarnings("ignore", message=".*: (doubtful|failed): ")
    rows, seeds = [], range(FIRST_SEED, FIRST_SEED + parser.parse_args().repeats)
    for name, options in SCANS.items():
        errors = []
        for seed in seeds:
            phantom = torso(16, 30, 96, seed=seed, interval_s=INTERVAL_S, **options)
            scans = phantom.dataset, with_navigator(phantom)
            errors.append([phantom.excess_error(distalign.stack(one)["state"]) for one in scans])
        without, navigated = np.mean(errors, axis=0).tolist()
        rows.append(
            {"scan": name, "without": without, "with": navigated, "ratio": navigated / without}
        )
    show(rows)


if __name__ == "__main__":
    main()
