"""One run at a time writes to a store, and a dead one never stands in the way.

On a file system a lock, which dies with its process, turns a second run away. Nothing like that
exists on S3, or for tasks that outlive their client. So a run also writes its name into the
store, the newest wins, and every task looks for its own run's name before it writes.
"""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distalign.errors import RunError, UsageError
from distalign.store.layout import FORMAT_VERSION
from distalign.store.location import Location
from distalign.store.reading import check_version

_DRAFTS = "zarr.*.partial"  # what Zarr leaves if it is killed while writing metadata


@dataclass(frozen=True)
class Claim:
    """A run's right to write to a store."""

    store: Location
    run: str

    def holds(self) -> bool:
        return (self.store.attributes() or {}).get("run") == self.run

    def check(self) -> None:
        if not self.holds():
            raise RunError(f"another run has taken over {self.store}, so this one stops")


def superseded(
    store: Location, kind: str, settings: dict[str, Any], replaceable: Collection[str]
) -> list[str]:
    """The subjects that must go for the store to take these settings, which all of it shares.

    It refuses a store that we did not make, and the loss of a subject that is not `replaceable`.
    """
    found = store.attributes()
    if found is None and (not store.exists() or _holds_only_drafts(store.path)):
        return []
    if found is None or found.get("distalign") != kind:
        raise UsageError(
            f"{store} exists and is not a distalign {kind} store; choose another output"
        )
    check_version(found, store)
    earlier = found["settings"]
    changed = [name for name in settings | earlier if earlier.get(name) != settings.get(name)]
    names = store.folders() if changed else []
    if kept := [n for n in names if n not in replaceable and (store / n).attributes()]:
        was = ", ".join(f"{name} = {earlier.get(name)}" for name in changed[:4])
        raise UsageError(
            f"{store} holds results made with other settings ({was}), such as {kept[0]}; "
            "choose another output, or redo all of its subjects with --overwrite"
        )
    return names


@contextmanager
def claimed(
    store: Location, kind: str, settings: dict[str, Any], replaceable: Collection[str]
) -> Iterator[Claim]:
    """Create a store of this kind, or accept one that we made, and hold it for one run."""
    superseded(store, kind, settings, replaceable)  # before a lock creates anything
    claim = Claim(store, uuid.uuid4().hex)
    attributes = {"distalign": kind, "format_version": FORMAT_VERSION, "settings": settings}
    with _locked(store.path):
        if stale := superseded(store, kind, settings, replaceable):
            store.write_group((store.attributes() or {}) | {"run": claim.run})
            for name in stale:
                (store / name).withdraw_group()
                (store / name).remove()
        store.write_group(attributes | {"run": claim.run})
        try:
            yield claim
        finally:
            # If the disk is full or the server gone, the name stays, which blocks nobody.
            with suppress(Exception):
                if claim.holds():
                    store.write_group(attributes)


def _holds_only_drafts(path: Path | None) -> bool:
    return path is not None and path.is_dir() and all(p.match(_DRAFTS) for p in path.iterdir())


@contextmanager
def _locked(path: Path | None) -> Iterator[None]:
    if path is None or sys.platform == "win32":
        yield
        return
    import fcntl

    path.mkdir(parents=True, exist_ok=True)
    folder = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {path}; wait for it, or stop it") from None
        except OSError:
            pass  # a network file system with no locks is left to the claim
        for draft in path.glob(_DRAFTS):
            draft.unlink(missing_ok=True)
        yield
    finally:
        os.close(folder)
