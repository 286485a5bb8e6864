"""Subjects' names, and the table from names to folders. It may name patients: no store holds it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from distalign.errors import DistalignError, UsageError
from distalign.formats.found import Found
from distalign.formats.tables import plain_text, read_table, write_text_table
from distalign.pipeline.outcome import Listener
from distalign.store.layout import check_name
from distalign.store.location import Location


class _Row(NamedTuple):
    subject: str
    folder: str
    scan: str  # tells apart the scans of one folder


class _Traced(Protocol):
    @property
    def origin(self) -> str: ...

    @property
    def folder(self) -> Path | None: ...


def table_path(store: Location) -> Path:
    """Beside the store; or, so that it stays on this machine, in the working folder."""
    beside = store.path or Path(store.url.rsplit("/", 1)[-1]).resolve()
    return beside.with_name(f"{beside.name.removesuffix('.zarr')}.subjects.csv")


def record_names(store: Location, subjects: Mapping[str, _Traced], listener: Listener) -> None:
    """Add the subjects that came from scanner files to the store's table."""
    new = [_Row(k, str(one.folder), _scan(one.origin)) for k, one in subjects.items() if one.folder]
    if new:
        path = table_path(store)
        write_text_table(path, [_Row._fields, *dict.fromkeys([*_recorded(store), *new])])
        listener.noted(f"{path} says which folder each subject came from")


def choose_names(
    found: Sequence[Found], table: str | None, store: Location | None, listener: Listener
) -> list[str]:
    """A name for each scan: the user's, else the one that it has in the store, else a new one."""
    recorded = _recorded(store) if store else []
    earlier = {row.scan: row.subject for row in recorded}
    at = {row.folder: row.subject for row in recorded}
    given = _supplied(found, Path(table), listener) if table else {}
    # A file that has changed in place keeps its name, so that the store can notice.
    settled = [
        given.get(one.key) or earlier.get(_scan(one.key)) or (one.name and at.get(str(one.where)))
        for one in found
    ]
    taken = {name.casefold() for name in (*settled, *earlier.values()) if name}
    stems = Counter(
        one.name.casefold()
        for one, name in zip(found, settled, strict=True)
        if one.name and not name
    )
    names = []
    for one, name in zip(found, settled, strict=True):
        if not name and one.name and stems[one.name.casefold()] == 1:
            name = None if one.name.casefold() in taken else one.name
        # The folder would tell two files of one name apart, but it may name the patient.
        names.append(name or f"{one.name or 'sub'}-{one.key[:8]}")
        if earlier.get(_scan(one.key), names[-1]) != names[-1]:
            listener.noted(f"{names[-1]} was imported before, as {earlier[_scan(one.key)]}")
    return names


def _scan(key: str) -> str:
    return f"scan-{key[:8]}"


def _rows(path: Path) -> dict[int, _Row]:
    return {
        line: _Row(*(plain_text(row.get(column, "")) for column in _Row._fields))
        for line, row in read_table(path, _Row._fields[:2]).items()
    }


def _recorded(store: Location) -> list[_Row]:
    path = table_path(store)
    try:
        return list(_rows(path).values()) if path.exists() else []
    except UsageError as error:
        raise UsageError(f"{path} is in the way of the table of subjects; move it") from error


def _supplied(found: Sequence[Found], table: Path, listener: Listener) -> dict[str, str]:
    """The names in a user's table, by the scan's key."""
    names: dict[str, str] = {}
    places = [(one, _comparable(str(one.where))) for one in found]
    for line, row in _rows(table).items():
        try:
            check_name(row.subject)
        except DistalignError as error:
            raise UsageError(f"{table}, line {line}: {error}") from error
        beside = os.path.realpath(table.parent / row.folder)
        for folder in map(_comparable, (beside, row.folder) if row.folder else ()):
            scans = [
                one
                for one, place in places
                if folder in place and row.scan.casefold() in ("", _scan(one.key))
            ]
            if scans:
                break
        else:
            listener.noted(f"{table}, line {line}: no scan was found at {row.folder!r}")
            continue
        for one in scans:
            name = row.subject if len(scans) == 1 else f"{row.subject}-{one.key[:8]}"
            if len(scans) > 1 and len({p.split(folder)[0] for _, p in places if folder in p}) > 1:
                raise UsageError(f"{table}, line {line}: several folders fit; give the whole path")
            if names.setdefault(one.key, name) != name:
                raise UsageError(f"{table}, line {line}: {one.where} has two names; keep one")
    if unnamed := len(found) - len(names):
        listener.noted(f"{table} does not name {unnamed} scan(s); they get the usual names")
    return names


def _comparable(path: str) -> str:
    """With a slash at each end, so that only whole folder names match."""
    return re.sub(r"[\\/]+", "/", f"/{path}/").casefold()
