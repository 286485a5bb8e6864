"""Alignment on Dask: a task for each dataset, the joint stage, and one more task for each dataset
that places its samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from distalign.alignment import volunteers
from distalign.alignment.between import Guide, filled_in
from distalign.alignment.gates import gate_edges, gates_of
from distalign.alignment.joint import Joint
from distalign.alignment.placement import refined
from distalign.alignment.trial import Side
from distalign.alignment.verdicts import is_noise
from distalign.engine.faults import failure
from distalign.engine.graph import Graph
from distalign.engine.outcome import Outcome, Quiet
from distalign.engine.subject_queue import computed, run_all
from distalign.errors import DataError, UsageError
from distalign.verbs.align.described import describe_dataset, describe_volunteer
from distalign.verbs.align.inputs import Datasets
from distalign.verbs.align.pairing import Pairing
from distalign.verbs.align.settings import AlignSettings
from distalign.verbs.align.solution import solution_graph
from distalign.verbs.align.volunteer import volunteer_variables

_OUTLINE_POINTS = 200
_NOISY = "the coordinates of its unpaired samples are mostly noise"

Variables = dict[str, np.ndarray]
Keeper = Callable[[Variables, dict[str, Any]], Outcome]


@dataclass(frozen=True)
class _Placing:
    """How a dataset's samples get their final coordinates and their gates."""

    load: Callable[[], np.ndarray] | None  # only if regression is to predict the unpaired ones
    side: Side
    guide: Guide | None
    edges: np.ndarray | None  # of the gates
    may_move: bool  # whether predictions replace coordinates, or only decide gates


def align_all(
    datasets: Datasets,
    pairing: Pairing,
    settings: AlignSettings,
    keeper: Callable[[str], Keeper],
) -> dict[str, Outcome]:
    """Each dataset's outcome. Its `keeper` gets its variables and attributes, in a task."""
    names = list(datasets.loaders)
    settings = checked_settings(settings, datasets, pairing)

    def reading(name: str) -> Graph:
        load = datasets.loaders[name]
        if datasets.volunteers:
            return Graph.of(describe_volunteer, load, settings)
        seconds = pairing.times[names.index(name)] if pairing.times else None
        return Graph.of(describe_dataset, load, datasets.files.get(name), seconds, settings)

    read = run_all({name: partial(reading, name) for name in names}, Quiet())
    for name, outcome in read.items():
        # A volunteer can be left out. Without one of a few datasets, the answer is another.
        if outcome.status == "error" and not datasets.volunteers:
            raise DataError(f"{name}: {outcome.message}") from outcome.value
    described = {name: one.value for name, one in read.items() if one.status != "error"}
    if len(described) < 2:
        alone = failure(DataError("fewer than two volunteers have results that can be aligned"))
        return read | dict.fromkeys(described, alone)
    if settings.weights:
        weights = [settings.weights[names.index(name)] for name in described]
        settings = replace(settings, weights=weights)
    elif datasets.volunteers:
        settings = replace(settings, weights=[one.volunteer.weight for one in described.values()])

    solution = computed(solution_graph(described, pairing.pairs, settings))
    joint, aligned = solution.joint, list(described)
    numbers = {name: number for number, name in enumerate(aligned)}
    every = np.concatenate(joint.embeddings)
    outline = np.random.default_rng(0).permutation(every[:, :2])[:_OUTLINE_POINTS].round(2).tolist()
    levels = np.quantile(every[:, 0], volunteers.LEVELS)
    linked = every[np.concatenate(joint.paired), 0]
    edges = gate_edges(linked, settings.bins) if settings.bins else None
    # The paper's method is what given weights ask for. Only pairs that were given can teach.
    taught = pairing.pairs is not None or settings.pairs == "paired"
    estimated = not settings.weights

    def job(name: str) -> Graph | Outcome:
        if name not in described:
            return read[name]
        number, volunteer, graph = numbers[name], described[name].volunteer, Graph()
        load, embedding = datasets.loaders[name], joint.embeddings[number]
        doubts = [*joint.doubts[number], *(volunteer.doubts if volunteer else ())]
        quality = partial(solution.judgements[number].quality, number, aligned)
        attributes = {
            "weight": float(joint.weights[number]),
            "outline": outline,
            "rises_on_inhaling": solution.rises_on_inhaling,
            "sign": solution.sign,
        }
        if volunteer:
            variables = graph.add(volunteer_variables, load, volunteer, embedding, levels, edges)
            graph.add(keeper(name), variables, attributes | {"quality": quality(doubts)})
            return graph
        placing = _Placing(
            load if taught and (estimated or settings.bins) else None,
            described[name].side,
            _guide(number, pairing, joint) if estimated else None,
            edges,
            estimated,
        )
        placed = graph.add(_place, placing, embedding, joint.paired[number])
        graph.add(_keep, keeper(name), placed, attributes, quality, tuple(doubts), estimated)
        return graph

    return run_all({name: partial(job, name) for name in names}, Quiet())


def checked_settings(
    settings: AlignSettings, datasets: Datasets, pairing: Pairing
) -> AlignSettings:
    """The settings with their default descriptor, if they suit these datasets."""
    count, pairs = len(datasets.loaders), pairing.pairs
    if settings.weights is not None and len(settings.weights) != count:
        raise UsageError(f"there are {len(settings.weights)} weights for {count} datasets")
    if datasets.volunteers and (pairs is not None or settings.pairs == "paired"):
        raise UsageError("volunteers have no pairs to give; choose a descriptor")
    if settings.pairs == "breathing" and not datasets.volunteers:
        raise UsageError("the descriptor breathing needs a results store")
    if pairs is not None or settings.pairs:
        return settings
    return replace(settings, pairs="breathing" if datasets.volunteers else "adaptive")


def _guide(number: int, pairing: Pairing, joint: Joint) -> Guide | None:
    """The weightiest dataset that this one is paired with in time, if it is the weightier."""
    if not (pairing.times and pairing.pairs):
        return None
    partners = [n + m - number for n, m in pairing.pairs if number in (n, m)]
    best = max(partners, key=lambda n: joint.weights[n])
    if joint.weights[best] <= joint.weights[number]:
        return None
    return Guide(pairing.times[best], joint.embeddings[best])


def _place(how: _Placing, embedding: np.ndarray, paired: np.ndarray) -> tuple[Variables, bool]:
    """A dataset's variables, and whether the places of its unpaired samples are mostly noise."""
    if how.guide:
        embedding, paired = filled_in(how.side, embedding, paired, how.guide)
    signal, moved = embedding[:, 0], False
    if how.load and not paired.all():
        better = refined(how.load(), embedding, paired)
        signal = better.signal
        if how.may_move:
            embedding, moved = better.embedding, better.moved
    variables = {"embedding": embedding, "paired": paired}
    if how.side.seconds is not None:
        variables["time"] = how.side.seconds
    if how.edges is not None:
        variables["gate"] = gates_of(signal, how.edges)
    return variables, not moved and is_noise(how.side.scores, embedding[:, 0], ~paired)


def _keep(
    keeper: Keeper,
    placed: tuple[Variables, bool],
    attributes: dict[str, Any],
    quality: Callable[[Sequence[str]], dict[str, Any]],
    doubts: Sequence[str],
    estimated: bool,
) -> Outcome:
    """Given weights ask for Eq. 9 as it is, so its weakness is then a note, and not a doubt."""
    variables, noisy = placed
    if noisy and estimated:
        doubts = [*doubts, f"{_NOISY}; give more pairs"]
    elif noisy:
        attributes = attributes | {"notes": [f"With these weights, {_NOISY}; leave them unset."]}
    return keeper(variables, attributes | {"quality": quality(doubts)})
