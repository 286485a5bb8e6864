"""`distalign.fuse`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import xarray as xr

from distalign.engine.outcome import Quiet
from distalign.engine.sources import Input, Place
from distalign.verbs.fuse import VERB
from distalign.verbs.fuse.plan import run
from distalign.verbs.python import like, public, results_of, settings_from


@public
def fuse(
    patches: Input,
    output: Place | None = None,
    *,
    method: Literal["auto", "average", "mds", "lem", "vae"] = "auto",
    at: Literal["all"] | Sequence[int | Sequence[float]] | None = None,
    positions: Literal["refine", "keep"] | None = None,
    max_gap: float = 5.0,
    transforms: Place | None = None,
    calibration: Place | None = None,
    spacing: float | None = None,
    overwrite: bool = False,
    subjects: Sequence[str] | None = None,
    forget: Sequence[str] | None = None,
    components: int | None = None,
    neighbors: int | None = None,
    beta: float = 7e-4,
    epochs: int = 300,
    seed: int = 0,
) -> xr.Dataset | xr.DataTree:
    """Register each subject's overlapping patches, and fuse them into a picture for each pose.

    Parameters
    ----------
    patches : path, list of paths, Dataset, DataTree or mapping
        Folders of images, tracked sweeps, DICOM cines, a patches store, or Datasets of ``patches``
        and ``mask``.
    output : path or URL, optional
        A fused store to write, or to resume. Without one, the pictures are held in memory.
    method : {"auto", "average", "mds", "lem", "vae"}
        The default, or one of the four that Gomez et al. (2019) compare.
    at : "all", list of int, or list of points, optional
        Make pictures for every patch, for these patches, or at these points of the manifold.
    positions : {"refine", "keep"}, optional
        Whether each patch's rigid position is refined. By default only "auto" refines it.
    max_gap : float
        The widest gap between a sweep's frames that is filled in, in mm.
    transforms, calibration : path, optional
        A CSV file of each image's rigid transform; PLUS's XML file for tracked sweeps.
    spacing : float, optional
        The mm between the points of the common grid.
    overwrite, subjects, forget
        As in `import_scans`.

    Returns
    -------
    Dataset or DataTree
        A Dataset for a Dataset, and otherwise a child for each subject, as in `stack`.

    Other Parameters
    ----------------
    components : int, optional
        For "mds", "lem" and "vae": the dimensions of the manifold.
    neighbors : int, optional
        For "mds" and "lem": the patches in Shepard's neighbourhood.
    beta, epochs, seed : float, int, int
        For "vae": the weight of the KL divergence, the passes over the patches, and the seed.

    Examples
    --------
    >>> import distalign
    >>> from distalign.phantoms import kicking_fetus
    >>> fetus = kicking_fetus(patches=16, size=32, window=20, poses=2)
    >>> distalign.fuse(fetus.dataset, at=[0, 15])["fused"].shape
    (2, 32, 32)
    """
    outcomes = run(patches, output, Quiet(), *settings_from(locals(), *VERB.settings))
    return like(patches, results_of(outcomes, output))
