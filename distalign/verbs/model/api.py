"""`distalign.model`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

import xarray as xr

from distalign.engine.outcome import Quiet
from distalign.engine.sources import Input, Place
from distalign.verbs.model import VERB
from distalign.verbs.model.plan import run
from distalign.verbs.python import like, public, results_of, settings_from


@public
def model(
    cohort: Input,
    output: Place | None = None,
    *,
    bins: int = 10,
    bin_by: Literal["amplitude", "phase"] = "amplitude",
    spacing: float | None = None,
    exclude_first: int = 0,
    exclude_frames: str | Iterable[str | int | tuple[int, int]] | None = None,
    exclude_times: str | Iterable[str | tuple[float, float]] | None = None,
    signal: Place | None = None,
    signal_rate: float | None = None,
    signal_column: str | int | None = None,
    order: str | None = None,
    interval: float | None = None,
    names: Place | None = None,
    overwrite: bool = False,
    subjects: Sequence[str] | None = None,
    forget: Sequence[str] | None = None,
) -> xr.Dataset | xr.DataTree:
    """Fit one anatomy, and its motion in 3D, to each subject's free-breathing slices.

    The tissue at p in ``midposition`` was at ``p + coefficient[slice, frame] @ motion(p)`` when
    that frame was taken. The method follows McClelland et al. [1]_, with no surrogate signal.

    Parameters
    ----------
    cohort : path, list of paths, Dataset, DataTree or mapping
        Whatever `stack` takes. A subject's stacks are fitted together.
    output : path or URL, optional
        A model store to write, or to resume. NAME.zarr gets the report NAME.html and the table
        NAME.csv beside it. Without one, nothing is written.
    bins : int
        The number of breathing bins, which `export` and `track` make pictures and masks of.
    bin_by : {"amplitude", "phase"}
        What the bins divide, as in `stack`.
    spacing : float, optional
        The mm between the voxels of ``midposition``. By default it is about a pixel.
    exclude_first, exclude_frames, exclude_times, signal, signal_rate, signal_column
        As in `stack`.
    order, interval, names, overwrite, subjects, forget
        As in `import_scans`.

    Returns
    -------
    Dataset or DataTree
        A Dataset for a Dataset, and otherwise a child for each subject. A subject that fails is
        left out with a warning, and its message is in the attribute ``errors``.

    Raises
    ------
    UsageError, DataError
        For a wrong path, setting or output; and if no subject can be modelled.

    References
    ----------
    .. [1] McClelland et al., Phys. Med. Biol. 62(11), 2017.

    Examples
    --------
    >>> import distalign
    >>> from distalign.phantoms import torso
    >>> result = distalign.model(torso(slices=24, frames=24, size=64, period_s=3.2).dataset)
    >>> result["midposition"].dims, result["motion"].attrs["units"]
    (('z', 'y', 'x'), 'mm')
    """
    outcomes = run(cohort, output, Quiet(), *settings_from(locals(), *VERB.settings))
    return like(cohort, results_of(outcomes, output))
