"""The names that a user gives to scans, in a table."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from distalign.data.schema import check_name
from distalign.engine.outcome import Listener
from distalign.engine.subject_table import read_rows, scan_label
from distalign.errors import DistalignError, UsageError
from distalign.formats.found import Found


def supplied_names(found: Sequence[Found], table: Path, listener: Listener) -> dict[str, str]:
    """The names in a user's table, by the scan's key."""
    names: dict[str, str] = {}
    places = [(one, _comparable(str(one.where))) for one in found]
    for line, row in read_rows(table).items():
        subject, given, scan = row["subject"], row["folder"], row.get("scan", "").casefold()
        try:
            check_name(subject)
        except DistalignError as error:
            raise UsageError(f"{table}, line {line}: {error}") from error
        beside = os.path.realpath(table.parent / given)
        for folder in map(_comparable, (beside, given) if given else ()):
            scans = [
                one
                for one, place in places
                if folder in place and scan in ("", scan_label(one.origin.key))
            ]
            if scans:
                break
        else:
            listener.noted(
                f"{table}, line {line}: no scan was found at {given!r}", "names without a scan"
            )
            continue
        for one in scans:
            name = subject if len(scans) == 1 else f"{subject}-{one.origin.key[:8]}"
            if len(scans) > 1 and len({p.split(folder)[0] for _, p in places if folder in p}) > 1:
                raise UsageError(f"{table}, line {line}: several folders fit; give the whole path")
            if names.setdefault(one.origin.key, name) != name:
                raise UsageError(f"{table}, line {line}: {one.where} has two names; keep one")
    if unnamed := len(found) - len(names):
        listener.noted(f"{table} does not name {unnamed} scan(s); they get the usual names")
    return names


def _comparable(path: str) -> str:
    """With a slash at each end, so that only whole folder names match."""
    return re.sub(r"[\\/]+", "/", f"/{path}/").casefold()
