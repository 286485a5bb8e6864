"""A job on disk: a private folder with its record and its logs."""

from __future__ import annotations

import json
import secrets
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from distalign.cluster.events import EventReader
from distalign.cluster.order import Order
from distalign.formats.files import replacing

RECORD, EVENTS, OUTPUT = "job.json", "events.jsonl", "output.log"


@dataclass
class Job:
    """Queued, running or cancelling; then done, failed, cancelled or interrupted."""

    folder: Path
    order: Order
    submitted: str
    state: str = "queued"

    @classmethod
    def create(cls, parent: Path, order: Order) -> Job:
        now = datetime.now(UTC)
        job = cls(parent / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}", order, now.isoformat())
        job.folder.mkdir(mode=0o700)  # paths in errors may name patients
        job.save()
        return job

    @classmethod
    def load(cls, folder: Path) -> Job:
        record = json.loads((folder / RECORD).read_text())
        return cls(folder, Order(**record["order"]), record["submitted"], record["state"])

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running", "cancelling")

    @cached_property
    def events(self) -> EventReader:
        return EventReader(self.folder / EVENTS)

    def record(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "order": asdict(self.order),
            "submitted": self.submitted,
            "state": self.state,
        }

    def save(self) -> None:
        with replacing(self.folder / RECORD) as draft:
            draft.write_text(json.dumps(self.record(), indent=1))
