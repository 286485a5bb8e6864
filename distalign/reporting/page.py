"""The report as one HTML file. Data goes in as JSON and is only ever shown as text."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

import xarray as xr

from distalign import __version__
from distalign.store.ledger import without_paths
from distalign.store.members import Member, State
from distalign.store.provenance import described

SIGNED_BYTES = 200
_SIGNATURE = b'<meta name="generator" content="distalign">'
_VERDICTS = ("error", State.OUT_OF_DATE, State.NOT_REACHED, "failed", "doubtful", "good")


@dataclass(frozen=True)
class Panel:
    """How a report shows one kind of result."""

    kind: str
    data: Callable[[xr.Dataset], dict[str, Any]]  # from a result without its large variables
    package: str  # whose `panel.js` defines `panel(data)`, which draws that
    figures: tuple[str, ...] = ()  # of `quality`, for the cohort's CSV; without any, there is none


def is_ours(start: bytes) -> bool:
    """Whether a file that starts so is a report."""
    return _SIGNATURE in start


def row(name: str, member: Member) -> dict[str, Any]:
    """A subject's line in the cohort table."""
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
        "confidence": quality.get("confidence"),
    }


def rank(row: Mapping[str, Any]) -> tuple[int, float, str]:
    """The order of the cohort table: worst first."""
    return _VERDICTS.index(row["verdict"]), row["confidence"] or 0, row["name"]


def embedded(data: Any) -> str:
    """JSON that cannot close the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def render(rows: Sequence[Mapping[str, Any]], panels: Mapping[str, str], kind: Panel) -> bytes:
    """The page. Each panel is parsed only when its subject is opened, which keeps it quick."""
    own = (files(kind.package) / "panel.js").read_text("utf-8")
    script = "\n".join([_asset("draw.js"), own, _asset("report.js")])
    blocks = [
        f'<script type="application/json" id="panel-{number}">{panels[row["name"]]}</script>'
        for number, row in enumerate(rows)
        if row["name"] in panels
    ]
    page = Template(_asset("report.html")).substitute(
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        rows=embedded(rows),
        panels="\n".join(blocks),
    )
    return page.encode()


def _asset(name: str) -> str:
    return (files("distalign.reporting") / "assets" / name).read_text("utf-8")
