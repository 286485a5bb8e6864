"""A cohort's report: a row for every subject, and pictures of each, which a task draws up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial

from distalign import __version__
from distalign.data.digests import digest
from distalign.engine.batches import in_batches
from distalign.engine.faults import failure
from distalign.engine.outcome import Listener, Outcome
from distalign.errors import DataError, DistalignError, UsageError
from distalign.formats.files import natural_order
from distalign.reporting import page, pictures
from distalign.reporting.panel import Panel
from distalign.reporting.rows import about_run, row
from distalign.reporting.table import leave_cohort_table
from distalign.store.location import METADATA, Location
from distalign.store.members import Member, State, stored_members
from distalign.store.ownership import check_outside_stores
from distalign.store.provenance import kind_of
from distalign.store.reading import reading

MOST_BYTES = 40 * 10**6  # of pictures in the page itself, so that it opens within 2 s


@dataclass(frozen=True)
class _Drawn:
    """One subject's pictures: the text for the page, or else the name of their file."""

    written: datetime | None  # when its result was
    text: str = ""
    file: str = ""


def check_target(target: Location) -> None:
    """Refuse a place where a report would replace anything but a report."""
    check_outside_stores(target)
    if target.exists() and not page.is_ours(target.read(page.SIGNED_BYTES)):
        raise UsageError(f"{target} exists and is not a distalign report")


def write_report(
    name: str,
    members: Mapping[str, Member],
    panel: Panel,
    target: Location,
    listener: Listener,
    written: datetime | None = None,
) -> dict[str, Outcome]:
    """Write the page and its table; give an error for each subject not finished and whole.

    `written` dates results that are in no store.
    """
    check_target(target)
    folder = pictures.pictures_of(target)
    results = {own: one for own, one in members.items() if "quality" in (one.attributes or {})}
    share = MOST_BYTES // max(len(results), 1)
    amiss = {own: failure(error) for own, one in members.items() if (error := one.error)}
    drawn: dict[str, _Drawn] = {}
    checked = dict(members)
    for own, outcome in in_batches(partial(_draw, panel, folder, share), results).items():
        if outcome.status == "error":
            amiss[own], checked[own] = outcome, Member(State.FAILED, outcome.message)
        else:
            drawn[own] = outcome.value
    pictures.keep_only(folder, [one.file for one in drawn.values() if one.file])
    content = _page(name, checked, drawn, panel, folder, written)
    target.write(content)
    leave_cohort_table(checked, panel, target.beside(".csv", ".html"), listener)
    listener.wrote("report", target, content)
    return amiss


def leave_report(store: Location, panel: Panel, listener: Listener) -> None:
    """Leave the report and its table beside a store that a run has just filled."""
    target, members = store.beside(".html"), None
    try:
        members = stored_members(store)
        write_report(store.name, members, panel, target, listener)
    except (DistalignError, OSError) as error:
        listener.noted(f"no report was written: {error}")
        if members:
            leave_cohort_table(members, panel, target.beside(".csv", ".html"), listener)


def _page(
    name: str,
    members: Mapping[str, Member],
    drawn: Mapping[str, _Drawn],
    panel: Panel,
    folder: Location,
    written: datetime | None,
) -> bytes:
    keys = [measure.key for measure in panel.measures]
    rows = [
        row(own, members[own], keys) | {"pictures": drawn[own].file if own in drawn else ""}
        for own in sorted(members, key=natural_order)
    ]
    stored = max((one.written for one in drawn.values() if one.written), default=written)
    run = about_run(members, panel) | {
        "name": name,
        "reportedBy": __version__,
        "date": (stored or datetime.now(UTC)).isoformat(timespec="seconds"),
        "dateOf": "Stored" if stored else "Reported",
        "measures": list(map(asdict, panel.measures)),
    }
    texts = {own: one.text for own, one in drawn.items() if one.text}
    beside = folder.name if any(one.file for one in drawn.values()) else ""
    return page.render(run, rows, texts, panel.package, beside)


def _draw(panel: Panel, folder: Location, share: int, name: str, member: Member) -> Outcome:
    """Pictures that are larger than the subject's `share` of the page go into the folder."""
    if kind_of(member.attributes or {}) != panel.kind:
        raise DataError(f"it is not of the kind {panel.kind}, as the report's other subjects are")
    written = (member.group / METADATA).modified() if member.group else None
    file = folder / f"{digest(name, member.attributes, written, __version__)}.js"
    # A result in memory may have been edited without a trace in its attributes.
    if not member.held and file.exists() and file.size() > share:
        member.check_whole()
        return Outcome("done", "", value=_Drawn(written, file=file.name))
    with reading():
        text = page.embedded(list(panel.sections(member).items()))
    if len(text) <= share:
        return Outcome("done", "", value=_Drawn(written, text))
    pictures.write_pictures(file, text)
    return Outcome("done", "", value=_Drawn(written, file=file.name))
