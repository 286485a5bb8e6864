"""Whether a stored result is still right for its input, and can still be read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from distalign.data.subject import LONE_STACK
from distalign.engine.faults import may_pass
from distalign.engine.grain import Plan
from distalign.engine.graph import Graph
from distalign.engine.outcome import Outcome
from distalign.engine.recording import pixels_digest, stamp_of
from distalign.engine.sources import Source
from distalign.errors import DataError
from distalign.store.location import Location
from distalign.store.provenance import input_of
from distalign.store.reading import verify


class Finding(Enum):
    CURRENT = auto()
    CHANGED = auto()  # the input is not the one that the result was made from
    OTHER_SIGNAL = auto()  # the scan is the same, but its signal is new, changed or gone
    DAMAGED = auto()
    UNPROVEN = auto()  # the input is the same scan, but its record is too poor to rule out a change


def review(source: Source[Any], result: Mapping[str, Any], read_back: Location | None) -> Plan:
    """Compare the input with a result's record of it. The outcome's value is a `Finding`.

    Pixels are compared only if their files have been touched, or they have no files.
    """
    opened, made_from = source.open(), input_of(result)
    graph, sums = Graph(), []
    if "pixels" not in made_from:  # format 1
        if source.held:
            return _found(_format_1_dataset(source, result))
        if opened.fingerprint != made_from.get("fingerprint"):
            return _found(Finding.CHANGED)
    elif opened.header_digest() != made_from["header"]:
        return _found(Finding.CHANGED)
    elif not opened.fingerprint or stamp_of(opened) != made_from["stamp"]:
        sums = [graph.add(read) for read in opened.checksum_readers()]
    same_signal = opened.signal_digest() == made_from.get("signal", "")
    graph.add(_review, sums, made_from.get("pixels"), same_signal, read_back)
    return graph


def is_damaged(group: Location) -> bool:
    """Whether a stored subject cannot be read whole, for a reason that will not pass."""
    try:
        verify(group)
    except DataError as error:
        if may_pass(error):
            raise
        return True
    return False


def _format_1_dataset(source: Source[Any], result: Mapping[str, Any]) -> Finding:
    """Format 1 knew a Dataset by Dask's token, which for a lazy one says nothing of its pixels."""
    from dask.base import tokenize

    dataset = (source.held or {}).get(LONE_STACK)
    same_token = tokenize(dataset) == input_of(result).get("fingerprint")
    same_place = bool(source.origin.key) and source.attributes.get("affine") == result["affine"]
    return Finding.UNPROVEN if same_token or same_place else Finding.CHANGED


def _review(
    sums: list[Sequence[int]], recorded: str, same_signal: bool, result: Location | None
) -> Outcome:
    if sums and pixels_digest(sums) != recorded:
        return _found(Finding.CHANGED)
    if not same_signal:
        return _found(Finding.OTHER_SIGNAL)
    return _found(Finding.DAMAGED if result and is_damaged(result) else Finding.CURRENT)


def _found(finding: Finding) -> Outcome:
    return Outcome("done", "", value=finding)
