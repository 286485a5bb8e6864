"""Putting a run's drafts in their places, and keeping the table of subjects in step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from distalign.engine.assignments import Assignment, with_the_stores_settings
from distalign.engine.faults import failure
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.subject_table import SubjectTable
from distalign.errors import DataError
from distalign.settings import Settings
from distalign.store.ledger import Ledger
from distalign.store.members import Member
from distalign.store.provenance import scan_of
from distalign.store.writing import SubjectWriter


class Publisher:
    """Ends each subject of a run. Most go into place at once; a few must wait for the others."""

    def __init__(
        self,
        work: Mapping[str, Assignment[Any]],
        members: Mapping[str, Member],
        table: SubjectTable,
        ledger: Ledger,
        settings: Settings | None,
        listener: Listener,
    ) -> None:
        """`settings` become the store's with the first result. None leaves it its own."""
        self.outcomes: dict[str, Outcome] = {}
        self._work, self._members, self._table, self._ledger = work, members, table, ledger
        self._settings, self._listener = settings, listener
        self._writers: dict[str, SubjectWriter] = {}
        self._waiting: dict[str, Outcome] = {}
        # Where one scan takes another's name, neither may move without the other.
        self._chained = {
            chained
            for name, one in work.items()
            if one.previous and one.previous in work and one.previous != name
            for chained in (name, one.previous)
        }
        self.new = [name for name, one in work.items() if one.is_new and name not in self._chained]
        self._outdated = [
            name
            for name, record in with_the_stores_settings(members).items()
            if settings and settings.completed(record) != settings.record()
        ]

    def writer(self, name: str) -> SubjectWriter:
        """A new draft of the subject."""
        self._writers[name] = SubjectWriter(self._ledger.claim, self._ledger.schema, name)
        return self._writers[name]

    def publish_if_free(self, name: str, outcome: Outcome) -> Outcome:
        """Put a finished draft in place, unless it must wait. Any thread may call this."""
        if not self._must_wait(name):
            self._publish([name], self._retired(name))
        return outcome

    def done(self, name: str, outcome: Outcome) -> None:
        """Take the outcome of a subject's graph."""
        if outcome.status != "error" and self._must_wait(name) and self._ledger.is_open:
            self._waiting[name] = outcome
        else:
            self.end(name, outcome)

    def publish_the_rest(self) -> None:
        """Put the subjects that had to wait in place, together."""
        if not self._chained <= self._waiting.keys():
            held_up = DataError("it is one of a chain of new names, and another has failed")
            for name in self._chained & self._waiting.keys():
                del self._waiting[name]
                self.end(name, failure(held_up))
        retired = [other for name in self._waiting for other in self._retired(name)]
        self._publish_and_end(self._waiting, retired)

    def replace_all(self, outcomes: Mapping[str, Outcome]) -> None:
        """Replace every subject of the store in one step, if there is anything to put in."""
        done = {name: one for name, one in outcomes.items() if one.status != "error"}
        retired = [name for name, one in self._members.items() if one.entry and name not in done]
        replaced = self._publish_and_end(done, retired)
        for name in (name for name in outcomes if name not in done):
            if replaced:
                self._ledger.expect(name, self._work[name].source.origin)
            self.end(name, outcomes[name])

    def end(self, name: str, outcome: Outcome) -> None:
        """Say how a subject has ended, to the store and to the listener."""
        self.outcomes[name] = outcome
        writer = self._writers.pop(name, None)
        if outcome.status == "error":
            self._ledger.failed(name, outcome.message, writer)
        elif self._ledger.is_open:
            self._tabulate(name, outcome)
        self._ledger.save_if_due()
        self._listener.finished(name, outcome)

    def _must_wait(self, name: str) -> bool:
        # A lazy Dataset of another subject may still be reading the one that this replaces.
        one = self._work[name]
        reads_own_kind = bool(one.source.held) and one.source.kind == self._ledger.schema.kind
        return name in self._chained or (reads_own_kind and not one.is_new)

    def _retired(self, name: str) -> list[str]:
        """A scan's other names. One that passes to another scan is replaced by that instead."""
        return [other for other in self._work[name].earlier if other not in self._work]

    def _publish(self, names: Sequence[str], retired: Sequence[str]) -> None:
        if self._settings:
            self._ledger.adopt(self._settings.record(), self._outdated)
        self._ledger.publish({name: self._writers[name] for name in names}, retired)

    def _publish_and_end(self, outcomes: Mapping[str, Outcome], retired: Sequence[str]) -> bool:
        fault = None
        try:
            if outcomes:
                self._publish(list(outcomes), retired)
        except (DataError, OSError) as error:
            fault = failure(error)
        for name, outcome in outcomes.items():
            self.end(name, fault or outcome)
        return bool(outcomes) and fault is None

    def _tabulate(self, name: str, outcome: Outcome) -> None:
        """The table gains its new subjects with the first result, so a run with none leaves it."""
        names = [name]
        if outcome.status == "done":
            names, self.new = [name, *self.new], []
        for own in names:
            source = self._work[own].source
            replaced = self._members[own].attributes if self._work[own].occupied else None
            with self._ledger.lock:
                if source.folder:
                    self._table.record(own, source.folder, source.origin.key, self._retired(own))
                elif replaced and scan_of(source.attributes) != scan_of(replaced):
                    self._table.remove(own)
        if retired := [other for other in self._retired(name) if self._members[other].attributes]:
            self._listener.noted(f"{name} has taken the place of {', '.join(retired)}", "renamed")
