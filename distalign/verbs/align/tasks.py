"""Alignment on Dask: a task for each dataset, the joint stage, and one more task for each dataset
that places its samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from distalign.alignment import volunteers
from distalign.alignment.agreement import Side
from distalign.alignment.between import Guide, filled_in
from distalign.alignment.gates import gate_edges, gates_of
from distalign.alignment.joint import Joint
from distalign.alignment.placement import refined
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

Variables = dict[str, np.ndarray]


def align_all(
    datasets: Datasets,
    pairing: Pairing,
    settings: AlignSettings,
    keeper: Callable[[str], Callable[[Variables, dict[str, Any]], Outcome]],
) -> dict[str, Outcome]:
    """Each dataset's outcome. Its `keeper` gets its variables and attributes, in a task."""
    names = list(datasets.loaders)
    settings = settled(settings, datasets, pairing)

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
    taught, estimated = (
        pairing.pairs is not None or settings.pairs == "paired",
        not settings.weights,
    )

    def job(name: str) -> Graph | Outcome:
        if name not in described:
            return read[name]
        number, volunteer, graph = numbers[name], described[name].volunteer, Graph()
        load, embedding = datasets.loaders[name], joint.embeddings[number]
        if volunteer:
            variables = graph.add(volunteer_variables, load, volunteer, embedding, levels, edges)
        else:
            variables = graph.add(
                _variables,
                load if taught and (estimated or settings.bins) else None,
                described[name].side,
                embedding,
                joint.paired[number],
                _guide(number, pairing, joint) if estimated else None,
                edges,
                estimated,
            )
        doubts = [*joint.doubts[number], *(volunteer.doubts if volunteer else ())]
        attributes = {
            "weight": float(joint.weights[number]),
            "outline": outline,
            "rises_on_inhaling": solution.rises_on_inhaling,
            "sign": solution.sign,
            "quality": solution.judgements[number].quality(number, aligned, doubts),
        }
        graph.add(keeper(name), variables, attributes)
        return graph

    return run_all({name: partial(job, name) for name in names}, Quiet())


def settled(settings: AlignSettings, datasets: Datasets, pairing: Pairing) -> AlignSettings:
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


def _variables(
    load: Callable[[], np.ndarray] | None,
    side: Side,
    embedding: np.ndarray,
    paired: np.ndarray,
    guide: Guide | None,
    edges: np.ndarray | None,
    move: bool,
) -> Variables:
    """With a way to `load` them, unpaired samples are gated by regression, and may `move` to it."""
    if guide:
        embedding, paired = filled_in(side, embedding, paired, guide)
    signal = embedding[:, 0]
    if load and not paired.all():
        better, signal = refined(load(), embedding, paired)
        embedding = better if move else embedding
    variables = {"embedding": embedding, "paired": paired}
    if side.seconds is not None:
        variables["time"] = side.seconds
    if edges is not None:
        variables["gate"] = gates_of(signal, edges)
    return variables
