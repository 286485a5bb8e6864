"""What is left to do in an output store: finished subjects are kept, and never mixed with new."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from distalign.errors import DataError
from distalign.pipeline.graph import Graph, Needs
from distalign.pipeline.names import record_names
from distalign.pipeline.outcome import Listener, Outcome
from distalign.pipeline.runner import Job, run
from distalign.pipeline.subjects import Opened, Subject
from distalign.settings import RunSettings
from distalign.store.claim import Claim, claimed, superseded
from distalign.store.layout import check_name
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter

# Builds a subject's graph, whose last task stores the given attributes.
Planner = Callable[[Opened, SubjectWriter, dict[str, Any]], Graph]


def fill_store(
    subjects: Mapping[str, Subject[Opened]],
    store: Location,
    kind: str,
    planner: Planner[Opened],
    settings: dict[str, Any],
    how: RunSettings,
    listener: Listener,
) -> dict[str, Outcome]:
    """Bring every subject of the store up to date, or with a dry run say what that would take."""
    needs: dict[str, Needs] = {}

    def job(claim: Claim, name: str, subject: Subject[Opened]) -> Graph | Outcome:
        writer = SubjectWriter(claim, check_name(name))
        scan = subject.open()
        made_from = {"fingerprint": scan.fingerprint, "origin": subject.origin}
        try:
            stored = writer.group.attributes()
        except DataError:
            stored = None  # a damaged mark of completion is none
        if stored is not None and not how.overwrite:
            earlier = stored.get("input", {})
            if (earlier.get("fingerprint"), stored.get("settings")) == (scan.fingerprint, settings):
                if writer.is_whole(stored.get("variables", ())):
                    return summary(stored, "skipped")
                listener.noted(f"{name}: part of it has been lost, so it is done again")
            elif subject.origin and earlier.get("origin") == subject.origin:
                listener.noted(f"{name}: its input has changed, so it is done again")
            else:
                raise DataError(
                    f"{store} holds a subject of this name from other input; "
                    "choose another output, or replace it with --overwrite"
                )
        attributes = {
            "affine": scan.affine.tolist(),
            "notes": list(scan.notes),
            "settings": settings,
            "input": made_from,
        }
        graph = planner(scan, writer, attributes)
        if how.dry_run:
            needs[name] = graph.needs
            return Outcome("done", f"dry run: {len(graph.tasks)} tasks; {graph.needs}")
        if stored is None:
            writer.clear()  # what an interrupted run left
        return graph

    def jobs(claim: Claim) -> dict[str, Job]:
        return {name: partial(job, claim, name, one) for name, one in subjects.items()}

    replaceable = subjects if how.overwrite else ()
    if how.dry_run:
        superseded(store, kind, settings, replaceable)
        outcomes = run(jobs(Claim(store, "")), listener)
        listener.noted(f"{len(needs)} subject(s) to do: {Needs.of_all(needs.values())}")
        return outcomes
    with claimed(store, kind, settings, replaceable) as claim:
        record_names(store, subjects, listener)
        return run(jobs(claim), listener)


def summary(attributes: Mapping[str, Any], status: Any = "done") -> Outcome:
    """The outcome of a finished subject, from its attributes."""
    quality = attributes.get("quality", {})
    message = "; ".join([attributes["summary"], *quality.get("reasons", ())])
    return Outcome(status, message, quality.get("verdict"))
