"""A cohort's report: a row for every subject, and a panel for each that a task draws up."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from distalign.engine.faults import failure
from distalign.engine.graph import Graph
from distalign.engine.outcome import Listener, Outcome, Quiet
from distalign.engine.subject_queue import run_all
from distalign.errors import DataError, DistalignError, UsageError
from distalign.reporting import page
from distalign.reporting.table import leave_cohort_table
from distalign.store.location import Location
from distalign.store.members import Member, State, stored_members
from distalign.store.ownership import check_outside_stores
from distalign.store.provenance import kind_of
from distalign.store.reading import loaded, reading

MOST_PANELS = 200  # the worst subjects; a page with more would be slow to open


def check_target(target: Location) -> None:
    """Refuse a place where a report would replace anything but a report."""
    check_outside_stores(target)
    if target.exists() and not page.is_ours(target.read(page.SIGNED_BYTES)):
        raise UsageError(f"{target} exists and is not a distalign report")


def write_report(
    members: Mapping[str, Member], panel: page.Panel, target: Location, listener: Listener
) -> dict[str, Outcome]:
    """Write the page and its table; give an error for each subject not finished and whole."""
    check_target(target)
    rows = {name: page.row(name, member) for name, member in members.items()}
    results = sorted((n for n in rows if members[n].attributes), key=lambda n: page.rank(rows[n]))
    plans = {
        name: partial(Graph.of, _panel, members[name], panel, number < MOST_PANELS)
        for number, name in enumerate(results)
    }
    amiss = {name: failure(error) for name, one in members.items() if (error := one.error)}
    panels, checked = {}, dict(members)
    for name, outcome in run_all(plans, Quiet()).items():
        if outcome.status == "error":
            amiss[name], checked[name] = outcome, Member(State.FAILED, outcome.message)
            rows[name] = page.row(name, checked[name])
        elif outcome.value:
            panels[name] = outcome.value
    target.write(page.render(sorted(rows.values(), key=page.rank), panels, panel))
    leave_cohort_table(checked, panel, target.beside(".csv", ".html"), listener)
    return amiss


def leave_report(store: Location, panel: page.Panel, listener: Listener) -> None:
    """Leave the report and its table beside a store that a run has just filled."""
    target, members = store.beside(".html"), None
    try:
        members = stored_members(store)
        write_report(members, panel, target, listener)
    except (DistalignError, OSError) as error:
        listener.noted(f"no report was written: {error}")
        if members:
            leave_cohort_table(members, panel, target.beside(".csv", ".html"), listener)
    else:
        listener.noted(f"report: {target}")


def _panel(member: Member, panel: page.Panel, drawn: bool) -> Outcome:
    if kind_of(member.attributes or {}) != panel.kind:
        raise DataError(f"it is not of the kind {panel.kind}, as the report's other subjects are")
    if not drawn:
        member.check_whole()
        return Outcome("done", "")
    stacks = []
    for name, result in member.results(pinned=False).items():
        large = [key for key, one in result.data_vars.items() if {"row", "z"} & {*one.dims}]
        with reading():
            small = loaded(result.drop_vars([*large, *result.coords, "instance"], errors="ignore"))
        stacks.append((name, panel.data(small)))
    return Outcome("done", "", value=page.embedded(stacks))
