"""Bringing a store up to date: which of its results stand, and which are to be done."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from distalign.data.schema import Schema
from distalign.engine.assignments import Assignment, assigned, with_the_stores_settings
from distalign.engine.executors import local_threads
from distalign.engine.faults import failure, may_pass
from distalign.engine.graph import Needs
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.publishing import Publisher
from distalign.engine.recording import summary
from distalign.engine.review import Finding, review
from distalign.engine.settings import CohortSettings
from distalign.engine.sources import Opened, Source
from distalign.engine.subject_queue import Attempt, Plans, run_each
from distalign.engine.subject_table import SubjectTable
from distalign.errors import DataError
from distalign.settings import Settings
from distalign.store.claim import Claim, check_output, locked
from distalign.store.ledger import Ledger
from distalign.store.location import Location
from distalign.store.members import Member, State, stored_members
from distalign.store.ownership import check_room
from distalign.store.provenance import origin_of, provenance_of


@contextmanager
def updating(
    sources: Sequence[Source[Opened]],
    store: Location,
    schema: Schema,
    settings: Settings,
    how: CohortSettings,
    listener: Listener,
    names: str | None = None,
    together: bool = False,
) -> Iterator[StoreUpdate[Opened]]:
    """Hold a store for one run. A dry run holds nothing, and its ledger writes nothing.

    `names` is the user's table of names, which is an input and so is never written. Subjects that
    are made `together` are skipped only if all can be.
    """
    check_output(store, schema.kind)
    with nullcontext() if how.dry_run else locked(store):
        members, table = stored_members(store), SubjectTable(store, names)
        if any(source.folder for source in sources):
            table.check_ours()
        work = assigned(sources, store, members, table, settings, how, together)
        first = settings.completed({}) if how.subjects else settings.record()
        ledger = Ledger(Claim(store), schema, members, first, table.save)
        adopted = None if how.subjects else settings
        publisher = Publisher(work, members, table, ledger, adopted, listener)
        update = StoreUpdate(work, members, table, ledger, publisher, how, listener, together)
        with nullcontext() if how.dry_run else ledger.writing():
            yield update
            publisher.publish_the_rest()
    update.say_closing_notes()


@dataclass
class StoreUpdate(Generic[Opened]):
    """One run's dealings with its store."""

    work: Mapping[str, Assignment[Opened]]
    members: Mapping[str, Member]
    table: SubjectTable
    ledger: Ledger
    publisher: Publisher
    how: CohortSettings
    listener: Listener
    together: bool

    def __post_init__(self) -> None:
        self._store = self.ledger.claim.store
        self._needs: list[Needs] = []
        self._current: dict[str, Outcome] = {}
        self._recognised: set[str] = set()  # by their pixels, though they came from elsewhere

    @property
    def plans(self) -> Plans:
        """What the caller holds is not sent to workers whole, but a slice at a time."""
        return Plans.WIDE if any(one.source.held for one in self.work.values()) else Plans.PORTABLE

    def reviewed(self) -> list[str]:
        """List the subjects in the store, and review their results; give those left to do."""
        self._enlist()
        self.listener.started({name: one.source.folder for name, one in self.work.items()})
        reviews = {name: partial(self._review, name) for name in self.work if self._result(name)}
        run_each(reviews, self.listener, self._judge, self.plans)
        if self.together and self._current.keys() == self.work.keys():
            for name, outcome in self._current.items():
                self.publisher.end(name, outcome)
        self.ledger.save()
        return [name for name in self.work if name not in self.publisher.outcomes]

    def _enlist(self) -> None:
        if self.together and with_the_stores_settings(self.members):
            return  # its cohort is the earlier one until this has replaced it
        arguments = {one.source.origin.source for one in self.work.values()} - {""}
        for name, member in self.members.items():
            argument = (member.entry or {}).get("origin", {}).get("source")
            given_again = self.together or (argument in arguments and not self.how.subjects)
            if given_again and not member.attributes:
                self.ledger.forget(name)  # it comes back below, if it is still in the input
        for name in self.publisher.new:
            for other in set(self.work[name].earlier).difference(self.work):
                self.ledger.forget(other)
            self.ledger.expect(name, self.work[name].source.origin)
        if self.how.forget and not self.how.dry_run:
            self.ledger.publish({}, self.how.forget)
        self.ledger.save()

    def _result(self, name: str) -> str | None:
        """The subject whose result is to be compared with this one's input."""
        one = self.work[name]
        return one.previous or (name if one.occupied else None)

    def _stored(self, name: str | None) -> Mapping[str, Any]:
        return (name and self.members[name].attributes) or {}

    def _may_skip(self, name: str) -> bool:
        one = self.work[name]
        to_redo = (self.how.overwrite or self.how.subjects) and name not in self.how.redone
        if to_redo or set(one.earlier) - {name}:
            return False
        stored = self._stored(name).get("settings", {})
        return one.settings.completed(stored) == one.settings.record()

    def _review(self, name: str) -> Attempt:
        stored = self._stored(self._result(name))
        if not stored.get("complete"):  # a user's own group in a cohort
            check_room(self._store / name, self.ledger.schema)
        read_back = self._store / name if self._may_skip(name) else None
        return Attempt(partial(review, self.work[name].source, stored, read_back))

    def _judge(self, name: str, outcome: Outcome) -> None:
        """End a subject that is current or refused, and mark a result that is out of date."""
        one, finding, stored = self.work[name], outcome.value, self._stored(self._result(name))
        unreadable = isinstance(finding, DataError) and not may_pass(finding)
        # The same files read with other options are not a change to the files.
        reread = provenance_of(stored).get("read_with", {}) != one.source.read_with
        reread &= origin_of(name, stored).key == one.source.origin.key
        if one.previous and (unreadable or finding == Finding.CHANGED) and not reread:
            reason = "can no longer be used" if unreadable else "has changed"
            self.ledger.out_of_date(one.previous, f"its input {reason}")

        if finding == Finding.OTHER_SIGNAL:
            self.ledger.out_of_date(one.previous or name, "its signal has changed")
        if isinstance(finding, Finding) and finding != Finding.CHANGED:
            self._recognised.add(name)

        why = None
        if outcome.status == "error":
            self.publisher.end(name, outcome)
        elif (
            one.occupied and not self.how.overwrite and (one.previous or finding == Finding.CHANGED)
        ):
            advice = "choose another output, or replace it with --overwrite"
            refusal = f"{self._store} holds a subject of this name from other input; {advice}"
            self.publisher.end(name, failure(DataError(refusal)))
        elif finding == Finding.CHANGED and one.previous:
            why = "it is read with other options" if reread else "its input has changed"
        elif finding == Finding.OTHER_SIGNAL:
            why = "its signal has been added, changed or removed"
        elif finding == Finding.DAMAGED:
            self.ledger.out_of_date(name, why := "its stored result is damaged")
        elif (
            name in self._recognised and provenance_of(stored)["revision"] != one.settings.revision
        ):
            why = "its method has been revised"
        elif finding == Finding.CURRENT and self._may_skip(name):
            self.ledger.current(name, one.source.origin)
            self._current[name] = summary(stored, "skipped")
            if not self.together:
                self.publisher.end(name, self._current[name])
        if why and not self.together:
            self.listener.noted(f"{name}: {why}, so it is done again", f"done again, as {why}")

    def replaced(self, name: str) -> Mapping[str, Any]:
        """The attributes of the scan's earlier result, if it has one."""
        return self._stored(
            self._result(name) if name in self._recognised else self.work[name].previous
        )

    def add_needs(self, estimate: Outcome) -> Outcome:
        """Count one subject of a dry run."""
        self._needs.append(estimate.value)
        return estimate

    def say_closing_notes(self) -> None:
        """What the run would take, or what else the user should know of the store."""
        noted = self.listener.noted
        if self.how.dry_run and not self.together:
            needs = Needs.of_all(self._needs)
            noted(f"{len(self._needs)} subject(s) to do: {needs}")
            noted(needs.on(local_threads()))
        if self.how.dry_run:
            return
        if any(one.source.folder for one in self.work.values()) and self.table.path.exists():
            kept = ", but was given as the names, and so is left as it is" * self.table.is_input
            noted(f"{self.table.path} says which folder each subject came from{kept}")
        others = stored_members(self._store) if self.members.keys() - self.work.keys() else {}
        for name, member in others.items():
            if name not in self.work and member.state != State.FINISHED:
                noted(f"{name}, which is not in this run: {member.state}", "not in this run")
