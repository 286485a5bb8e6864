"""What is left to do in an output store: finished subjects are kept, and never mixed with new."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from distalign.errors import DataError
from distalign.pipeline.graph import Graph
from distalign.pipeline.names import record_names
from distalign.pipeline.outcome import Listener, Outcome
from distalign.pipeline.runner import run
from distalign.pipeline.subjects import Subject
from distalign.scan import Scan
from distalign.store.layout import check_name
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter, open_output

# Builds a subject's graph, whose last task stores the given attributes.
Planner = Callable[[Scan, SubjectWriter, dict[str, Any]], Graph]


def fill_store(
    subjects: Mapping[str, Subject],
    store: Location,
    kind: str,
    planner: Planner,
    settings: dict[str, Any],
    overwrite: bool,
    listener: Listener,
) -> dict[str, Outcome]:
    """Bring every subject of the store up to date."""
    open_output(store, kind, settings, subjects if overwrite else ())
    record_names(store, subjects, listener)

    def job(name: str, subject: Subject) -> Graph | Outcome:
        group = store / check_name(name)
        scan = subject.open()
        made_from = {"fingerprint": scan.fingerprint, "origin": subject.origin}
        stored = None if overwrite else group.attributes()
        if stored is not None:
            earlier = stored.get("input", {})
            if (earlier.get("fingerprint"), stored.get("settings")) == (scan.fingerprint, settings):
                return summary(stored, "skipped")
            if not subject.origin or earlier.get("origin") != subject.origin:
                raise DataError(
                    f"{store} holds a subject of this name from other input; "
                    "choose another output, or replace it with --overwrite"
                )
            listener.noted(f"{name}: its input has changed, so it is done again")
        attributes = {
            "affine": scan.affine.tolist(),
            "notes": list(scan.notes),
            "settings": settings,
            "input": made_from,
        }
        return planner(scan, SubjectWriter(group), attributes)

    return run({name: partial(job, name, one) for name, one in subjects.items()}, listener)


def summary(attributes: Mapping[str, Any], status: Any = "done") -> Outcome:
    """The outcome of a finished subject, from its attributes."""
    quality = attributes.get("quality", {})
    message = "; ".join([attributes["summary"], *quality.get("reasons", ())])
    return Outcome(status, message, quality.get("verdict"))
