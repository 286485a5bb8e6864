"""The main jobs from end to end, on phantoms whose truth is known."""

from __future__ import annotations

import os
from contextlib import nullcontext
from pathlib import Path

import nibabel as nib
import numpy as np
from dask.system import CPU_COUNT

from distalign.cluster.connect import local_cluster
from distalign.engine.outcome import Listener, Quiet
from distalign.engine.settings import CohortSettings
from distalign.errors import UsageError
from distalign.exports.nifti import write_nifti
from distalign.exports.picture import Label, Picture
from distalign.phantoms import kicking_fetus, torso
from distalign.phantoms.scoring import dice
from distalign.settings import divided
from distalign.store.location import Location
from distalign.store.reading import open_group
from distalign.verbs.fuse import plan as fusing
from distalign.verbs.fuse.settings import FuseSettings
from distalign.verbs.import_ import plan as importing
from distalign.verbs.model import plan as modelling
from distalign.verbs.stack.before_and_after import draw_before_and_after
from distalign.verbs.table import VERBS
from distalign.verbs.verb import Outcomes

_AGAIN = CohortSettings(overwrite=True)
_PROTOCOLS = ("interleaved", "gated", "sequential")


def _check_ours(folder: Path) -> None:
    ours = any((folder / name).exists() for name in ("phantoms.zarr", "fused.zarr", "model.zarr"))
    if Location.of(folder).exists() and not ours:
        raise UsageError(f"{folder} holds other files; choose another folder with -o")


def stack_demo(output: str, listener: Listener) -> Outcomes:
    """Make a phantom cohort under `output`, stack it on a local cluster, and show the result."""
    folder = Path(output)
    cohort, results = folder / "phantoms.zarr", folder / "results.zarr"
    _check_ours(folder)

    listener.noted(f"scanning {len(_PROTOCOLS)} breathing phantoms")
    phantoms = {
        protocol: torso(slices=28, frames=40, size=128, seed=seed, protocol=protocol)
        for seed, protocol in enumerate(_PROTOCOLS)
    }
    subjects = {name: one.dataset for name, one in phantoms.items()}
    importing.run(subjects, cohort, Quiet(), how=_AGAIN)
    # Its private sockets are Unix's, so on Windows threads stand in.
    with nullcontext() if os.name == "nt" else local_cluster(min(len(phantoms), CPU_COUNT)):
        outcomes = VERBS["stack"].run([str(cohort)], str(results), {"overwrite": True}, listener)
        exported = VERBS["export"].run([str(results)], str(folder / "nifti"), {}, Quiet())
    if errors := {k: v for k, v in {**exported, **outcomes}.items() if v.status == "error"}:
        return errors

    stacked = {name: open_group(Location.of(results) / name) for name in phantoms}
    draw_before_and_after(stacked, folder / "before-after.png")
    print("\nMean error in the diaphragm's position across slices, against the truth:")
    for name, result in stacked.items():
        source, reference = result["source"].values, result.attrs["reference_slice"]
        unsorted = np.broadcast_to(source[:, [reference]], source.shape)
        before, after = (phantoms[name].stacking_error_mm(s, reference) for s in (unsorted, source))
        print(f"  {name:12} {before:4.1f} mm as acquired, {after:4.1f} mm stacked")
    print(f"\n4D volumes: {folder / 'nifti'}\nPicture:    {folder / 'before-after.png'}")
    print(f"Report:     {folder / 'results.html'}")
    return outcomes


def fusion_demo(output: str, listener: Listener) -> Outcomes:
    """Fuse a kicking fetus's patches under `output`, and compare with their plain average."""
    folder, fetus = Path(output), kicking_fetus()
    _check_ours(folder)
    store, subjects = folder / "fused.zarr", {"fetus": fetus.dataset}
    outcomes = fusing.run(subjects, store, listener, how=_AGAIN)
    if outcomes["fetus"].status == "error":
        return outcomes
    VERBS["export"].run([str(store)], str(folder / "nifti"), {}, Quiet())
    plain = fusing.run(subjects, None, Quiet(), FuseSettings(method="average"))
    results = {
        "averaged": plain["fetus"].value,
        "fused": open_group(Location.of(store) / "fetus"),
    }
    print("\nRMS distance from the nearest true pose, in grey levels:")
    for name, result in results.items():
        print(f"  {name:9} {fetus.ghosting(result['fused'].values[result['pose_of'].values]):5.1f}")
    print(f"\nPictures: {folder / 'nifti'}\nGallery:  {folder / 'fused.html'}")
    return outcomes


def model_demo(output: str, listener: Listener) -> Outcomes:
    """Model a phantom under `output`, track its lesion, and compare with the truth."""
    folder = Path(output)
    _check_ours(folder)
    listener.noted("scanning a breathing phantom")
    phantom, store = torso(slices=35, frames=30, size=128), folder / "model.zarr"
    settings = divided({"overwrite": True}, *VERBS["model"].settings)
    outcomes = modelling.run({"phantom": phantom.dataset}, store, listener, *settings)
    if outcomes["phantom"].status == "error":
        return outcomes
    image = open_group(Location.of(store) / "phantom")["midposition"]
    affine = np.array(image.attrs["affine"])
    lesion, swept = phantom.lesion_masks(image.shape, affine)
    write_nifti(folder, Picture.of("lesion", Label("the true lesion"), lesion.astype("u1"), affine))
    given = {"mask": folder / "lesion.nii.gz", "overwrite": True}
    tracked = VERBS["track"].run([str(store)], str(folder / "tracks"), given, listener)
    if tracked["phantom"].status == "error":
        return tracked

    track = tracked["phantom"].value.isel(structure=0)
    true = phantom.lesion_path(track["time_s"].values)
    print("\nThe lesion's motion from peak to peak in mm, along x, y and z:")
    for name, ranges in (("tracked", track["peak_to_peak"].values), ("true", np.ptp(true, axis=0))):
        print(f"  {name:8}", *(f"{mm:5.1f}" for mm in ranges))
    itv = np.asarray(nib.load(folder / "tracks/phantom/mask_itv.nii.gz").dataobj).T  # type: ignore[attr-defined]
    print(f"Its ITV has a Dice coefficient of {dice(itv, swept):.2f} with the true one.")
    print(f"\nModel:  {folder / 'model.html'}\nTracks: {folder / 'tracks/track.html'}")
    return tracked


DEMOS = {"stack": stack_demo, "model": model_demo, "fuse": fusion_demo}
