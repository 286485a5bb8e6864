"""The attributes by which a result says how it was made, and from what."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from distalign import __version__
from distalign.data.digests import digest
from distalign.engine.assignments import Assignment
from distalign.engine.outcome import Outcome
from distalign.engine.sources import Opened, Readable
from distalign.settings import Settings
from distalign.store.provenance import (
    described,
    format_1_ids,
    input_of,
    is_named_after_file,
    scan_of,
)


@dataclass(frozen=True)
class Record:
    """What is known of a result before a pixel has been read. It can travel to a worker."""

    known: dict[str, Any]
    upstream: dict[str, Any]  # what an input of ours says of its own input
    replaced: Mapping[str, Any]  # the attributes of an earlier result of the same scan

    @classmethod
    def of(
        cls, name: str, one: Assignment[Opened], opened: Opened, replaced: Mapping[str, Any]
    ) -> Record:
        source = one.source
        from_stem = bool(source.stem and source.stem.casefold() in name.casefold())
        renamed = [digest(other) for other in one.earlier if other != name]
        own = {"read_with": source.read_with, "own_settings": list(one.own_settings)}
        known = {
            "settings": one.settings.record(),
            "provenance": provenance(one.settings) | {k: v for k, v in own.items() if v},
            "input": {
                "origin": source.origin.record(),
                "renamed": [*input_of(replaced).get("renamed", ()), *renamed],
                "named_after_file": from_stem or is_named_after_file(name, source.attributes),
                "stamp": stamp_of(opened),
                "header": opened.header_digest(),
                **({"signal": signal} if (signal := opened.signal_digest()) else {}),
            },
        }
        return cls(known, input_of(source.attributes), replaced)

    def attributes(self, checksums: Iterable[Sequence[int]]) -> dict[str, Any]:
        """The attributes, once every pixel has been read. A new scan is named after its pixels."""
        pixels = pixels_digest(checksums)
        inherited = self.upstream.get("scan") if self.upstream.get("pixels") == pixels else None
        scan = inherited or scan_of(self.replaced) or pixels
        found: dict[str, Any] = {"scan": scan, "pixels": pixels}
        same_scan = input_of(self.replaced).get("scan", scan) == scan
        if same_scan and (ids := format_1_ids(self.replaced)):
            found["format_1"] = ids
        return self.known | {"input": self.known["input"] | found}


def provenance(settings: Settings) -> dict[str, Any]:
    """The release, the method and its revision."""
    method = getattr(settings, "method", None)
    return {"distalign": __version__, "method": method, "revision": settings.revision}


def stamp_of(opened: Readable) -> str:
    """While this stays the same, so do the pixels. Another release may read them otherwise."""
    return opened.fingerprint and digest(opened.fingerprint, opened.touched, __version__)


def pixels_digest(checksums: Iterable[Sequence[int]]) -> str:
    """One digest from the checksums of each slice or patch, however tasks grouped them."""
    return digest([one for group in checksums for one in group])


def summary(attributes: Mapping[str, Any], status: Any = "done", value: Any = None) -> Outcome:
    """The outcome of a finished subject, from its attributes."""
    quality = attributes.get("quality", {})
    message = "; ".join([described(attributes), *quality.get("reasons", ())])
    notes = tuple(note for note in attributes.get("notes", ()) if note not in message)
    return Outcome(status, message, quality.get("verdict"), value, notes)
