"""Results to the files that viewers open."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from distalign.errors import DataError, UsageError
from distalign.formats.files import replacing
from distalign.formats.nifti import write_nifti
from distalign.pipeline.graph import Graph
from distalign.pipeline.outcome import Listener, Outcome
from distalign.pipeline.runner import run
from distalign.pipeline.subjects import Place, datasets
from distalign.store.layout import check_name
from distalign.store.location import Location
from distalign.store.reading import open_subject, reading, subject_names

Results = Place | xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset]

_RECORD = "distalign.json"


def export_results(
    results: Results, output: Place, format: str, listener: Listener
) -> dict[str, Outcome]:
    """Write each subject's volumes to a folder of its own."""
    folder = Location.of(output)
    if format != "nifti":
        raise UsageError(f"format is {format!r}; choose from nifti")
    if folder.path is None or folder.path.is_file():
        raise UsageError(f"{folder} is not a folder")
    if isinstance(results, xr.Dataset | xr.DataTree | Mapping):
        openers = {name: partial(one.copy) for name, one in datasets(results).items()}
    else:
        store = Location.of(results)
        if folder.within(store):
            raise UsageError(f"the output {folder} would change the input {store}")
        openers = {k: partial(open_subject, store / k) for k in subject_names(store, "results")}

    def job(name: str, root: Path) -> Graph:
        graph = Graph()
        graph.add(_export, openers[name], root / check_name(name))
        return graph

    return run({name: partial(job, name, folder.path) for name in openers}, listener)


def _export(open: Callable[[], xr.Dataset], folder: Path) -> Outcome:
    result = open()
    target, record = folder / "volumes.nii.gz", folder / _RECORD
    if target.exists() and not record.exists():
        raise DataError(f"{target} exists and distalign did not write it; choose another folder")
    with reading():
        volumes = result["volumes"].variable.compute(scheduler="synchronous").values
    with replacing(record) as draft:
        kept = ("summary", "quality", "compensated", "reference_slice", "settings")
        draft.write_text(json.dumps({key: result.attrs[key] for key in kept}, indent=1))
    verdict = result.attrs["quality"]["verdict"]
    with replacing(target) as draft:
        write_nifti(
            draft, volumes, np.array(result.attrs["affine"]), description=f"distalign {verdict}"
        )
    return Outcome("done", f"{target} (verdict: {verdict})")
