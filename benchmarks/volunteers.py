"""One breathing coordinate across volunteers: how true it is, and how its cost grows."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.stats import spearmanr

import distalign
from benchmarks import timing
from benchmarks.tables import show
from distalign.phantoms import Phantom, torso


def volunteer(seed: int) -> Phantom:
    """A phantom with its own anatomy and way of breathing."""
    rng = np.random.default_rng(seed)
    return torso(
        12,
        40,
        64,
        seed=seed,
        protocol=str(rng.choice(["interleaved", "odd-even", "gated"])),
        depth_mm=rng.uniform(8, 25),
        period_s=rng.uniform(3, 6),
        irregularity=rng.uniform(0.5, 1.8),
        symmetric=rng.random() < 0.25,
        hysteresis=rng.uniform(0, 1.5),
    )


def _scan(folder: Path, seed: int) -> np.ndarray:
    phantom = volunteer(seed)
    distalign.import_scans({f"v{seed}": phantom.dataset}, folder / f"{seed}.zarr")
    return phantom.depth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volunteers", type=int, default=50)
    seeds = range(7000, 7000 + parser.parse_args().volunteers)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor() as pool:
            depths = list(pool.map(partial(_scan, folder), seeds))
        few, many = folder / "few.zarr", folder / "many.zarr"
        timing.distalign("stack", *(folder / f"{seed}.zarr" for seed in seeds), "-o", few)
        shutil.copytree(few, many, copy_function=lambda a, b: Path(b).hardlink_to(a))
        for seed in seeds:
            for copy in range(9):
                (many / f"v{seed}-{copy}").symlink_to(f"v{seed}")
        rows = []
        for results, count in ((few, len(seeds)), (many, 10 * len(seeds))):
            output = folder / f"{count}.zarr"
            cost, correlations = timing.distalign("align", results, "-o", output), []
            for seed, depth in zip(seeds, depths, strict=True):
                stacked, aligned = (
                    xr.open_zarr(store, group=f"v{seed}", consolidated=False)
                    for store in (results, output)
                )
                shown = depth[stacked.attrs["reference_slice"]]
                correlations.append(spearmanr(aligned["embedding"][:, 0], shown)[0])
            rows.append(
                {
                    "volunteers": count,
                    "seconds": cost.seconds,
                    "least rank correlation": min(correlations),
                    "median": np.median(correlations),
                    "below 0.95": sum(r < 0.95 for r in correlations),
                }
            )
        show(rows, digits=3)


if __name__ == "__main__":
    main()
