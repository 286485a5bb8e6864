"""The main job from end to end, on phantoms whose truth is known."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT

from distalign.cluster.connect import local_cluster
from distalign.commands import COMMANDS, Outcomes
from distalign.errors import UsageError
from distalign.phantoms import torso
from distalign.pipeline.importing import import_cohort
from distalign.pipeline.outcome import Listener, Quiet
from distalign.reporting.picture import draw_before_and_after
from distalign.store.location import Location
from distalign.store.reading import open_subject

_PROTOCOLS = ("interleaved", "gated", "sequential")


def demo(output: str, listener: Listener) -> Outcomes:
    """Make a phantom cohort under `output`, stack it on a local cluster, and show the result."""
    folder = Path(output)
    cohort, results = folder / "phantoms.zarr", folder / "results.zarr"
    if Location.of(folder).exists() and not cohort.exists():
        raise UsageError(f"{folder} holds other files; choose another folder with -o")

    listener.noted(f"scanning {len(_PROTOCOLS)} breathing phantoms")
    phantoms = {
        protocol: torso(slices=28, frames=40, size=128, seed=seed, protocol=protocol)
        for seed, protocol in enumerate(_PROTOCOLS)
    }
    import_cohort({name: one.dataset for name, one in phantoms.items()}, cohort, True, Quiet())
    with local_cluster(min(len(phantoms), CPU_COUNT)):
        outcomes = COMMANDS["stack"].run([str(cohort)], str(results), {"overwrite": True}, listener)
        exported = COMMANDS["export"].run([str(results)], str(folder / "nifti"), {}, Quiet())
    if errors := {k: v for k, v in {**exported, **outcomes}.items() if v.status == "error"}:
        return errors

    stacked = {name: open_subject(Location.of(results) / name) for name in phantoms}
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
