"""The report and the table that a job wrote, for as long as no later run has replaced them."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from distalign.cluster.events import content_digest
from distalign.cluster.job import Job
from distalign.cluster.roots import Roots
from distalign.errors import DistalignError
from distalign.reporting.pictures import holds_only_data, pictures_of
from distalign.store.location import Location


def own_file(job: Job, what: str, roots: Roots) -> tuple[str, bytes] | None:
    """The name and the content of its "report" or "table"."""
    with suppress(DistalignError, OSError):
        if written := job.events.written(what):
            place = roots.resolve(written[0])
            if content_digest(content := place.read()) == written[1]:
                return place.name, content
    return None


def standing(job: Job, what: str, roots: Roots) -> str | None:
    """It is "there", or "replaced" if it has changed or gone; None if the job wrote none."""
    if not (written := job.events.written(what)):
        return None
    with suppress(DistalignError, OSError):
        place = roots.resolve(written[0])
        if _digest_of(place, place.modified()) == written[1]:
            return "there"
    return "replaced"


def pictures_file(job: Job, name: str, roots: Roots) -> bytes | None:
    """A file of the folder beside its report, unless someone has put code in it."""
    with suppress(DistalignError, OSError):
        if written := job.events.written("report"):
            content = roots.resolve((pictures_of(Location(written[0])) / name).url).read()
            return content if holds_only_data(content) else None
    return None


@lru_cache(maxsize=256)
def _digest_of(place: Location, modified: datetime) -> str:
    return content_digest(place.read())
