"""How well `model` and `track` follow the phantom's lesion, and the time that they take."""

from __future__ import annotations

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import xarray as xr

import distalign
from benchmarks import timing
from benchmarks.speed import cohort_in
from benchmarks.tables import show
from distalign.exports.nifti import write_nifti
from distalign.exports.picture import Label, Picture
from distalign.phantoms import Phantom, torso
from distalign.phantoms.scoring import dice

FIRST_SEED = 7000  # the method was not developed on these seeds
SCANS = {
    "sagittal": {},
    "coronal": {"orientation": "coronal"},
    "axial": {"orientation": "axial"},
    "oblique": {"orientation": "oblique"},
    "sagittal, slice after slice": {"protocol": "sequential"},
}


def save_lesion(model: xr.Dataset, phantom: Phantom, folder: Path) -> tuple[Path, np.ndarray]:
    """The file of the true lesion on the model's image, and the true ITV."""
    affine = np.array(model["midposition"].attrs["affine"])
    lesion, swept = phantom.lesion_masks(model["midposition"].shape, affine)
    folder.mkdir(parents=True, exist_ok=True)
    write_nifti(folder, Picture.of("lesion", Label("lesion"), lesion.astype("u1"), affine))
    return folder / "lesion.nii.gz", swept


def lesion_errors(phantom: Phantom, folder: Path) -> dict[str, Any]:
    """In mm. The ranges have one for each axis."""
    model = distalign.model(phantom.dataset)
    mask, swept = save_lesion(model, phantom, folder)
    track = distalign.track(model, folder, mask=mask, overwrite=True).isel(structure=0)
    true = phantom.lesion_path(track["time_s"].values)
    apart = track["path"].values - true
    return {
        "path": np.linalg.norm(apart - apart.mean(axis=0), axis=1).mean(),
        "breath": np.abs(
            track["breath"].values - np.ptp(np.percentile(true, [5, 95], axis=0), axis=0)
        ),
        "peak to peak": np.abs(track["peak_to_peak"].values - np.ptp(true, axis=0)),
        "Dice": dice(np.asarray(nib.load(folder / "subject/mask_itv.nii.gz").dataobj).T, swept),
        "good": track.attrs["quality"]["verdict"] == "good",
    }


def _accuracy(scan: str, repeats: int, folder: Path) -> dict[str, Any]:
    seeds = range(FIRST_SEED, FIRST_SEED + repeats)
    rows = [
        lesion_errors(torso(35, 30, 128, seed=s, **SCANS[scan]), folder / scan / str(s))
        for s in seeds
    ]
    means = {key: np.mean([row[key] for row in rows], axis=0) for key in rows[0]}
    return {
        "scan": scan,
        "path": float(means["path"]),
        **{key: ", ".join(f"{mm:.1f}" for mm in means[key]) for key in ("breath", "peak to peak")},
        "least Dice of the ITV": min(row["Dice"] for row in rows),
        "good": f"{sum(row['good'] for row in rows)} of {repeats}",
    }


def _speed(size: tuple[int, int, int, int], folder: Path) -> dict[str, Any]:
    cohort = cohort_in(folder, size)
    stack, model = (
        timing.distalign(verb, cohort, "-o", folder / f"{verb}-{cohort.name}").seconds
        for verb in ("stack", "model")
    )
    scan = "{1} x {2} x {3}²".format(*size)
    return {"scan": scan, "stack, s": stack, "model, s": model, "ratio": model / stack}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*: (doubtful|failed): ")
    distalign.model(torso(8, 40, 32).dataset)  # compiles what the timed runs will load
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (1, 35, 40, 288), (1, 30, 24, 96), (1, 30, 240, 96)
        show([_speed(size, Path(scratch)) for size in sizes])
        if given.repeats:
            show([_accuracy(scan, given.repeats, Path(scratch)) for scan in SCANS])


if __name__ == "__main__":
    main()
