"""A job on disk: a private folder with its record and its logs."""

from __future__ import annotations

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from distalign.cluster.events import EventReader
from distalign.cluster.order import Order
from distalign.cluster.roots import Roots
from distalign.formats.files import replacing
from distalign.store.location import Location

RECORD, EVENTS, OUTPUT = "job.json", "events.jsonl", "output.log"
_REDONE = "redone.json"
_LOG_BYTES = 20_000


@dataclass
class Job:
    """Queued, running or cancelling; then done, failed, cancelled or interrupted."""

    folder: Path
    order: Order
    submitted: str
    state: str = "queued"
    reason: str = ""  # why it was cut short

    @classmethod
    def create(cls, parent: Path, order: Order, redone: Sequence[str] = ()) -> Job:
        """`redone` are the subjects that earlier attempts at the order have finished."""
        now = datetime.now(UTC)
        job = cls(parent / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}", order, now.isoformat())
        job.folder.mkdir(mode=0o700)  # paths in errors may name patients
        (job.folder / _REDONE).write_text(json.dumps(redone))
        job.save()
        return job

    @classmethod
    def load(cls, folder: Path) -> Job:
        record = json.loads((folder / RECORD).read_text())
        order = Order(**record["order"])
        return cls(folder, order, record["submitted"], record["state"], record.get("reason", ""))

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running", "cancelling")

    @cached_property
    def events(self) -> EventReader:
        return EventReader(self.folder / EVENTS)

    @property
    def redone(self) -> list[str]:
        kept = self.folder / _REDONE
        return json.loads(kept.read_text()) if kept.exists() else []

    def second_attempt(self, roots: Roots) -> tuple[Order, list[str]]:
        """The order of a job that goes on from this one, and the subjects that it need not redo."""
        order, finished = self.order.checked(roots), self.events.finished()
        if finished is not None and not order.is_dry:  # it has then forgotten what it was to
            order = replace(order, values={k: v for k, v in order.values.items() if k != "forget"})
        return order, sorted({*self.redone, *(finished or ())})

    def end_of_log(self) -> str:
        """What its process printed last."""
        log = Location.of(self.folder / OUTPUT)
        start = max(log.size() - _LOG_BYTES, 0) if log.exists() else None
        return "" if start is None else log.read(start=start).decode(errors="replace")

    def record(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "order": asdict(self.order),
            "submitted": self.submitted,
            "state": self.state,
            "reason": self.reason,
            "ended": self.ended,
        }

    def save(self) -> None:
        with replacing(self.folder / RECORD) as draft:
            draft.write_text(json.dumps(self.record(), indent=1))
