"""An alignment into a store. Each coordinate depends on every dataset, so all change together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distalign.alignment.inhaling import UNKNOWN
from distalign.data.digests import digest
from distalign.data.origin import Origin, trait_of_member
from distalign.data.schema import check_name
from distalign.engine.faults import failure
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.recording import Record, summary
from distalign.engine.settings import CohortSettings, RunSettings
from distalign.engine.sources import Place, Source
from distalign.engine.update import updating
from distalign.errors import DataError, UsageError
from distalign.reporting.cohort import leave_report
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter
from distalign.verbs.align.inputs import Datasets, datasets_of
from distalign.verbs.align.pairing import Pairing
from distalign.verbs.align.panel import PANEL
from distalign.verbs.align.schema import ALIGNED
from distalign.verbs.align.settings import AlignSettings
from distalign.verbs.align.table import leave_coordinates
from distalign.verbs.align.tasks import Variables, align_all, checked_settings


@dataclass(frozen=True)
class _Files:
    """All of the input, which is what each dataset's result is made from."""

    fingerprint: str
    touched: int

    @classmethod
    def of(cls, places: Sequence[Location], pairing: Pairing) -> _Files:
        versions, touched = zip(*(place.stamps() for place in places), strict=True)
        listed = {key: np.asarray(value).tolist() for key, value in (pairing.pairs or {}).items()}
        if pairing.times:
            listed = {(n, n): own.tolist() for n, own in enumerate(pairing.times)}
        return cls(digest(digest(list(versions)), listed), max(touched))

    def header_digest(self) -> str:
        return digest(self)  # aligning again costs no more than comparing values would

    def signal_digest(self) -> str:
        return ""

    def checksum_readers(self) -> list[Callable[[], list[int]]]:
        return []


def run(
    given: Sequence[Place],
    output: Place,
    listener: Listener,
    settings: AlignSettings,
    how: RunSettings,
) -> dict[str, Outcome]:
    """Align the datasets into a store, and leave a table and a report beside it."""
    datasets, store = datasets_of(given), Location.of(output)
    _check_inputs_are_safe(datasets, settings, store)
    pairs = None
    if settings.pair_file:
        from distalign.formats.tables.samples import read_pairs

        pairs = read_pairs(Path(settings.pair_file), len(datasets.loaders))
    pairing = Pairing.of(datasets, pairs, settings.times)
    checked_settings(settings, datasets, pairing)
    files, read_with = _Files.of(datasets.places, pairing), {"pair_file": True} if pairs else {}
    places = digest(datasets.places)
    keys = {name: trait_of_member(places, digest(name)) for name in datasets.loaders}
    sources = [
        Source(lambda: files, Origin(key, (key,), source=places), name, read_with=read_with)
        for name, key in keys.items()
    ]
    cohort = CohortSettings(how.overwrite, how.dry_run, redone=how.redone)
    with updating(sources, store, ALIGNED, settings, cohort, listener, together=True) as update:
        if how.dry_run:
            listener.noted(f"dry run: would align {', '.join(keys)}")
            return {}
        if update.reviewed():
            drafts = {
                name: (update.publisher.writer(name), Record.of(name, one, files, {}))
                for name, one in update.work.items()
            }
            update.publisher.replace_all(_drafted(datasets, pairing, settings, drafts))
    outcomes = update.publisher.outcomes
    if stored := [name for name in keys if outcomes[name].status != "error"]:
        listener.noted(((store / stored[0]).attributes() or {}).get("sign", UNKNOWN))
        leave_coordinates(store, stored, listener)
    leave_report(store, PANEL, listener)
    return outcomes


def _check_inputs_are_safe(datasets: Datasets, settings: AlignSettings, store: Location) -> None:
    tables = map(Location.of, filter(None, [settings.pair_file, *(settings.times or ())]))
    beside = [store.beside(suffix) for suffix in (".csv", ".html")]
    for place in (*datasets.places, *tables):
        is_our_variable = place.within(store) and not (place.path and place.path.is_file())
        if store.within(place) or is_our_variable or place in beside:
            raise UsageError(f"the output {store} would change its input {place}")


def _drafted(
    datasets: Datasets,
    pairing: Pairing,
    settings: AlignSettings,
    drafts: Mapping[str, tuple[SubjectWriter, Record]],
) -> dict[str, Outcome]:
    """A volunteer that cannot be used is left out. Any other fault is every dataset's."""
    try:
        outcomes = align_all(
            datasets, pairing, settings, lambda name: partial(_draft, *drafts[name])
        )
    except DataError as error:
        return dict.fromkeys(drafts, failure(error))
    for one in outcomes.values():
        if one.status == "error" and not (datasets.volunteers and isinstance(one.value, DataError)):
            return dict.fromkeys(drafts, one)
    return outcomes


def _draft(
    writer: SubjectWriter, record: Record, variables: Variables, own: Mapping[str, Any]
) -> Outcome:
    check_name(writer.name)
    paired = variables["paired"]
    described = f"{len(paired)} samples, {paired.sum()} linked, weight {own['weight']:.3g}"
    if (error := own["quality"]["held_out_error"]) is not None:
        described += f", held-out error {error:.2f} of chance"
    result = ALIGNED.dataset(variables, {**record.attributes([]), **own, "summary": described})
    writer.finish(result)
    return summary(result.attrs)
