"""The inputs of `benchmarks.commands`: of other seeds, planes and sizes than any used for tuning.

They import what they need when called, since a process's peak memory starts at its parent's.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

_FIRST_SEED = 8000


@dataclass(frozen=True)
class Size:
    """How much of each kind of input there is."""

    subjects: int
    scan: tuple[int, int, int]  # slices, frames, and pixels along a side
    samples: int  # of each dataset that is aligned
    patches: int  # on the paper's largest grid; 0 is the 2D kicking fetus instead


SIZES = {"small": Size(1, (16, 30, 112), 1000, 0), "large": Size(2, (32, 60, 256), 20_000, 120)}


def write_inputs(folder: Path, size: Size) -> None:
    """Everything that a command reads, in a new folder."""
    folder.mkdir(parents=True)
    _write_scans(folder, size)
    _write_results(folder)
    _write_datasets(folder, size.samples)
    _write_patches(folder / "patches.zarr", size.patches)


def _write_scans(folder: Path, size: Size) -> None:
    from distalign.phantoms import torso
    from tests.formats.dicom_files import write_series

    for number in range(size.subjects):
        name, seed = f"s{number}", _FIRST_SEED + number
        scan = torso(*size.scan, seed=seed, orientation="coronal").dataset
        image, affine = scan["image"], np.array(scan.attrs["affine"])
        write_series(folder / "dicom" / name, image.values, affine, scan["time"].values)
        image.encoding["chunks"] = (1, *image.shape[1:])
        scan.to_zarr(folder / "cohort.zarr", group=name, mode="a", consolidated=False)


def _write_results(folder: Path) -> None:
    import distalign
    from benchmarks.modelling import save_lesion
    from distalign.phantoms import torso

    distalign.stack(folder / "cohort.zarr", folder / "results.zarr")
    models = distalign.model(folder / "cohort.zarr", folder / "models.zarr")
    for name, model in models.children.items():
        mask = save_lesion(model.to_dataset(), torso(2, 2, 32), folder / "masks")[0]
        mask.rename(mask.with_name(f"{name}.nii.gz"))


def _write_datasets(folder: Path, samples: int) -> None:
    from benchmarks.peers import view

    state = np.random.default_rng(_FIRST_SEED).beta(1, 2.5, samples)
    for seed, name in enumerate("ab", _FIRST_SEED):
        np.save(folder / f"{name}.npy", view(state, seed, features=256))


def _write_patches(store: Path, count: int) -> None:
    from benchmarks.fusion_scale import write_patches
    from distalign.phantoms import kicking_fetus

    if count:
        write_patches(store, count, error=3)
    else:
        fetus = kicking_fetus(seed=_FIRST_SEED, shift=3, degrees=3)
        fetus.dataset.to_zarr(store, group="fetus", consolidated=False)
