"""Alignment on Dask: a task for each dataset, batches of matchings, one solve, and one more task
for each dataset that places its samples."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distalign.alignment import links, volunteers
from distalign.alignment.joint import Joint, joint_embedding
from distalign.alignment.placement import placed, refined
from distalign.alignment.shape import Shape, shape_of
from distalign.errors import DataError, UsageError
from distalign.manifold.matching import Links
from distalign.pipeline import align_volunteers
from distalign.pipeline.align_inputs import Datasets, Sources, sources_of
from distalign.pipeline.align_outputs import already_stored, leave_table, store_dataset
from distalign.pipeline.graph import Graph
from distalign.pipeline.outcome import Listener, Outcome, Quiet
from distalign.pipeline.reporting import leave_report
from distalign.pipeline.runner import computed, run
from distalign.pipeline.subjects import Place
from distalign.scan import digest
from distalign.settings import AlignSettings, RunSettings
from distalign.store.claim import claimed, superseded
from distalign.store.location import Location
from distalign.store.writing import SubjectWriter

_MATCHES_IN_A_TASK = 64
_OUTLINE_POINTS = 200

Variables = dict[str, np.ndarray]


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


@dataclass(frozen=True)
class _Described:
    shape: Shape
    volunteer: align_volunteers.Volunteer | None = None


def align_in_memory(
    given: Datasets, pairs: links.Pairs | None, settings: AlignSettings
) -> Alignment:
    """Align the datasets, and hand the coordinates back."""
    sources = sources_of(given)
    outcomes, joint = _align(sources, pairs, settings, Quiet(), _hand_back)
    for name, outcome in outcomes.items():
        if outcome.status == "error":
            if not sources.volunteers:
                raise outcome.value
            warnings.warn(f"{name} is left out: {outcome.message}", stacklevel=3)
    done = {name: one.value for name, one in outcomes.items() if one.status != "error"}
    columns = ([own[name] for own in done.values()] for name in ("embedding", "paired"))
    return Alignment(list(done), next(columns), next(columns), joint.weights, joint.doubts, sources)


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
            outcomes = _align(sources, pairs, settings, listener, keep)[0]
        else:
            listener.started(list(outcomes))
            for name, outcome in outcomes.items():
                listener.finished(name, outcome)
    leave_table(store, [name for name, one in outcomes.items() if one.status != "error"], listener)
    leave_report(store, outcomes, listener)
    return outcomes


def _align(
    sources: Sources,
    pairs: links.Pairs | None,
    settings: AlignSettings,
    listener: Listener,
    keep: Callable[[str, Variables, dict[str, Any]], Outcome],
) -> tuple[dict[str, Outcome], Joint]:
    names = list(sources.loaders)
    settings = _settled(settings, sources, pairs)
    read = run(
        {
            name: partial(_one_task, _describe, load, sources.volunteers, settings)
            for name, load in sources.loaders.items()
        },
        Quiet(),
    )
    for name, outcome in read.items():
        # A volunteer can be left out. Without one of a few datasets, the answer is another.
        if outcome.status == "error" and not sources.volunteers:
            raise DataError(f"{name}: {outcome.message}") from outcome.value
    described = {name: one.value for name, one in read.items() if one.status != "error"}
    if len(described) < 2:
        raise DataError("fewer than two volunteers have results that can be aligned")
    if settings.weights:
        weights = [settings.weights[names.index(name)] for name in described]
        settings = replace(settings, weights=weights)
    elif sources.volunteers:
        settings = replace(settings, weights=[one.volunteer.weight for one in described.values()])

    joint = computed(_joint_graph(list(described.values()), pairs, settings))
    every = np.concatenate(joint.embeddings)
    outline = np.random.default_rng(0).permutation(every[:, :2])[:_OUTLINE_POINTS].round(2).tolist()
    levels = np.quantile(every[:, 0], volunteers.LEVELS)
    # The paper's method is what given weights ask for. Only pairs that were given can teach.
    refine = not settings.weights and (pairs is not None or settings.pairs == "paired")

    def job(name: str, number: int) -> Graph:
        graph, volunteer = Graph(), described[name].volunteer
        load, embedding = sources.loaders[name], joint.embeddings[number]
        if volunteer:
            variables = graph.add(align_volunteers.variables, load, volunteer, embedding, levels)
        else:
            variables = graph.add(
                _variables, load if refine else None, embedding, joint.paired[number]
            )
        doubts = [*joint.doubts[number], *(volunteer.doubts if volunteer else ())]
        attributes = {
            "weight": float(joint.weights[number]),
            "outline": outline,
            "quality": {"verdict": "doubtful" if doubts else "good", "reasons": doubts},
        }
        graph.add(_keep, keep, name, variables, attributes)
        return graph

    jobs: dict[str, Any] = {name: partial(_as_it_is, outcome) for name, outcome in read.items()}
    jobs |= {name: partial(job, name, number) for number, name in enumerate(described)}
    return run(jobs, listener), joint


def _settled(settings: AlignSettings, sources: Sources, pairs: object) -> AlignSettings:
    """The settings with their default descriptor, if they suit these datasets."""
    count = len(sources.loaders)
    if settings.weights is not None and len(settings.weights) != count:
        raise UsageError(f"there are {len(settings.weights)} weights for {count} datasets")
    if sources.volunteers and (pairs is not None or settings.pairs == "paired"):
        raise UsageError("volunteers have no pairs to give; choose a descriptor")
    if settings.pairs == "breathing" and not sources.volunteers:
        raise UsageError("the descriptor breathing needs a results store")
    if pairs is not None or settings.pairs:
        return settings
    return replace(settings, pairs="breathing" if sources.volunteers else "adaptive")


def _joint_graph(
    described: list[_Described], pairs: links.Pairs | None, settings: AlignSettings
) -> Graph:
    graph, sizes = Graph(), [one.shape.size for one in described]
    if pairs is not None:
        batches = [graph.add(links.given, dict(pairs), tuple(sizes))]
    elif settings.pairs == "paired":
        batches = [graph.add(links.same_index, tuple(sizes))]
    else:
        wanted = sorted(links.to_match(len(described)))
        parts = (
            wanted[k : k + _MATCHES_IN_A_TASK] for k in range(0, len(wanted), _MATCHES_IN_A_TASK)
        )
        batches = [
            graph.add(
                _match, tuple(part), {n: described[n] for pair in part for n in pair}, settings
            )
            for part in parts
        ]
    graph.add(_solve, tuple(described), batches, settings)
    return graph


def _one_task(function: Callable[..., Outcome], *arguments: Any) -> Graph:
    graph = Graph()
    graph.add(function, *arguments)
    return graph


def _as_it_is(outcome: Outcome) -> Outcome:
    return outcome


def _describe(load: Callable[[], Any], is_volunteer: bool, settings: AlignSettings) -> Outcome:
    volunteer = align_volunteers.volunteer_of(load()) if is_volunteer else None
    shape = shape_of(volunteer.breaths.state if volunteer else load(), settings)
    return Outcome("done", "", value=_Described(shape, volunteer))


def _match(
    pairs: Sequence[tuple[int, int]], described: Mapping[int, _Described], settings: AlignSettings
) -> list[Links]:
    found = []
    for n, m in pairs:
        first, second = described[n], described[m]
        if settings.pairs == "breathing" and first.volunteer and second.volunteer:
            found.append(
                volunteers.matched(n, m, first.volunteer.breaths, second.volunteer.breaths)
            )
        else:
            found.append(links.matched(n, m, first.shape, second.shape, settings))
    return found


def _solve(
    described: Sequence[_Described], batches: list[list[Links]], settings: AlignSettings
) -> Joint:
    every = [link for batch in batches for link in batch]
    joint = joint_embedding([one.shape for one in described], every, settings)
    if breaths := [one.volunteer.breaths for one in described if one.volunteer]:
        return replace(joint, embeddings=volunteers.depth_first(joint.embeddings, breaths))
    return joint


def _variables(
    load: Callable[[], np.ndarray] | None, embedding: np.ndarray, paired: np.ndarray
) -> Variables:
    if load and not paired.all():
        embedding = refined(load(), embedding, paired)
    return {"embedding": embedding, "paired": paired}


def _keep(keep: Callable[..., Outcome], *arguments: Any) -> Outcome:
    return keep(*arguments)


def _hand_back(name: str, variables: Variables, attributes: dict[str, Any]) -> Outcome:
    return Outcome("done", "", value=variables)
