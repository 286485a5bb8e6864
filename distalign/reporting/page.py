"""The report as one HTML file. Data goes in as JSON and is only ever shown as text."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

from distalign import __version__

SIGNED_BYTES = 200
_SIGNATURE = b'<meta name="generator" content="distalign">'
_VERDICTS = ("error", "failed", "doubtful", "good")
_SCRIPTS = ("draw.js", "stacking.js", "alignment.js", "fusion.js", "report.js")


def is_ours(start: bytes) -> bool:
    """Whether a file that starts so is a report."""
    return _SIGNATURE in start


def row(name: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A finished subject's line in the cohort table."""
    quality = attributes["quality"]
    return {
        "name": name,
        "verdict": quality["verdict"],
        "reasons": quality["reasons"],
        "summary": attributes["summary"],
        "confidence": quality.get("confidence"),
    }


def error_row(name: str, message: str) -> dict[str, Any]:
    """The line of a subject with no result. A path may name the patient, so none is repeated."""
    if "/" in message or "\\" in message:
        message = "a file could not be used; the command's own output names it"
    return row(
        name, {"summary": "no result", "quality": {"verdict": "error", "reasons": [message]}}
    )


def worst_first(row: Mapping[str, Any]) -> tuple[int, float, str]:
    """The order of the cohort table."""
    return _VERDICTS.index(row["verdict"]), row["confidence"] or 0, row["name"]


def embedded(data: Any) -> str:
    """JSON that cannot close the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def render(rows: Sequence[Mapping[str, Any]], panels: Mapping[str, str]) -> bytes:
    """The page. Each panel is parsed only when its subject is opened, which keeps it quick."""
    script = "\n".join(map(_asset, _SCRIPTS))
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
