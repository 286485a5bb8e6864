"""From the tests of the links to each dataset's verdict, with the blame where it belongs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from distalign.alignment.agreement import Agreement
from distalign.alignment.held_out import FEWEST_PAIRS, held_out_error
from distalign.alignment.rivals import Lag
from distalign.alignment.scores import FEWEST_TO_HALVE, Scores
from distalign.alignment.trial import MOST_EXCESS
from distalign.data.verdicts import DOUBTFUL, FAILED, VERDICTS, Finding, worst

# Empirical, from development on phantoms, cines and COIL-20.
# Errors are shares of chance's. An error of e is a correlation of sqrt(1 - e).
_AS_CHANCE, _TOO_NOISY = 0.9, 0.75
_MOSTLY_WRONG = 0.5  # an excess error: what a third of the pairs at random would give
_MOST_STRAYS, _LEAST_RUN, _NEARLY_ALL = 0.05, 0.02, 0.8  # shares of the pairs
# Found pairs were fitted to the data, so far less is forgiven them.
_FOUND_AS_CHANCE, _FOUND_TOO_NOISY, _MOST_FOUND_EXCESS = 0.7, 0.5, 0.2
_MOST_TORN = 0.003  # 100 sound matches had no strays, and loops torn onto lines had 0.007 or more
_LEAST_SHARE_OF_EXPECTED, _MARGIN = 0.6, 0.1  # of what two datasets' other links let one expect
_FEWEST_UNPAIRED, _MOSTLY_NOISE = 20, 0.5  # to judge their places by; the error of those places
_ADVICE = "they are wrong, or one dataset is all but noise"


@dataclass(frozen=True)
class Judgement:
    """What the pairs say of one dataset."""

    findings: list[Finding]
    agreement: Agreement  # the test that its figures come from
    outvoted: bool = False  # whether the other datasets agree with each other, and not with it

    def quality(self, number: int, names: Sequence[str], doubts: Sequence[str]) -> dict[str, Any]:
        """The dataset's stored verdict and figures, given its other `doubts`."""
        findings, test = [*self.findings, *((DOUBTFUL, doubt) for doubt in doubts)], self.agreement
        lag, measured = test.lag, test.error is not None
        return {
            "verdict": _verdict(findings),
            "reasons": [reason for _, reason in findings],
            "held_out_error": _rounded(test.error),
            "excess_error": _rounded(test.excess) if measured and test.certain else None,
            "tested_against": next((names[n] for n in test.datasets if n != number), None),
            "pairs": test.pairs,
            "lag_samples": lag and lag.samples[number],
            "lag_s": _rounded(lag.seconds[number]) if lag and lag.seconds else None,
            "error_at_lag": _rounded(lag.error) if lag else None,
        }


def judged(agreements: Sequence[Agreement], names: Sequence[str]) -> list[Judgement]:
    """Each dataset's judgement.

    A bad link cannot say which of its ends is at fault. But where sound links join more datasets
    than any other group has, those are believed, and the rest are blamed.
    """
    own: list[list[Agreement]] = [[] for _ in names]
    for one in agreements:
        for n in one.datasets:
            own[n].append(one)

    def rank(one: Agreement) -> tuple[int, float]:
        verdict = _verdict(findings_of(one, one.datasets[0], names))
        return -VERDICTS.index(verdict), np.inf if one.error is None else one.error

    best = [min(tests, key=rank) for tests in own]
    sound = [one for one in agreements if not findings_of(one, one.datasets[0], names)]
    believed = _largest_group(sound, len(names))
    judgements = []
    for n, tests in enumerate(own):
        # A lag says more than a failure does, whichever link it shows on.
        test = best[n] if believed[n] else min(tests, key=lambda one: (not one.lag, rank(one)))
        findings = findings_of(test, n, names)
        if believed[n]:
            among = [one for one in tests if believed[list(one.datasets)].all()]
            if wrong := [
                one for one in among if findings_of(one, n, names) and _contradicts(one, best)
            ]:
                test = max(wrong, key=rank)
                findings = [(DOUBTFUL, reason) for _, reason in findings_of(test, n, names)]
        elif not findings:
            findings = [(DOUBTFUL, "its pairs hold with some of the datasets, but not with most")]
        judgements.append(Judgement(findings, test, bool(believed.any() and not believed[n])))
    return judgements


def swayed(judgements: Sequence[Judgement], names: Sequence[str]) -> list[Judgement]:
    """The judgements when the weights are the user's, so that a bad dataset moves the others."""
    bad = [name for one, name in zip(judgements, names, strict=True) if one.outvoted]
    if not bad:
        return list(judgements)
    reason = f"its coordinates are swayed by {bad[0]}, whose pairs do not hold; leave that out"
    return [
        one if one.outvoted else replace(one, findings=[*one.findings, (DOUBTFUL, reason)])
        for one in judgements
    ]


def is_noise(scores: Scores, signal: np.ndarray, unpaired: np.ndarray) -> bool:
    """Whether Eq. 9 has put unpaired samples where their own scores would not.

    In heavy noise a sample's nearest neighbours are largely chance, and so is its place among them.
    """
    if unpaired.sum() < _FEWEST_UNPAIRED:
        return False
    some = np.random.default_rng(0).permutation(np.flatnonzero(unpaired))
    return (held_out_error(scores.whole[some], signal[some]) or 0) > _MOSTLY_NOISE


def findings_of(test: Agreement, number: int, names: Sequence[str]) -> list[Finding]:
    """What is wrong with a link, as told of the dataset `number` at one of its ends."""
    other = next((names[n] for n in test.datasets if n != number), "the others")
    pairs = f"its pairs with {other}"
    if test.error is None:
        few = f"{pairs} are too few to be tested: {test.pairs}, where {FEWEST_PAIRS} are needed"
        return [(DOUBTFUL, few)]
    figure = f"held-out error {test.error:.2f}, where chance is 1"
    if test.found:
        return _of_found_pairs(test, test.error, f"the pairs that were found with {other}", figure)
    useless = test.error > _AS_CHANCE
    verdict = FAILED if useless or test.excess > _MOSTLY_WRONG else DOUBTFUL
    if test.lag:
        verdict = FAILED if test.lag.alike < np.sqrt(1 - _MOSTLY_WRONG) else verdict
        told = f"{pairs} fit better {_shifted(test.lag, number)}"
        return [(verdict, f"{told}: the error falls from {test.error:.2f} to {test.lag.error:.2f}")]
    if test.error_reversed is not None:
        told = f"{pairs} fit better in reverse order"
        return [
            (FAILED, f"{told}: the error falls from {test.error:.2f} to {test.error_reversed:.2f}")
        ]
    if useless:
        return [(FAILED, f"{pairs} fit no better than random ones ({figure}); {_ADVICE}")]
    if test.opposed:
        told = f"by their pictures, it inhales as {other} exhales"
        return [(DOUBTFUL, f"{told}; the pairs may be half a breath off, or an orientation wrong")]
    faults = _partial_faults(test, number)
    if faults:
        return [(verdict, f"{pairs} are partly wrong ({figure}): {', and '.join(faults)}")]
    if not test.certain:
        return [(verdict, f"{pairs} may fit only by chance ({figure}); check them, or give more")]
    if test.excess > MOST_EXCESS:
        unless = f"its values, or {other}'s, are smoothed or are fewer than {FEWEST_TO_HALVE}"
        why = f"{test.excess:.2f} is not explained by noise, unless {unless}"
        return [(DOUBTFUL, f"{pairs} may be partly wrong ({figure}): an error of {why}")]
    if test.error > _TOO_NOISY:
        return [(DOUBTFUL, f"{pairs} predict each other poorly ({figure}), as one is very noisy")]
    return []


def _partial_faults(test: Agreement, number: int) -> list[str]:
    faults = []
    run = test.misfit if test.misfit and test.misfit.share > _LEAST_RUN else None
    if test.strays > _MOST_STRAYS and not (run and run.lag):
        faults.append(f"about {test.strays:.0%} fit no better than random ones")
    if run and (run.lag or run.share < _NEARLY_ALL or not faults):
        first, last = run.samples[number]
        how = f"better {_shifted(run.lag, number)}" if run.lag else "worst"
        faults.append(f"its samples {first} to {last} fit {how}")
    return faults


def _of_found_pairs(test: Agreement, error: float, pairs: str, figure: str) -> list[Finding]:
    if error > _FOUND_AS_CHANCE:
        return [(FAILED, f"{pairs} show little in common ({figure}); give pairs or times")]
    if error > _FOUND_TOO_NOISY or test.excess > _MOST_FOUND_EXCESS or test.strays > _MOST_TORN:
        return [(DOUBTFUL, f"{pairs} join unlike shapes ({figure}); give pairs or times")]
    return []


def _shifted(lag: Lag, number: int) -> str:
    steps = lag.samples[number]
    seconds = f" ({lag.seconds[number]:+.3g} s)" if lag.seconds else ""
    if not steps:
        return f"at a lag of under a sample{seconds}"
    return f"at a lag of {steps:+d} sample{'s' * (abs(steps) != 1)}{seconds}"


def _largest_group(sound: Sequence[Agreement], count: int) -> np.ndarray:
    """(dataset,) true for those that sound links join into one group that is larger than any."""
    ends = np.array([(one.datasets[0], one.datasets[-1]) for one in sound], int).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(count, count))
    group = connected_components(graph, directed=False)[1]
    sizes = np.bincount(group)
    return (group == sizes.argmax()) & ((sizes == sizes.max()).sum() == 1)


def _contradicts(test: Agreement, best: Sequence[Agreement]) -> bool:
    """Whether a link between believed datasets is wrong, and not just weak as both are noisy."""
    if test.error is None:
        return False
    if test.found or test.lag or test.misfit or test.opposed or test.strays > _MOST_STRAYS:
        return True
    expected = np.prod([1 - (best[n].error or 0) for n in test.datasets])
    return bool(1 - test.error < _LEAST_SHARE_OF_EXPECTED * expected - _MARGIN)


def _verdict(findings: Sequence[Finding]) -> str:
    return worst(verdict for verdict, _ in findings)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
