"""The tables that lie beside a store, for spreadsheets and statistics programs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from distalign.engine.outcome import Listener
from distalign.errors import DistalignError
from distalign.exports.table import table_text
from distalign.formats.files import natural_order
from distalign.formats.own_exports import TABLE_COLUMNS
from distalign.formats.tables.text import as_text
from distalign.reporting.panel import Panel
from distalign.reporting.rows import row
from distalign.store.location import Location
from distalign.store.members import Member


def leave_cohort_table(
    members: Mapping[str, Member], panel: Panel, target: Location, listener: Listener
) -> None:
    """A row for every subject, if this kind of result has figures to compare."""
    if not panel.figures:
        return
    rows = []
    for name in sorted(members, key=natural_order):
        own = row(name, members[name], panel.figures)
        rows.append([as_text(name), own["verdict"], "; ".join(own["reasons"]), *own["figures"]])
    names = (*TABLE_COLUMNS, *panel.figures)
    text = table_text(
        dict(zip(names, np.array(rows, object).reshape(-1, len(names)).T, strict=True))
    )
    # The whole header must match, so that a column which a user has added is not lost.
    leave_table(target, text, text[: text.index("\n") + 1], listener)


def leave_table(target: Location, text: str, header: str, listener: Listener) -> None:
    """Write a table, unless a file is there that does not start with our `header`."""
    try:
        if target.exists():
            start = target.read(len(header.encode("utf-8-sig"))).decode("utf-8-sig", "replace")
            if not start.startswith(header):
                listener.noted(f"no table was written: {target} exists and is not ours; move it")
                return
        # Spreadsheets need a byte order mark beyond ASCII; scripts are better off without one.
        content = text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")
        target.write(content)
    except (DistalignError, OSError) as error:
        listener.noted(f"no table was written: {error}")
    else:
        listener.wrote("table", target, content)
