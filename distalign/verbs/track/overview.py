"""The report and the table of all subjects that have been tracked into a folder."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from distalign.data.subject import LONE_STACK
from distalign.engine.outcome import Listener, Outcome
from distalign.exports.table import table_text
from distalign.formats.files import natural_order
from distalign.formats.own_exports import RECORD, TABLE_COLUMNS
from distalign.reporting.cohort import check_target, write_report
from distalign.reporting.table import leave_table
from distalign.store.location import Location
from distalign.store.members import Member, State
from distalign.verbs.track import VERB
from distalign.verbs.track.files import summary_table
from distalign.verbs.track.panel import PANEL


def check_report(folder: Location) -> None:
    check_target(folder / str(VERB.report))


def leave_overview(folder: Location, outcomes: Mapping[str, Outcome], listener: Listener) -> None:
    """Nothing is written if no subject was tracked, so that a mistake costs no earlier report."""
    results = {name: one.value for name, one in outcomes.items() if one.status != "error"}
    if not results:
        return
    members = {name: Member(State.FAILED, one.message) for name, one in outcomes.items()}
    for name, one in results.items():
        members[name] = Member(State.FINISHED, attributes=one.attrs, held={LONE_STACK: one})
    target = folder / str(VERB.report)
    written = max((folder / name / RECORD).modified() for name in results)
    write_report(folder.name, members, PANEL, target, listener, written)

    tables = []
    for name in sorted(results, key=natural_order):
        result = results[name]
        quality, count = result.attrs["quality"], result.sizes["structure"]
        said = (name, quality["verdict"], "; ".join(quality["reasons"]))
        columns = {
            key: np.full(count, one, object) for key, one in zip(TABLE_COLUMNS, said, strict=True)
        }
        tables.append(columns | summary_table(result))
    text = table_text({key: np.concatenate([own[key] for own in tables]) for key in tables[0]})
    leave_table(target.beside(".csv", ".html"), text, text[: text.index("\n") + 1], listener)
