"""The report as one HTML file. Data goes in as JSON and is only ever shown as text."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any
from urllib.parse import quote

SIGNED_BYTES = 200
_SIGNATURE = b'<meta name="generator" content="distalign">'
_PICTURES = re.compile(rb'(?<=<meta name="pictures" content=")[^"]*')
_ASSETS = files("distalign.reporting") / "assets"
_START = 'import "report";'


def is_ours(start: bytes) -> bool:
    """Whether a file that starts so is a report."""
    return _SIGNATURE in start


def embedded(data: Any) -> str:
    """JSON that cannot close the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def render(
    run: Mapping[str, Any],
    rows: Sequence[Mapping[str, Any]],
    sections: Mapping[str, str],
    package: str,
    pictures: str,
) -> bytes:
    """The page. A subject's `sections` are parsed only when it is opened, which keeps it quick.

    Those that are not given lie in the folder `pictures`, beside the page.
    """
    scripts = {one.name: one for one in _ASSETS.iterdir() if one.name.endswith(".js")}
    scripts["panel.js"] = files(package) / "panel.js"
    # A page that is opened as a file cannot import other files, so it carries its modules.
    modules = {
        name.removesuffix(".js"): f"data:text/javascript;base64,{_base64(one.read_bytes())}"
        for name, one in sorted(scripts.items())
    }
    imports = json.dumps({"imports": modules})
    blocks = [
        f'<script type="application/json" id="sections-{number}">{sections[row["name"]]}</script>'
        for number, row in enumerate(rows)
        if row["name"] in sections
    ]
    hashes = (_base64(hashlib.sha256(own.encode()).digest()) for own in (imports, _START))
    page = Template(_text("report.html")).substitute(
        title=html.escape(run["name"]),
        pictures=quote(pictures),
        hashes=" ".join(f"'sha256-{one}'" for one in hashes),
        style=_text("base.css") + _text("report.css"),
        imports=imports,
        start=_START,
        run=embedded(run),
        rows=embedded(rows),
        sections="\n".join(blocks),
    )
    return page.encode(errors="replace")


def with_pictures_at(page: bytes, url: str) -> bytes:
    """A page that looks for its folder of pictures elsewhere."""
    return _PICTURES.sub(quote(url).encode(), page, count=1)


def _text(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
