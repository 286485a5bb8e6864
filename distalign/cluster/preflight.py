"""What the form can say of an order's input and output before it becomes a job."""

from __future__ import annotations

from collections.abc import Collection
from itertools import count
from pathlib import PurePosixPath

from distalign.cluster.browsing import store_kind
from distalign.cluster.order import INPUT, OUTPUT, Order, blaming
from distalign.cluster.roots import Roots
from distalign.errors import DistalignError, UsageError
from distalign.reporting.cohort import check_target
from distalign.store.claim import check_output
from distalign.store.location import Location
from distalign.store.ownership import check_outside_stores
from distalign.verbs.subject_files import output_folder
from distalign.verbs.table import VERBS
from distalign.verbs.verb import FILES, Verb

_KINDS = {verb.kind for verb in VERBS.values()}
_FOLDER = "DIR"  # as a verb says that it writes one


def remarks_on(order: Order, pending: Collection[Order]) -> dict[str, str]:
    """Refuse a checked order that would fail at once; or give remarks, by field.

    `pending` are the orders of the jobs that have not ended, whose outputs may not exist yet.
    """
    remarks = {}
    with blaming(INPUT):
        for place in map(Location, order.inputs):
            maker = next(
                (one for one in pending if one.written and place.within(one.written)), None
            )
            if maker:
                remarks[INPUT] = f"A {maker.command} job is to write it, so this one will wait."
            _check_input(place, order, maker)
    if order.output:
        output = Location(order.output)
        with blaming(OUTPUT):
            _check_output(output, order)
            if order.verb.kind and output.exists():
                fate = "done again" if order.values.get("overwrite") else "kept"
                remarks[OUTPUT] = f"This store exists. Its finished subjects will be {fate}."
    return remarks


def _check_input(place: Location, order: Order, maker: Order | None) -> None:
    verb = order.verb
    if maker is None and not place.exists():
        empty = place.path and place.path.is_dir()
        raise UsageError(f"{place} {'is empty' if empty else 'does not exist'}")
    kind = maker.verb.kind if maker and maker.written == place else store_kind(place)
    if kind is None and FILES in verb.takes and not (place.path or maker):
        raise UsageError(f"{place} is not a store, and other files must be on a file system")
    # A store that we did not write does not say what it holds.
    if (kind is None or kind in _KINDS) and (kind or FILES) not in verb.takes:
        found = f"is a store of the kind {kind}" if kind else "is not a store"
        raise UsageError(f"{place} {found}; {order.command} takes {verb.reads}")


def _check_output(output: Location, order: Order) -> None:
    if order.output in order.inputs:
        raise UsageError("the output would change the input; choose another")
    if order.verb.kind:
        check_output(output, order.verb.kind)
    elif order.verb.writes == _FOLDER:
        check_outside_stores(output_folder(output.url) / "subject")
    else:
        check_target(output)


def proposed_output(order: Order, roots: Roots, pending: Collection[Order]) -> str:
    """A place beside the first input that nothing has taken, or else "". The order is unchecked."""
    try:
        given = roots.resolve(order.inputs[0])
        folder = _folder_for(given, order.verb, roots)
        example = PurePosixPath(order.verb.writes)
        own = order.command if order.verb.writes == _FOLDER else example.stem
        # A report shows its store's name, and a scan's folder or file may be named after a patient.
        stem = f"{given.name.removesuffix('.zarr')}-" * given.name.endswith(".zarr")
        taken = {one.written for one in pending}
        for number in count(1):
            place = folder / f"{stem}{own}{f'-{number}' * (number > 1)}{example.suffix}"
            if place not in taken and not place.exists():
                return roots.shortest(roots.resolve(place.url))
    except (DistalignError, OSError, IndexError):
        pass  # the input's own error says why
    return ""


def _folder_for(given: Location, verb: Verb, roots: Roots) -> Location:
    candidates = [*given.parents, *roots.places]
    usable = (
        one for one in candidates if roots.contain(one) and (one.path or verb.writes != _FOLDER)
    )
    return next((one for one in usable if not store_kind(one)), roots.places[0])
