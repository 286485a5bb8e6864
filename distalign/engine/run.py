"""A run over a cohort, as a verb sees it: a loop over the subjects that need a graph."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Generic

from distalign.data.schema import Schema
from distalign.engine.assignments import Assignment
from distalign.engine.graph import Graph
from distalign.engine.names import named
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.recording import Record
from distalign.engine.settings import CohortSettings
from distalign.engine.sources import Opened, Source, selected
from distalign.engine.subject_queue import Turn, turns
from distalign.engine.update import StoreUpdate, updating
from distalign.settings import Settings
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter


@dataclass
class Job(Generic[Opened]):
    """One subject to plan. An error within `with job:` fails that subject alone."""

    opened: Opened
    settings: Any
    record: Record
    writer: SubjectWriter | None  # None if the result is to be handed back instead
    graph: Graph  # the verb adds its tasks; the last one gives the subject's outcome
    error: Exception | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        self.error = error if isinstance(error, Exception) else None
        return self.error is not None


class Run(Generic[Opened]):
    """Brings a store up to date, or without one computes every subject.

    with Run(...).jobs() as jobs:
        for job in jobs:
            with job:
                job.graph.add(...)
    """

    def __init__(
        self,
        sources: Sequence[Source[Opened]],
        store: Location | None,
        schema: Schema,
        settings: Settings,
        how: CohortSettings,
        listener: Listener,
        names: str | None = None,
    ) -> None:
        self.outcomes: dict[str, Outcome] = {}  # in the order of the sources, once it has ended
        self._sources, self._store, self._schema = sources, store, schema
        self._settings, self._how, self._listener, self._names = settings, how, listener, names

    @contextmanager
    def jobs(self) -> Iterator[Iterator[Job[Opened]]]:
        """The subjects that are left to do, each as its turn comes."""
        with closing(self._into_store(self._store) if self._store else self._in_memory()) as jobs:
            yield jobs

    def _into_store(self, store: Location) -> Generator[Job[Opened], None, None]:
        asked = self._schema, self._settings, self._how, self._listener, self._names
        with updating(self._sources, store, *asked) as update:
            openers = {name: update.opener(name) for name in update.reviewed()}
            with closing(turns(openers, self._listener, update.publisher.done)) as queue:
                for turn in queue:
                    yield from self._planned(turn, update.work[turn.name], update)
        self.outcomes = {name: update.publisher.outcomes[name] for name in update.work}

    def _in_memory(self) -> Generator[Job[Opened], None, None]:
        asked = selected(named(self._sources, {}), self._how.subjects)
        outcomes: dict[str, Outcome] = {}

        def finished(name: str, outcome: Outcome) -> None:
            outcomes[name] = outcome
            self._listener.finished(name, outcome)

        self._listener.started({name: source.folder for name, (source, _) in asked.items()})
        openers = {name: source.open for name, (source, _) in asked.items()}
        with closing(turns(openers, self._listener, finished)) as queue:
            for turn in queue:
                yield from self._planned(turn, Assignment(asked[turn.name][0], self._settings))
        self.outcomes = {name: outcomes[name] for name in asked}

    def _planned(
        self, turn: Turn[Opened], one: Assignment[Opened], update: StoreUpdate[Opened] | None = None
    ) -> Iterator[Job[Opened]]:
        name = turn.name
        record = Record.of(name, one, turn.opened, update.replaced(name) if update else {})
        writer = update.publisher.writer(name) if update else None
        job = Job(turn.opened, one.settings, record, writer, Graph())
        yield job
        turn.plan = job.error or (update.completed(name, job.graph) if update else job.graph)
