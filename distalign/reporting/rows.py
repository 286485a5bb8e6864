"""What a report says of the run and of each subject, from their attributes alone."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from distalign.reporting.panel import Panel
from distalign.store.members import Member, State
from distalign.store.provenance import described, own_settings, provenance_of
from distalign.store.redaction import without_paths


def row(name: str, member: Member, keys: Collection[str]) -> dict[str, Any]:
    """A subject's line in the cohort's table, with these figures of its `quality`."""
    attributes = member.attributes or {}
    quality = attributes.get("quality")
    if member.attributes is not None and quality is None:
        member = Member(State.FAILED, "it is not a result of distalign")
    quality = quality or {"reasons": []}
    amiss = {State.FAILED: "error", State.FINISHED: None}.get(member.state, member.state)
    return {
        "name": name,
        "verdict": amiss or quality["verdict"],
        "reasons": [*filter(None, [without_paths(member.reason)]), *quality["reasons"]],
        "summary": described(attributes) if member.attributes else "no result",
        "ownSettings": bool(own_settings(attributes)),
        # Figures that are out of date would pass into statistics unnoticed.
        "figures": [None if amiss else quality.get(key) for key in keys],
    }


def about_run(members: Mapping[str, Member], panel: Panel) -> dict[str, Any]:
    """The releases that made the results, and the settings that had an effect on them."""
    made = [one for one in members.values() if "quality" in (one.attributes or {})]
    # The run's settings are those of a subject that is current, and has none of its own.
    made.sort(key=lambda one: (one.state != State.FINISHED, own_settings(one.attributes or {})))
    results = [one.attributes or {} for one in made]
    stored = panel.settings.completed(results[0].get("settings", {})) if results else {}
    settings = []
    for name, (option, default) in panel.settings.options().items():
        value = stored.get(name)
        given = value if option.kind is Path else value is not None  # of a path, only that is kept
        if given and option.affects(stored.get("method")):
            settings.append({"name": name, "value": value, "chosen": value != default})
    versions = {provenance_of(one)["distalign"] for one in results if "input" in one}
    return {"versions": sorted(versions), "settings": settings}
