"""Replacing subjects as a transaction.

A new subject is first written whole as a draft, in the store's folder of work in progress. One
small file, the commit, then says which drafts take which names and which subjects go. From that
moment our readers follow the commit, and if the run dies, the next one carries it out.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress

from distalign.data.digests import digest
from distalign.data.schema import Schema
from distalign.store.location import METADATA, Location
from distalign.store.ownership import files_by_owner

WORK = ".distalign"
DRAFTS = f"{WORK}/drafts"
CHECKPOINTS = f"{WORK}/checkpoints"
_COMMITS = f"{WORK}/commits"

# By subject: the name of its draft, or None if the subject goes.
Changes = Mapping[str, str | None]


def commit(store: Location, changes: Changes) -> str:
    """Decide on the changes. The commit stands until its returned name is given to `close`."""
    name = f"{digest(sorted(changes))}.json"  # so that another try takes the place of this one
    (store / _COMMITS / name).write(json.dumps(changes).encode())
    return name


def open_commits(store: Location) -> dict[str, Changes]:
    """The commits that stand, by name."""
    commits = {}
    for name in (store / _COMMITS).files():
        with suppress(FileNotFoundError):  # a live run has closed it meanwhile
            if name.endswith(".json"):
                commits[name] = json.loads((store / _COMMITS / name).read())
    return commits


def close(store: Location, names: list[str]) -> None:
    """Forget commits that have been carried out, and that the store's list of subjects reflects."""
    (store / _COMMITS).delete(names)


def carry_out(store: Location, changes: Changes, schema: Schema) -> None:
    """Make whatever part of the changes has not been made yet."""
    drafts = {name: store / DRAFTS / draft for name, draft in changes.items() if draft}
    waiting = {name: draft for name, draft in drafts.items() if draft.group()}
    # Removals come first: a file system may take a name in another case for the same folder.
    for name, draft in changes.items():
        if draft is None and (waiting or not drafts):
            _remove(store / name, schema)
    for name, place in waiting.items():
        _move(place, store / name, schema)


def _remove(group: Location, schema: Schema) -> None:
    if group.path and group.path.is_symlink():
        return
    # Its own metadata goes first, so that no reader takes the rest for a subject. That of its
    # stacks goes last, since it then says which files are ours.
    ours = files_by_owner(group, schema)[0]
    group.delete(sorted(ours, key=lambda name: (name != METADATA, -name.count("/"))))


def _move(draft: Location, group: Location, schema: Schema) -> None:
    if draft.path and group.path and not files_by_owner(group, schema)[1]:
        old = Location(f"{draft}-replaced")
        with suppress(FileNotFoundError):
            group.path.rename(old.url)
        draft.path.rename(group.path)
        old.delete_all()
        return
    # An object store cannot rename, and a folder that holds a user's files must stay where it is.
    _remove(group, schema)
    files = [name for name in draft.files() if name != METADATA and not name.endswith("/")]
    metadata = [name for name in files if name.count("/") == 1]  # of its stacks, among others
    for batch in (metadata, set(files).difference(metadata)):
        group.each(lambda name: (draft / name).copy_to(group / name), batch)
    (group / METADATA).write((draft / METADATA).read())
    draft.delete([METADATA])
    draft.delete_all()
