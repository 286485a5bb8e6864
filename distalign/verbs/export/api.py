"""`distalign.export`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from distalign.engine.outcome import Quiet
from distalign.engine.sources import Place, Results
from distalign.verbs.export import VERB
from distalign.verbs.export.plan import run
from distalign.verbs.python import public, raise_if_all_failed, settings_from, warn_of


@public
def export(
    results: Results,
    output: Place,
    *,
    format: Literal["nifti", "nrrd", "dicom", "ome-zarr", "csv"] = "nifti",
    split: bool = False,
    grid: Literal["axial", "acquired"] | None = None,
    times: Sequence[float] | None = None,
    originals: Place | None = None,
    subjects: Sequence[str] | None = None,
) -> None:
    """Write each subject's results as files, under ``output/SUBJECT/``.

    A subject that cannot be exported gives a warning, and if none can be, an error.

    Parameters
    ----------
    results : path, Dataset, DataTree or mapping
        What `stack`, `model` or `fuse` gave, or their store.
    output : path
        A folder.
    format : {"nifti", "nrrd", "dicom", "ome-zarr", "csv"}
        The kind of file. DICOM and CSV are not for the results of `fuse`.
    split : bool
        Write a file for each bin or volume.
    grid : {"axial", "acquired"}, optional
        Where a model's bins and instants are rendered. By default it is the model's axial grid.
    times : list of float, optional
        The seconds, on the clock of the variable ``time``, at which to render a model too.
    originals : path, optional
        The scanner's files. DICOM then joins their patient and study, and CSV gets their UIDs.
    subjects : list of str, optional
        Export only these subjects.

    Examples
    --------
    >>> import os, distalign
    >>> from distalign.phantoms import torso
    >>> results = distalign.stack({"v01": torso(slices=8, frames=30, size=64).dataset})
    >>> distalign.export(results, "volumes")
    >>> sorted(os.listdir("volumes/v01"))
    ['distalign.json', 'volumes.nii.gz']
    """
    outcomes = run(results, output, Quiet(), *settings_from(locals(), *VERB.settings))
    raise_if_all_failed(outcomes)
    warn_of(outcomes)
