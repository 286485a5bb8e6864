"""The joint stage on Dask: batches of links that are found and tested, and then one solve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from distalign.alignment import links, volunteers
from distalign.alignment.agreement import Agreement, given_agreement
from distalign.alignment.correspondence import descriptor_links
from distalign.alignment.drift import FOLLOWS_DRIFT, has_a_rhythm
from distalign.alignment.found import cohort_agreement, found_agreement
from distalign.alignment.inhaling import UNKNOWN, rising_on_inhaling
from distalign.alignment.joint import Joint, check_linked, joint_embedding
from distalign.alignment.trend import drifts
from distalign.alignment.trial import Side
from distalign.alignment.verdicts import Judgement, findings_of, judged, swayed
from distalign.engine.graph import Graph
from distalign.manifold.matching import Links
from distalign.verbs.align.described import Described
from distalign.verbs.align.settings import AlignSettings

_LINKS_IN_A_TASK = 64
_BY_STACKING = "Component 1 rises on inhaling, with the amplitude that stacking found."

Tested = list[tuple[Links, Agreement | None]]  # volunteers are tested later, one by one


@dataclass(frozen=True)
class Solution:
    """The common space, and how far each dataset's place in it is believed."""

    joint: Joint
    judgements: list[Judgement]
    rises_on_inhaling: bool
    sign: str  # what decided that, in words


def solution_graph(
    named: Mapping[str, Described], pairs: links.Pairs | None, settings: AlignSettings
) -> Graph:
    """A graph that gives the `Solution`."""
    graph, described, batches = Graph(), list(named.values()), []
    sizes = [one.shape.size for one in described]
    if pairs is not None or settings.pairs == "paired":
        given = links.same_index(sizes) if pairs is None else links.given(pairs, sizes)
        check_linked(given, len(sizes))
        for start in range(0, len(given), _LINKS_IN_A_TASK):
            some = given[start : start + _LINKS_IN_A_TASK]
            sides = {n: described[n].side for link in some for n in (link.first, link.second)}
            batches.append(graph.add(_test, tuple(some), sides))
    else:
        wanted = links.to_match(len(described))
        for start in range(0, len(wanted), _LINKS_IN_A_TASK):
            part = wanted[start : start + _LINKS_IN_A_TASK]
            ends = {n: described[n] for pair in part for n in pair}
            batches.append(graph.add(_match, tuple(part), ends, settings))
    solve = _solve_volunteers if described[0].volunteer else _solve
    graph.add(solve, tuple(described), tuple(named), batches, settings)
    return graph


def _test(given: Sequence[Links], sides: Mapping[int, Side]) -> Tested:
    return [(one, given_agreement(one, sides[one.first], sides[one.second])) for one in given]


def _match(
    pairs: Sequence[tuple[int, int]], described: Mapping[int, Described], settings: AlignSettings
) -> Tested:
    found: Tested = []
    for n, m in pairs:
        first, second = described[n], described[m]
        if settings.pairs == "breathing" and first.volunteer and second.volunteer:
            link = volunteers.matched(n, m, first.volunteer.breaths, second.volunteer.breaths)
        else:
            assert first.shape.outline
            assert second.shape.outline
            assert settings.pairs
            link = descriptor_links(n, m, first.shape.outline, second.shape.outline, settings.pairs)
        found.append(
            (link, None if first.volunteer else found_agreement(link, first.side, second.side))
        )
    return found


def _solve(
    described: Sequence[Described],
    names: Sequence[str],
    batches: list[Tested],
    settings: AlignSettings,
) -> Solution:
    tested = [one for batch in batches for one in batch]
    judgements = judged([test for _, test in tested if test], names)
    outvoted = [n for n, one in enumerate(judgements) if one.outvoted]
    shapes = [one.shape for one in described]
    joint = joint_embedding(shapes, [link for link, _ in tested], settings, outvoted)
    if settings.weights:
        judgements = swayed(judgements, names)
    embeddings, words = rising_on_inhaling(
        joint.embeddings,
        [None if n in outvoted else one.side.inhaling for n, one in enumerate(described)],
        [one.side.scores for one in described],
        names,
    )
    joint = replace(joint, embeddings=embeddings)
    # Only times or gates say that a signal in time is wanted. A grid in order has a slow axis too.
    in_time = settings.bins or described[0].side.seconds is not None
    if in_time and any(
        drifts(own[:, 0]) and drifts(one.side.scores.state) and has_a_rhythm(one.side)
        for own, one in zip(embeddings, described, strict=True)
    ):
        joint = replace(joint, doubts=[[*own, FOLLOWS_DRIFT] for own in joint.doubts])
    return Solution(joint, judgements, words != UNKNOWN, words)


def _solve_volunteers(
    described: Sequence[Described],
    names: Sequence[str],
    batches: list[Tested],
    settings: AlignSettings,
) -> Solution:
    every = [link for batch in batches for link, _ in batch]
    breaths = [one.volunteer.breaths for one in described if one.volunteer]
    joint = joint_embedding([one.shape for one in described], every, settings)
    joint = replace(joint, embeddings=volunteers.amplitude_first(joint.embeddings, breaths))
    tests = [
        cohort_agreement(n, breaths[n].state, levels)
        for n, levels in enumerate(volunteers.matched_levels(every, breaths))
    ]
    judgements = [Judgement(findings_of(test, n, names), test) for n, test in enumerate(tests)]
    return Solution(joint, judgements, True, _BY_STACKING)
