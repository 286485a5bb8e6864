"""`distalign.report`."""

from __future__ import annotations

from distalign.engine.outcome import Quiet
from distalign.engine.sources import Place, Results
from distalign.verbs.python import public, warn_of
from distalign.verbs.report.plan import run


@public
def report(results: Results, output: Place) -> None:
    """Write one page of HTML on the results, and warn of each subject that is not finished.

    Parameters
    ----------
    results : path, Dataset, DataTree or mapping
        What `stack` or `fuse` gave, or any store of results.
    output : path or URL
        The file to write. Only an earlier report is replaced. For results of `stack`, NAME.html
        gets the cohort's table NAME.csv beside it.

    Examples
    --------
    >>> import os, distalign
    >>> from distalign.phantoms import torso
    >>> result = distalign.stack(torso(slices=8, frames=30, size=64).dataset)
    >>> distalign.report(result, "report.html")
    >>> os.path.exists("report.html")
    True
    """
    warn_of(run(results, output, Quiet()))
