"""An alignment from start to end, handed back or kept in a store."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distalign.alignment import links
from distalign.alignment.placement import placed
from distalign.errors import DataError, UsageError
from distalign.pipeline.align_inputs import Datasets, Sources, sources_of
from distalign.pipeline.align_outputs import already_stored, leave_table, store_dataset
from distalign.pipeline.align_tasks import Variables, align_all
from distalign.pipeline.outcome import Listener, Outcome, Quiet
from distalign.pipeline.reporting import leave_report
from distalign.pipeline.subjects import Place
from distalign.scan import digest
from distalign.settings import AlignSettings, RunSettings
from distalign.store.claim import claimed, superseded
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter


@dataclass(frozen=True)
class Alignment:
    """Datasets in one space. Lists have an entry for each, in the order given."""

    names: list[str]
    embeddings: list[np.ndarray]  # (sample, component)
    paired: list[np.ndarray]  # (sample,), true for samples with a link to another dataset
    weights: np.ndarray
    doubts: list[list[str]]
    _sources: Sources = field(repr=False)

    def place(self, dataset: int, samples: Any) -> np.ndarray:
        """(sample, component) coordinates of new samples of the same kind as those of a dataset."""
        if self._sources.volunteers:
            raise UsageError("to place a new volunteer, align the cohort again")
        known, new = self._sources.loaders[self.names[dataset]](), np.asarray(samples)
        if new.shape[1:] != known.shape[1:] or not np.isfinite(new).all():
            raise DataError(
                f"new samples must be finite, and (sample, *{known.shape[1:]}) in shape"
            )
        return placed(known, self.embeddings[dataset], new)


def align_in_memory(
    given: Datasets, pairs: links.Pairs | None, settings: AlignSettings
) -> Alignment:
    """Align the datasets, and hand the coordinates back."""
    sources = sources_of(given)
    outcomes = align_all(sources, pairs, settings, Quiet(), _hand_back)
    for name, outcome in outcomes.items():
        if outcome.status == "error":
            if not sources.volunteers:
                raise outcome.value
            warnings.warn(f"{name} is left out: {outcome.message}", stacklevel=3)
    done = {name: one.value for name, one in outcomes.items() if one.status != "error"}
    return Alignment(
        list(done),
        [own["embedding"] for own in done.values()],
        [own["paired"] for own in done.values()],
        np.array([own["weight"] for own in done.values()]),
        [own["quality"]["reasons"] for own in done.values()],
        sources,
    )


def align_to_store(
    given: Sequence[Place],
    output: Place,
    listener: Listener,
    settings: AlignSettings,
    how: RunSettings,
) -> dict[str, Outcome]:
    """Align the datasets into a store, and leave a table and a report beside it."""
    sources, store = sources_of(given), Location.of(output or "aligned.zarr")
    if any(store.within(place) for place in sources.places):
        raise UsageError(f"the output {store} would change its input")
    pairs = None
    if settings.pair_file:
        from distalign.formats.samples import read_pairs

        pairs = read_pairs(Path(settings.pair_file), len(sources.loaders))
    # Every coordinate depends on every dataset, so other inputs count as other settings.
    record = settings.record() | {"pair_file": bool(pairs), "inputs": digest(sources.places)}
    listed = {key: np.asarray(value).tolist() for key, value in (pairs or {}).items()}
    fingerprint = digest(sources.fingerprint(), listed)
    replaceable = store.folders() if how.overwrite and store.attributes() else ()
    if how.dry_run:
        superseded(store, "aligned", record, replaceable)
        listener.noted(f"dry run: would align {', '.join(sources.loaders)}")
        return {}
    with claimed(store, "aligned", record, replaceable) as claim:
        outcomes = None if how.overwrite else already_stored(claim, sources.loaders, fingerprint)
        if outcomes is None:
            for name in store.folders():
                SubjectWriter(claim, name).clear()
            keep = partial(store_dataset, claim, {"settings": record, "input": fingerprint})
            outcomes = align_all(sources, pairs, settings, listener, keep)
        else:
            listener.started(list(outcomes))
            for name, outcome in outcomes.items():
                listener.finished(name, outcome)
    leave_table(store, [name for name, one in outcomes.items() if one.status != "error"], listener)
    leave_report(store, outcomes, listener)
    return outcomes


def _hand_back(name: str, variables: Variables, attributes: dict[str, Any]) -> Outcome:
    return Outcome("done", "", value=variables | attributes)
