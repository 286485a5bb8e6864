"""Measures of a result that need no truth."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from distalign.geometry import LEFT, along
from distalign.manifold.embedding import separation
from distalign.stacking.auto import Estimate
from distalign.stacking.breathing import Breathing
from distalign.stacking.ensemble import Ensemble, PerSlice, standardised
from distalign.stacking.signature import Signature


@dataclass(frozen=True)
class Measures:
    """`docs/quality.md` says what each one means. None is for one that does not apply."""

    breath_mm: float
    moving_slices: int
    diaphragm_correlation: float | None
    smoothness: float | None
    motion_agreement: float
    weakest_join: float
    confidence: float
    separation: float
    mirrored_slices: list[int]
    breaths_per_slice: float
    creep: float


def measure(
    ensemble: Ensemble,
    estimate: Estimate,
    breathing: Breathing,
    picks: PerSlice,
    affine: np.ndarray,
) -> Measures:
    """`picks` is the frame that each moving slice gives to each volume."""
    clear = np.flatnonzero(
        (breathing.trust > 0.5) | (breathing.trust == breathing.trust.max())
    ).tolist()
    # A slice matters as much as it changes.
    share = np.array([ensemble.slices[n].appearance.denoised.var(axis=0).sum() for n in clear])
    share /= share.sum()
    signatures = ensemble.signatures
    joins = np.array(
        [_agreement(signatures[n], signatures[m], picks[n], picks[m]) for n, m in pairwise(clear)]
    )
    on_one_side = np.cumsum(share)[:-1]
    domes = _domes(ensemble, picks, clear) if breathing.footward else {}
    steps = [_correlation(domes[n], domes[n + 1]) for n in domes if n + 1 in domes]
    depths = [estimate.depth[n] for n in clear]
    return Measures(
        breath_mm=breathing.range_mm,
        moving_slices=int((breathing.trust > 0.5).sum()),
        diaphragm_correlation=_left_with_right(domes)
        if abs(along(affine, LEFT)[0]) > 0.7
        else None,
        smoothness=float(np.mean(steps)) if steps else None,
        motion_agreement=float(np.average(joins, weights=np.sqrt(share[1:] * share[:-1])))
        if len(joins)
        else 1.0,
        # A bad join is worst in the middle, where it sets half of the volume against the other.
        weakest_join=float(1 - (4 * on_one_side * (1 - on_one_side) * (1 - joins)).max(initial=0)),
        confidence=float(share @ [breathing.confidence[n].mean() for n in clear]),
        separation=separation([state[:, :2] for state in estimate.state]),
        mirrored_slices=_mirrored(ensemble, estimate.depth) if breathing.footward else [],
        breaths_per_slice=float(np.median([_breaths(z) for z in depths])),
        creep=_creep(depths),
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(standardised(first) @ standardised(second) / len(first))


def _agreement(first: Signature, second: Signature, own: np.ndarray, other: np.ndarray) -> float:
    """The correlation over volumes of the motion that two slices have in common."""
    left, common, right = np.linalg.svd((first.flows @ second.flows.T).astype(float))
    a, b = first.whitened[own] @ left, second.whitened[other] @ right.T
    a, b = ((x - x.mean(axis=0)) * np.sqrt(common) for x in (a, b))
    return float((a * b).sum() / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-30))


def _domes(ensemble: Ensemble, picks: PerSlice, clear: list[int]) -> dict[int, np.ndarray]:
    """The diaphragm's height in each volume, for the slices in which it was followed well."""
    found = {
        n: dome
        for n in clear
        if (dome := ensemble.slices[n].dome) and _correlation(dome.height, ensemble.travel[n]) > 0.7
    }
    best = max((dome.clarity for dome in found.values()), default=0)
    return {n: dome.height[picks[n]] for n, dome in found.items() if dome.clarity > 0.4 * best}


def _left_with_right(domes: dict[int, np.ndarray]) -> float | None:
    """Section 3.3. The outer thirds of those slices stand for the two sides."""
    if len(domes) < 2:
        return None
    heights = np.array(list(domes.values()))
    side = max(1, len(heights) // 3)
    return float(np.mean([_correlation(a, b) for a in heights[:side] for b in heights[-side:]]))


def _mirrored(ensemble: Ensemble, depth: PerSlice) -> list[int]:
    """The slices that move far, and towards the head while the others inhale."""
    travel = ensemble.travel_per_unit(depth)
    return [int(n) for n in ensemble.numbers[travel < -0.4 * np.abs(travel).max()]]


def _breaths(depth: np.ndarray) -> float:
    """How many cycles a slice's frames, in their order, pass through."""
    return len(depth) * float(np.sqrt(np.mean(np.diff(standardised(depth)) ** 2))) / (2 * np.pi)


def _creep(depths: PerSlice) -> float:
    """How far, in breaths, depth rises or falls during every slice alike; 0 if by chance.

    It counts only where a slice sees few breaths: then it may add up from slice to slice.
    """
    if len(depths) < 4 or np.median([_breaths(z) for z in depths]) > 2.5:
        return 0.0
    rises = np.array([np.polyfit(np.linspace(0, 1, len(z)), z, 1)[0] for z in depths])
    if abs(rises.mean()) < 3.5 * rises.std() / np.sqrt(len(rises)):
        return 0.0
    return float(
        abs(rises.mean()) / (np.ptp(np.quantile(np.concatenate(depths), [0.05, 0.95])) + 1e-9)
    )
