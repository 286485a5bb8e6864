"""A run over a cohort, as a verb sees it: the verb plans each subject that is left to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from distalign.data.schema import Schema, check_name
from distalign.engine.assignments import Assignment
from distalign.engine.grain import Plan
from distalign.engine.graph import Graph
from distalign.engine.names import named
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.recording import Record
from distalign.engine.settings import CohortSettings
from distalign.engine.sources import Opened, Source, selected
from distalign.engine.subject_queue import Attempt, Plans, run_each
from distalign.engine.update import StoreUpdate, updating
from distalign.settings import Settings
from distalign.store.location import Location
from distalign.store.ownership import check_room
from distalign.store.writing import SubjectWriter


@dataclass(frozen=True)
class Job(Generic[Opened]):
    """One subject to plan, which may happen on a worker. An error fails that subject alone."""

    opened: Opened
    settings: Any
    record: Record
    writer: SubjectWriter | None  # None if the result is to be handed back instead
    graph: Graph  # the verb adds its tasks; the last one gives the subject's outcome


@dataclass(frozen=True)
class Run(Generic[Opened]):
    """Brings a store up to date, or without one computes every subject."""

    plan: Callable[[Job[Opened]], None]
    schema: Schema
    settings: Settings
    how: CohortSettings
    listener: Listener
    names: str | None = None
    drafting: Callable[[SubjectWriter, Settings], None] | None = None  # hears of each new draft

    def over(self, sources: Sequence[Source[Opened]], store: Location | None) -> dict[str, Outcome]:
        """The outcomes, in the order of the sources."""
        if store is None:
            return self._in_memory(sources)
        asked = self.schema, self.settings, self.how, self.listener, self.names
        with updating(sources, store, *asked) as update:
            attempts = {name: partial(self._attempt, name, update) for name in update.reviewed()}
            run_each(attempts, self.listener, update.publisher.done, update.plans)
        return {name: update.publisher.outcomes[name] for name in update.work}

    def _attempt(self, name: str, update: StoreUpdate[Opened]) -> Attempt:
        one, writer = update.work[name], update.publisher.writer(name)
        if self.drafting:
            self.drafting(writer, one.settings)
        plan = partial(_planned, self.plan, name, one, update.replaced(name), writer)
        if self.how.dry_run:
            return Attempt(partial(_estimated, plan), update.add_needs)
        return Attempt(plan, partial(update.publisher.publish_if_free, name))

    def _in_memory(self, sources: Sequence[Source[Opened]]) -> dict[str, Outcome]:
        asked = selected(named(sources, {}), self.how.subjects)
        outcomes: dict[str, Outcome] = {}

        def attempt(name: str) -> Attempt:
            one = Assignment(asked[name][0], self.settings)
            return Attempt(partial(_planned, self.plan, name, one, {}, None))

        def finished(name: str, outcome: Outcome) -> None:
            outcomes[name] = outcome
            self.listener.finished(name, outcome)

        self.listener.started({name: source.folder for name, (source, _) in asked.items()})
        attempts = {name: partial(attempt, name) for name in asked}
        run_each(attempts, self.listener, finished, Plans.WIDE)
        return {name: outcomes[name] for name in asked}


def _planned(
    plan: Callable[[Job[Opened]], None],
    name: str,
    one: Assignment[Opened],
    replaced: Mapping[str, Any],
    writer: SubjectWriter | None,
) -> Graph:
    if writer:  # first, so that nothing is read whose result would have nowhere to go
        check_room(writer.claim.store / check_name(name), writer.schema)
    opened = one.source.open()
    job = Job(opened, one.settings, Record.of(name, one, opened, replaced), writer, Graph())
    plan(job)
    return job.graph


def _estimated(plan: Callable[[], Graph]) -> Plan:
    graph = plan()
    return Outcome("done", f"dry run: {len(graph.tasks)} tasks; {graph.needs}", value=graph.needs)
