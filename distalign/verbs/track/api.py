"""`distalign.track`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from distalign.data.structure import MOST_POINTS, Structure
from distalign.engine.outcome import Quiet
from distalign.engine.sources import Place, Results
from distalign.errors import UsageError
from distalign.verbs.python import like, public, results_of, settings_from
from distalign.verbs.track import VERB
from distalign.verbs.track.inputs import Points
from distalign.verbs.track.plan import run


@public
def track(
    model: Results,
    output: Place,
    *,
    points: Place | ArrayLike | None = None,
    mask: Place | None = None,
    structures: Sequence[str] | None = None,
    drawn_on: str | int | None = None,
    format: Literal["nifti", "nrrd"] = "nifti",
    originals: Place | None = None,
    subjects: Sequence[str] | None = None,
    overwrite: bool = False,
) -> xr.Dataset | xr.DataTree:
    """Follow points or masks through a model, and write tables and masks to ``output/SUBJECT/``.

    Parameters
    ----------
    model : path, Dataset, DataTree or mapping
        What `model` gave, or its store.
    output : path
        A folder. It also gets the report ``track.html`` and the table ``track.csv``.
    points : path or array, optional
        A table with the columns x, y and z in LPS mm, and perhaps name and subject; or one
        subject's (point, 3) places.
    mask : path, optional
        A NIfTI, NRRD or RTSTRUCT file, or a folder with one named after each subject.
    structures : list of str, optional
        Follow only these of the mask's structures.
    drawn_on : "midposition" or int, optional
        The picture that they were marked on: the mid-position image, or the bin of this number.
        An RTSTRUCT on one of the model's series says so itself.
    format : {"nifti", "nrrd"}
        The kind of file for the masks. An RTSTRUCT is written too.
    originals : path, optional
        The scanner's files, as they were given to `export`.
    subjects : list of str, optional
        Track only these subjects.
    overwrite : bool
        Replace the tracks of other points or masks.

    Returns
    -------
    Dataset or DataTree
        Each structure's ``path``, ``peak_to_peak`` motion and volumes: a Dataset for a Dataset,
        and otherwise a child for each subject.

    Raises
    ------
    UsageError, DataError
        For a wrong path, setting or output; and if no subject can be tracked.

    Examples
    --------
    >>> import distalign
    >>> from distalign.phantoms import torso
    >>> phantom = torso(slices=24, frames=24, size=64, period_s=3.2)
    >>> lesion = phantom.lesion_path(phantom.time).mean(axis=(0, 1))
    >>> tracks = distalign.track(distalign.model(phantom.dataset), "tracks", points=[lesion])
    >>> tracks["path"].dims
    ('structure', 'instant', 'axis')
    """
    held = None
    if not isinstance(points, str | os.PathLike | None):
        held, points = _as_points(points), None
    (settings,) = settings_from(locals(), *VERB.settings)
    return like(model, results_of(run(model, output, Quiet(), settings, held), None))


def _as_points(places: ArrayLike) -> Points:
    try:
        array = np.atleast_2d(np.asarray(places, float))
    except (TypeError, ValueError):
        array = np.empty((0, 0))
    if array.shape[1:] != (3,) or not 0 < len(array) <= MOST_POINTS or not np.isfinite(array).all():
        raise UsageError(f"points must be a path, or from 1 to {MOST_POINTS:,} rows of 3 numbers")
    return {None: [Structure.point(f"point {k}", place) for k, place in enumerate(array, 1)]}
