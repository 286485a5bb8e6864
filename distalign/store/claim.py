"""One run at a time writes to a store, and a dead one never stands in the way.

On a file system a lock, which dies with its process, turns a second run away. Nothing like that
exists on S3, or for tasks that outlive their client. So a run also writes its name into the
store, the newest wins, and a run looks for its own name before it writes.
"""

from __future__ import annotations

import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from distalign.errors import RunError, UsageError
from distalign.store.commits import WORK
from distalign.store.location import PARTIAL, Location
from distalign.store.ownership import check_outside_stores
from distalign.store.reading import check_version

_PARTIAL_ROOT = re.compile(rf"zarr\.{PARTIAL}")


@dataclass(frozen=True)
class Claim:
    """A run's right to write to a store."""

    store: Location
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def take(self) -> None:
        (self.store / WORK / "run").write(self.run.encode())

    def give_up(self) -> None:
        (self.store / WORK).delete(["run"])

    def holds(self) -> bool:
        try:
            return (self.store / WORK / "run").read() == self.run.encode()
        except FileNotFoundError:
            return False

    def check(self) -> None:
        if not self.holds():
            raise RunError(f"another run has taken over {self.store}, so this one stops")


def check_output(store: Location, kind: str) -> None:
    """Refuse an output that is neither new nor a store of this kind that we made."""
    check_outside_stores(store)
    found = store.attributes()
    if found is None and (not store.exists() or _was_only_begun(store.path)):
        return
    if found is None or found.get("distalign") != kind:
        raise UsageError(
            f"{store} exists and is not a distalign {kind} store; choose another output"
        )
    check_version(found, store)


def _was_only_begun(path: Path | None) -> bool:
    if path is None or not path.is_dir():
        return False
    return all(_PARTIAL_ROOT.fullmatch(file.name) for file in path.iterdir())


def is_being_written(store: Location) -> bool:
    """Whether a live run holds the store. Only a file system with locks can tell."""
    # Trying the lock of a store that nobody has claimed could turn away a run that is starting.
    if store.path is None or not store.path.is_dir() or not (store / WORK / "run").exists():
        return False
    import fcntl

    folder = os.open(store.path, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(folder)
    return False


@contextmanager
def locked(store: Location) -> Iterator[None]:
    """Keep other runs out, where the file system can."""
    path = store.path
    if path is None or sys.platform == "win32":
        yield
        return
    import fcntl

    existed = path.exists()
    path.mkdir(parents=True, exist_ok=True)
    folder = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            existed = True
            raise UsageError(f"another run is writing to {path}; wait for it, or stop it") from None
        except OSError:
            pass  # a network file system with no locks is left to the claim
        for file in path.iterdir():
            if _PARTIAL_ROOT.fullmatch(file.name):
                file.unlink(missing_ok=True)
        yield
    finally:
        if not existed:
            with suppress(OSError):
                path.rmdir()  # only if the run was refused, and so left it empty
        os.close(folder)
