"""A job's log of events: one JSON list a line, which its process writes and the page reads."""

from __future__ import annotations

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from distalign.cluster.form import in_form_words
from distalign.engine.outcome import Listener, Outcome, Quiet
from distalign.store.location import Location

STEPS = 20  # of a subject's progress, which bounds the log's size
MOST_ROWS = 100  # subjects, topics, and notes on a topic that are sent to the browser at a time
_UNFINISHED = ("running", "waiting")
_WORST_FIRST = ("error", "failed", "doubtful", "running", "stopped", "to do", "good", "done")
_RANKS = {state: rank for rank, state in enumerate(_WORST_FIRST)}


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class EventWriter:
    """A listener that appends to the log, and passes on what it hears to `echo`."""

    def __init__(self, path: Path, echo: Listener | None = None) -> None:
        self.folders: dict[str, Path] = {}  # of subjects that the run itself knows only by name
        self._path, self._echo = path, echo or Quiet()
        self._lock = threading.RLock()
        self._steps: dict[str, int] = {}

    def _append(self, *event: Any) -> None:
        with self._lock, self._path.open("a") as log:
            log.write(json.dumps(event) + "\n")

    def noted(self, text: str, topic: str = "") -> None:
        self._append("noted", text, topic)
        self._echo.noted(text)

    def started(self, subjects: Mapping[str, Path | None]) -> None:
        self._steps.clear()
        folders = [str(own or self.folders.get(name) or "") for name, own in subjects.items()]
        self._append("started", list(subjects), folders)
        self._echo.started(subjects)

    def progressed(self, name: str, share: float) -> None:
        with self._lock:
            if (step := int(share * STEPS)) > self._steps.get(name, -1):
                self._steps[name] = step
                self._append("progressed", name, step / STEPS)

    def finished(self, name: str, outcome: Outcome) -> None:
        earlier = outcome.status == "skipped"
        with self._lock:
            self._steps[name] = STEPS  # so that progress which arrives late is dropped
            self._append("finished", name, outcome.word, outcome.message, earlier, outcome.notes)
        self._echo.finished(name, outcome)

    def wrote(self, what: str, place: Location, content: bytes) -> None:
        self._append("wrote", what, place.url, content_digest(content))
        self._echo.wrote(what, place, content)

    def gave_up(self, reason: str) -> None:
        """The whole run was refused, or could not go on."""
        self._append("gave up", reason)
        self._echo.noted(reason)


@dataclass(frozen=True)
class _Subject:
    name: str
    folder: str = ""
    state: str = "waiting"
    share: float = 0
    message: str = ""
    earlier: bool = False  # whether its result is an earlier run's
    notes: list[str] = field(default_factory=list)


@dataclass
class _Topic:
    topic: str
    count: int = 0
    notes: list[str] = field(default_factory=list)


class EventReader:
    """Each subject's latest state. Every look reads only what is new in the log."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._offset = 0
        self._refusal = ""
        self._topics: dict[str, _Topic] = {}
        self._subjects: dict[str, _Subject] = {}
        self._written: dict[str, tuple[str, str]] = {}

    def written(self, what: str) -> tuple[str, str] | None:
        """The URL and the digest of the job's "report" or "table"."""
        with self._up_to_date():
            return self._written.get(what)

    def finished(self) -> list[str] | None:
        """The subjects that have their results, or None if the run never reached its subjects."""
        with self._up_to_date():
            states = {name: one.state for name, one in self._subjects.items()}
        done = [name for name, state in states.items() if state not in (*_UNFINISHED, "error")]
        return done if states else None

    def view(self, search: str, ended: bool, dry: bool = False) -> dict[str, Any]:
        """The tally of all subjects, and the rows that match `search`, worst first."""
        with self._up_to_date():
            topics = [asdict(one) for one in self._topics.values()]
            rows = [_as_shown(one, ended, dry) for one in self._subjects.values()]
            refusal = self._refusal
        rows.sort(key=lambda row: _RANKS.get(row.state, len(_RANKS)))
        sought = search.strip().casefold()
        found = [
            r for r in rows if sought in f"{r.name} {r.state} {r.folder} {r.message}".casefold()
        ]
        return {
            "refusal": refusal,
            "topics": topics[-MOST_ROWS:],
            "tally": Counter(row.state for row in rows),
            "share": sum(row.share for row in rows) / max(len(rows), 1),
            "subjects": list(map(asdict, found[:MOST_ROWS])),
            "more": len(found[MOST_ROWS:]),
        }

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        with self._lock:
            if self._path.exists():
                self._catch_up()
            yield

    def _catch_up(self) -> None:
        with self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):  # still being written
                    break
                self._offset += len(line)
                try:
                    self._apply(*json.loads(line))
                except ValueError:  # torn by a full disk
                    continue

    def _subject(self, name: str) -> _Subject:
        """The line that announced it may have been torn."""
        return self._subjects.get(name, _Subject(name))

    def _apply(self, *event: Any) -> None:
        """The logs of release 0.1 lack the last parts of some events."""
        match event:
            case ["noted", text, *topic]:
                own = self._topics.setdefault("".join(topic) or text, _Topic("".join(topic)))
                own.count += 1
                if own.count <= MOST_ROWS:
                    own.notes.append(in_form_words(text))
            case ["started", names, *folders]:
                for subject in zip(names, *folders, strict=True):
                    self._subjects[subject[0]] = _Subject(*subject)
            case ["progressed", name, share]:
                self._subjects[name] = replace(self._subject(name), state="running", share=share)
            case ["finished", name, word, message, *more]:
                folder = self._subject(name).folder
                self._subjects[name] = _Subject(
                    name, folder, word, 1, in_form_words(message), *more
                )
            case ["wrote", what, url, digest]:
                self._written[what] = url, digest
            case ["gave up", reason]:
                self._refusal = in_form_words(reason)


def _as_shown(subject: _Subject, ended: bool, dry: bool) -> _Subject:
    if ended and subject.state in _UNFINISHED:
        return replace(subject, state="stopped")
    if dry and subject.state == "done" and not subject.earlier:
        return replace(subject, state="to do")
    return subject
