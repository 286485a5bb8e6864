"""A run's changes to a store: the subjects that it puts in place, and its list of the cohort."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from distalign.data.origin import Origin
from distalign.data.schema import FORMAT_VERSION, Schema
from distalign.errors import RunError
from distalign.store import commits
from distalign.store.claim import Claim
from distalign.store.location import Location
from distalign.store.members import NO_RESULT, Member, State
from distalign.store.ownership import check_room
from distalign.store.packed import Packed
from distalign.store.provenance import origin_of, result_id
from distalign.store.redaction import without_paths
from distalign.store.writing import SubjectWriter

# Between saves, in times as long as the last one took, so that a long list costs a run at most 5%.
_PAUSE_IN_SAVES = 20


class Ledger:
    """The one writer of a store's root. It lives in the client, whose threads share it."""

    def __init__(
        self,
        claim: Claim,
        schema: Schema,
        members: Mapping[str, Member],
        settings: dict[str, Any],
        saved: Callable[[], None] = lambda: None,
    ) -> None:
        """Nothing is written outside `writing`. `saved` is called after each save, in the lock."""
        self.claim, self.schema, self._saved = claim, schema, saved
        self._store = claim.store
        self._root = self._store.attributes() or {}
        self._entries = {name: one.entry for name, one in members.items() if one.entry}
        self._results = {n: one.attributes for n, one in members.items() if one.attributes}
        self._settings = self._root.get("settings", settings) if self._results else settings
        self.lock = threading.RLock()
        self._commits: list[str] = []
        self._committed: set[str] = set()  # drafts
        self.is_open = False
        self._due = 0.0

    def expect(self, name: str, origin: Origin) -> None:
        """Add a subject that has no result to the cohort."""
        self._entries[name] = {"state": State.NOT_REACHED, "origin": origin.record()}

    def forget(self, name: str) -> None:
        """Drop a subject that has no result from the cohort."""
        self._entries.pop(name, None)
        self._results.pop(name, None)

    def failed(self, name: str, reason: str, writer: SubjectWriter | None = None) -> None:
        """Say why a subject has no result. One that has a result keeps it, and its state."""
        if self.is_open and writer and writer.draft not in self._committed:
            with suppress(OSError):
                writer.group.delete_all()  # at once, since the disk may be full
        with self.lock:
            if name in self._entries and name not in self._results:
                self._entries[name] = self._entries[name] | {
                    "state": State.FAILED,
                    "reason": without_paths(reason).removeprefix(NO_RESULT),
                }

    def out_of_date(self, name: str, reason: str) -> None:
        """Mark the result that a subject has now."""
        with self.lock:
            mark = {"state": State.OUT_OF_DATE, "reason": reason}
            self._entries[name] = (
                self._entries.get(name, {}) | mark | {"result": result_id(self._results[name])}
            )

    def current(self, name: str, seen: Origin | None = None) -> None:
        """Mark a subject's result as right for its input, which may since have been moved."""
        entry: dict[str, Any] = {"state": State.FINISHED}
        if seen and seen.traits and seen.traits != origin_of(name, self._results[name]).traits:
            entry |= {"origin": seen.record(), "result": result_id(self._results[name])}
        with self.lock:
            self._entries[name] = entry

    def adopt(self, settings: dict[str, Any], outdated: Collection[str]) -> None:
        """Make these the store's settings, once a first result with them is ready."""
        with self.lock:
            if self._settings != settings:
                self._settings = settings
                for name in outdated:
                    self.out_of_date(name, "it was made with other settings than the store's")
                self.save()

    def publish(self, drafts: Mapping[str, SubjectWriter], retired: Collection[str] = ()) -> None:
        """Put finished drafts in place and remove the `retired` subjects, all or nothing."""
        results = {name: writer.group.attributes() for name, writer in drafts.items()}
        for name, attributes in results.items():
            if attributes is None:
                raise InterruptedError("it went missing before it could be put in place")
            check_room(self._store / name, self.schema, drafts[name].group)
        self.claim.check()
        changes = dict.fromkeys(retired) | {name: one.draft for name, one in drafts.items()}
        with self.lock:  # a save removes the folder of commits
            self._committed.update(writer.draft for writer in drafts.values())
            done = commits.commit(self._store, changes)
        commits.carry_out(self._store, changes, self.schema)
        with self.lock:
            self._commits.append(done)
            for name in retired:
                self.forget(name)
            for name, attributes in results.items():
                self._results[name] = Packed(attributes or {})
                self.current(name)

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            with suppress(OSError):  # a later save makes up for it
                self.save()

    def save(self) -> None:
        """Write the list of the cohort."""
        if not self.is_open:
            return
        with self.lock:
            began = time.monotonic()
            self.claim.check()
            self._write_root()
            self._saved()
            commits.close(self._store, self._commits)
            self._commits = []
            self._due = time.monotonic() + _PAUSE_IN_SAVES * (time.monotonic() - began)

    def _write_root(self) -> None:
        root = {key: value for key, value in self._root.items() if key != "run"} | {
            "distalign": self.schema.kind,
            "format_version": FORMAT_VERSION,
            "settings": self._settings,
            "cohort": dict(sorted(self._entries.items())),
        }
        if root != self._root:
            self._store.write_group(root)
            self._root = root

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the store, finish what a dead run had committed, and tidy up afterwards."""
        if not self._root:
            self._write_root()  # before anything else, so that the folder is known as ours
        self.claim.take()
        self.is_open = True
        try:
            self._recover()
            yield
        except BaseException:
            # If the disk is full or the server gone, the next run does this instead.
            with suppress(Exception):
                self._release()
            raise
        try:
            self._release()
        except OSError as error:
            raise RunError(
                f"the list of subjects could not be saved ({error}); run the same command again"
            ) from error

    def _recover(self) -> None:
        """Carry out every commit that stands, and discard all other drafts."""
        self.claim.check()
        standing = commits.open_commits(self._store)
        for name, changes in standing.items():
            if name not in self._commits:
                commits.carry_out(self._store, changes, self.schema)
                for subject, draft in changes.items():
                    (self.current if draft else self.forget)(subject)
        self._commits = list(standing)
        (self._store / commits.DRAFTS).delete_all()
        self.save()

    def _release(self) -> None:
        self._recover()
        self.claim.give_up()
        _remove_work_files(self._store)


def _remove_work_files(store: Location) -> None:
    """Leave only the checkpoints of unfinished fits, which the next run can use."""
    files = [f"{commits.WORK}/{name}" for name in (store / commits.WORK).files()]
    kept = [name for name in files if name.startswith(commits.CHECKPOINTS) and name[-1] != "/"]
    store.delete(set(files).difference(kept))
