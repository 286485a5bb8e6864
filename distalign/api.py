"""The Python verbs. They run on the current Dask client if there is one, else on threads."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import xarray as xr

from distalign.pipeline.exporting import Results, export_results
from distalign.pipeline.importing import import_cohort
from distalign.pipeline.outcome import Outcome, Quiet
from distalign.pipeline.reporting import write_report
from distalign.pipeline.stacking import stack_in_memory, stack_to_store
from distalign.pipeline.subjects import Input, Place
from distalign.settings import StackSettings
from distalign.store.location import Location
from distalign.store.reading import open_subject


def import_scans(sources: Input, output: Place, *, overwrite: bool = False) -> xr.DataTree:
    """Add scanner files, or xarray subjects, to the cohort store `output`; return them, lazily."""
    return _tree(import_cohort(sources, output, overwrite, Quiet()), output)


def stack(
    cohort: Input, output: Place | None = None, *, overwrite: bool = False, **settings: Any
) -> xr.Dataset | xr.DataTree:
    """Stack each subject's slices into 4D volumes.

    `cohort` is a cohort store, scanner files, one subject's Dataset, or a DataTree or mapping of
    subjects. A Dataset gives a Dataset, and anything else a DataTree with a child for each
    subject. Pixels are lazy; with `output` they are also written to that results store.
    `settings` are the fields of `distalign.settings.StackSettings`.

    A subject that cannot be stacked is left out with a warning, and its message is kept in the
    tree's `errors` attribute. If no subject can be, the first one's error is raised.
    """
    chosen = StackSettings.of(settings)
    if output is None:
        outcomes = stack_in_memory(cohort, chosen, Quiet())
    else:
        outcomes = stack_to_store(cohort, output, chosen, overwrite, Quiet())
    tree = _tree(outcomes, output)
    return (
        next(iter(tree.children.values())).to_dataset() if isinstance(cohort, xr.Dataset) else tree
    )


def export(results: Results, output: Place, *, format: str = "nifti") -> None:
    """Write each subject's volumes under `output/SUBJECT/`."""
    _succeeded(export_results(results, output, format, Quiet()))


def report(results: Results, output: Place) -> None:
    """Write the results' report, one page of HTML, to the file `output`."""
    write_report(results, output)


def _succeeded(outcomes: Mapping[str, Outcome]) -> list[str]:
    """The subjects that have results. Nothing that went wrong passes in silence."""
    names = [name for name, outcome in outcomes.items() if outcome.status != "error"]
    if not names:
        name, first = next(iter(outcomes.items()))
        first.value.add_note(f"in subject {name}")
        raise first.value
    for name, outcome in outcomes.items():
        if outcome.failed or outcome.verdict == "doubtful":
            warnings.warn(f"{name}: {outcome.verdict or 'error'}: {outcome.message}", stacklevel=4)
    return names


def _tree(outcomes: Mapping[str, Outcome], output: Place | None) -> xr.DataTree:
    children = {
        name: open_subject(Location.of(output) / name, dask=True)
        if output
        else outcomes[name].value
        for name in _succeeded(outcomes)
    }
    errors = {name: one.message for name, one in outcomes.items() if name not in children}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs={"errors": errors}), **children})
