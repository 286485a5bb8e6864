"""A store's report: a row for every subject, and a panel for each that a task draws up."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import xarray as xr

from distalign.errors import DistalignError, UsageError
from distalign.pipeline.graph import Graph
from distalign.pipeline.outcome import Listener, Outcome, Quiet
from distalign.pipeline.runner import run
from distalign.pipeline.subjects import Place, datasets
from distalign.reporting import page
from distalign.reporting.alignment_panel import alignment_panel
from distalign.reporting.fusion_panel import fusion_panel
from distalign.reporting.stacking_panel import stacking_panel
from distalign.store.location import Location
from distalign.store.reading import open_subject, reading, subject_names

MOST_PANELS = 200  # the worst subjects; a page with more would be slow to open


def write_report(
    results: Place | xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset], output: Place
) -> None:
    """Write the report of a results store, or of results in memory."""
    target = Location.of(output)
    _check_ours(target)
    if isinstance(results, xr.Dataset | xr.DataTree | Mapping):
        held = datasets(results)
        rows = [page.row(name, one.attrs) for name, one in held.items()]
        _write(target, rows, {name: one.copy for name, one in held.items()})
        return
    store = Location.of(results)
    if target.within(store):
        raise UsageError(f"the output {target} would change the input {store}")
    _write_stored(store, subject_names(store, "results", "aligned", "fused"), {}, target)


def leave_report(store: Location, outcomes: Mapping[str, Outcome], listener: Listener) -> None:
    """Leave the report beside a store that a run has just filled."""
    target = store.beside(".html")
    errors = {name: one.message for name, one in outcomes.items() if one.status == "error"}
    try:
        _check_ours(target)
        _write_stored(store, sorted({*store.folders(), *errors}), errors, target)
    except (DistalignError, OSError) as error:
        listener.noted(f"no report was written: {error}")
    else:
        listener.noted(f"report: {target}")


def _check_ours(target: Location) -> None:
    if target.exists() and not page.is_ours(target.read(page.SIGNED_BYTES)):
        raise UsageError(f"{target} exists and is not a distalign report")


def _write_stored(
    store: Location, names: list[str], errors: Mapping[str, str], target: Location
) -> None:
    rows = []
    for name in names:
        try:
            attributes = None if name in errors else (store / name).attributes()
        except DistalignError:
            attributes = None
        rows.append(
            page.row(name, attributes)
            if attributes
            else page.error_row(name, errors.get(name, "it was never finished"))
        )
    _write(target, rows, {name: partial(open_subject, store / name) for name in names})


def _write(
    target: Location, rows: list[dict[str, Any]], openers: Mapping[str, Callable[[], xr.Dataset]]
) -> None:
    def job(name: str) -> Graph:
        return Graph.of(_panel, openers[name])

    rows.sort(key=page.worst_first)
    drawn = [row["name"] for row in rows if row["verdict"] != "error"][:MOST_PANELS]
    outcomes = run({name: partial(job, name) for name in drawn}, Quiet())
    broken = {name: one.message for name, one in outcomes.items() if one.status == "error"}
    rows = [
        page.error_row(r["name"], broken[r["name"]]) if r["name"] in broken else r for r in rows
    ]
    panels = {name: one.value for name, one in outcomes.items() if name not in broken}
    target.write(page.render(sorted(rows, key=page.worst_first), panels))


def _panel(open: Callable[[], xr.Dataset]) -> Outcome:
    result = open()
    with reading():
        small = result.drop_vars([name for name in result if "row" in result[name].dims])
        small = small.drop_vars("instance", errors="ignore").compute(scheduler="synchronous")
    panel = (
        stacking_panel
        if "source" in small
        else fusion_panel
        if "pose_of" in small
        else alignment_panel
    )
    return Outcome("done", "", value=page.embedded(panel(small)))
