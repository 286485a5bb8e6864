"""`distalign.stack`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

import xarray as xr

from distalign.engine.outcome import Quiet
from distalign.engine.sources import Input, Place
from distalign.verbs.python import like, public, results_of, settings_from
from distalign.verbs.stack import VERB
from distalign.verbs.stack.plan import run


@public
def stack(
    cohort: Input,
    output: Place | None = None,
    *,
    method: Literal["auto", "wks", "hks", "rw", "rank"] = "auto",
    bins: int | None = None,
    bin_by: Literal["amplitude", "phase"] = "amplitude",
    compensate: bool = False,
    reference_slice: int | None = None,
    max_weight: float = 2.0,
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
    mu: float | None = None,
    neighbors: int = 15,
    sigma: float = 1.0,
    components: int = 2,
    descriptor_neighbors: int | None = None,
    descriptor_sigma: float = 0.35,
    wave_sigma: float = 0.8,
    walk_steps: int = 5,
    similarity_sigma: float = 1.0,
    exclude_same_frame: bool = False,
) -> xr.Dataset | xr.DataTree:
    """Stack each subject's free-breathing slices into 4D volumes.

    Parameters
    ----------
    cohort : path, list of paths, Dataset, DataTree or mapping
        Scanner files, a cohort store, one subject's Dataset, or subjects by name.
    output : path or URL, optional
        A results store to write, or to resume. NAME.zarr gets the report NAME.html and the table
        NAME.csv beside it. Without one, nothing is written.
    method : {"auto", "wks", "hks", "rw", "rank"}
        The default, one of the descriptors of Clough et al. [1]_, or a simple baseline.
    bins : int, optional
        Make this many breathing bins, instead of a volume for each reference frame.
    bin_by : {"amplitude", "phase"}
        What the bins divide. Phase needs frame times.
    compensate : bool
        Compute each slice at the exact state, instead of showing an acquired frame.
    reference_slice : int, optional
        The slice to stack around. By default it is one that moves clearly.
    max_weight : float
        The weight of the slice that moves most, where the stillest has 1.
    exclude_first : int
        Leave out this many frames at the start of each slice, such as those before steady state.
    exclude_frames : str or list, optional
        Leave out frames by their numbers from 0: ``7`` or ``"10-19"`` in every slice, and
        ``(3, 7)``, ``"3:7"`` or ``"3-5:10-19"`` in some. A range includes both ends.
    exclude_times : str or list, optional
        Leave out ranges of seconds from the first frame: ``(10, 25.5)``, ``"1:30-1:45"``, or
        ``"200-"`` to the end.
    signal : path, optional
        A table of a belt's or navigator's trace, or a folder with one named after each subject.
        The scan needs times, but the trace may start at any time before or after it.
    signal_rate : float, optional
        The samples a second of a trace that has no times.
    signal_column : str or int, optional
        The trace's column, by its name or its number from 1, where several could be it.
    order, interval, names, overwrite, subjects, forget
        As in `import_scans`. The named `subjects` may be given settings of their own.

    Returns
    -------
    Dataset or DataTree
        A Dataset for a Dataset, and otherwise a child for each subject. Pixels are lazy. A subject
        that fails is left out with a warning, and its message is in the attribute ``errors``.

    Other Parameters
    ----------------
    mu : float, optional
        For "wks", "hks" and "rw", as are the rest: the strength of the links between slices.
    neighbors, sigma : int, float
        The k of each slice's graph, and its kernel's width in median distances.
    components : int
        The dimensions of the embedding.
    descriptor_neighbors, descriptor_sigma : int, float
        The same k and width for the descriptor's graph, which by default is complete.
    wave_sigma, walk_steps : float, int
        The width of "wks" in log-energy, and the steps of "rw".
    similarity_sigma : float
        The width of the kernel between descriptors.
    exclude_same_frame : bool
        Never pair frames of the same number.

    Raises
    ------
    UsageError, DataError
        For a wrong path, setting or output; and if no subject can be stacked.

    References
    ----------
    .. [1] Clough et al., IEEE Trans. Pattern Anal. Mach. Intell. 42(4), 2020.

    Examples
    --------
    >>> import distalign
    >>> from distalign.phantoms import torso
    >>> result = distalign.stack(torso(slices=8, frames=30, size=64).dataset, bins=4)
    >>> dict(result["volumes"].sizes)
    {'volume': 4, 'slice': 8, 'row': 64, 'col': 64}
    >>> result["amplitude"].attrs["units"]
    'mm'
    """
    outcomes = run(cohort, output, Quiet(), *settings_from(locals(), *VERB.settings))
    return like(cohort, results_of(outcomes, output))
