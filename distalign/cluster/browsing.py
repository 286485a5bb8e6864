"""What lies under the roots, for the form's fields to offer."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from distalign.cluster.roots import Roots
from distalign.errors import DistalignError, UsageError
from distalign.formats.files import natural_order
from distalign.formats.own_exports import is_own_folder
from distalign.store.location import METADATA, Location
from distalign.store.ownership import is_zarr

MOST_ENTRIES = 100
_LOOKED_AT = 40  # files and folders under a folder, in search of a scan


def completions(typed: str, roots: Roots) -> dict[str, Any]:
    """The entries of the folder that has been typed, whose names hold the rest of the text."""
    above, slash, sought = typed.rpartition("/")
    spelt = above + slash
    offered = [
        {"name": root.url, "path": (root / "").url, "mark": "root", "opens": True}
        for root in roots.places[not typed :]  # the first one's own entries stand for it
        if root.url.startswith(typed)
    ]
    try:
        folder = roots.resolve(spelt)
    except UsageError:
        if offered:
            return {"entries": offered, "more": False}
        raise
    found = list(islice(_entries(folder, sought, roots), MOST_ENTRIES + 1))
    described = folder.each(lambda entry: _described(*entry), found[:MOST_ENTRIES])
    for entry in described:
        entry["path"] = spelt + entry["name"] + "/" * entry["opens"]
    if spelt and not sought and folder.parents and roots.contain(parent := folder.parents[0]):
        path = "" if parent == roots.places[0] else f"{roots.shortest(parent)}/"
        offered.insert(0, {"name": "..", "path": path, "mark": "up", "opens": True})
    return {"entries": offered + described, "more": len(found) > MOST_ENTRIES}


def store_kind(place: Location) -> str | None:
    """The kind of a store of ours, "Zarr" for any other, and None for what is no store."""
    if not is_zarr(place):
        return None
    return str((place.attributes() or {}).get("distalign", "Zarr"))


def _entries(folder: Location, sought: str, roots: Roots) -> Iterator[tuple[str, Location, bool]]:
    """Each one's name, where it leads, and whether it is a folder. Folders come first."""
    if folder.path and not folder.path.is_dir():
        return
    try:
        listed = folder.entries()
    except FileNotFoundError:
        return
    names = [name for name in listed if name and sought.casefold() in name.casefold()]
    for name in sorted(names, key=lambda name: (not listed[name], natural_order(name))):
        if not name.startswith(".") and not is_own_folder(name):
            with suppress(UsageError):  # it leads outside the roots
                yield name, roots.resolve((folder / name).url), listed[name]


def _described(name: str, place: Location, is_folder: bool) -> dict[str, Any]:
    kind, mark = None, "folder" if is_folder else ""
    with suppress(DistalignError, OSError):  # what cannot be read is left unmarked
        if is_folder and (kind := store_kind(place)):
            mark = f"{kind} store"
        elif place.path and _holds_scans(place.path):
            mark = "scans" if is_folder else "scan"
    return {"name": name, "mark": mark, "opens": is_folder and not kind}


def _holds_scans(top: Path) -> bool:
    """A quick guess from the first few files. It follows no link, which might leave the roots."""
    from distalign.formats.mr.survey import looks_like_scan  # its readers are slow to import

    waiting = deque([top])
    for _ in range(_LOOKED_AT):
        if not waiting:
            break
        path = waiting.popleft()
        if not path.is_dir():
            if looks_like_scan(path):
                return True
        elif not (path / METADATA).exists():
            with os.scandir(path) as entries:
                plain = (one for one in islice(entries, _LOOKED_AT) if not one.is_symlink())
                waiting.extendleft(Path(one.path) for one in plain)
    return False
