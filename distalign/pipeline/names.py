"""The table from neutral subject names to folders. It may name patients, so no store holds it."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from pathlib import Path

from distalign.errors import UsageError
from distalign.formats.files import replacing
from distalign.pipeline.outcome import Listener
from distalign.pipeline.subjects import Subject
from distalign.store.location import Location

_HEADER = ["subject", "folder"]


def table_path(store: Location) -> Path:
    """Beside the store; or, so that it stays on this machine, in the working folder."""
    beside = store.path or Path(store.url.rsplit("/", 1)[-1]).resolve()
    return beside.with_name(f"{beside.name.removesuffix('.zarr')}.subjects.csv")


def record_names(store: Location, subjects: Mapping[str, Subject], listener: Listener) -> None:
    """Add the subjects that were given neutral names to the store's table."""
    folders = {name: str(one.folder) for name, one in subjects.items() if one.folder}
    if not folders:
        return
    path = table_path(store)
    rows = [_HEADER]
    if path.exists():
        rows = list(csv.reader(path.read_text("utf-8-sig", "surrogateescape").splitlines(True)))
        if rows[:1] != [_HEADER]:
            raise UsageError(f"{path} is in the way of the table of subjects; move it")
    rows += [row for row in map(list, folders.items()) if row not in rows]
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8-sig", errors="surrogateescape", newline="") as file,
    ):
        csv.writer(file).writerows(rows)
    listener.noted(f"{path} says which folder each subject came from")
