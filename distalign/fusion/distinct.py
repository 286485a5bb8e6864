"""Sudden motion: sets of patches that agree with each other to within the noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from distalign.data.patches import bounds
from distalign.fusion import average
from distalign.fusion.model import Fusion, Pictures
from distalign.fusion.moments import weighted_moments
from distalign.fusion.resemblance import resemblance
from distalign.fusion.sketch import Sketch, cells_of
from distalign.fusion.variance import VarianceMap, edge_noise
from distalign.manifold.mds import classical_mds

SUDDEN = "sudden motion"
_AS_LIKELY = 6  # of the noise's variance: a misfit that is more by no more than this is no worse
# The rest are empirical.
_LEAST_NOISE = 0.6  # of the usual variance
# Two patches conflict if their squared difference passes the sum of these: a multiple of what noise
# gives, a multiple of its standard deviation, and a constant.
_NOISE_MARGIN, _SPREAD_MARGIN, _LEAST_MARGIN = 1.15, 12, 20
_TOLERANCES = (1, 2, 4, 8)  # times that limit
_FULL_SUPPORT = 4  # patches, beyond which a pixel of a pose counts no more
_LENT, _LENT_FALL = 1e-4, 0.3  # the weight of another pose's patch, and its ratio to a nearer one


@dataclass(frozen=True)
class _Renderer:
    poses: np.ndarray  # (pose, component)
    own: np.ndarray  # (pose, patch): the patches that show the pose
    lent: np.ndarray  # (pose, patch): faint weights for the rest, by how near their pose is
    moving: np.ndarray  # on the sketch's grid
    factor: int

    def __call__(
        self, places: np.ndarray, values: np.ndarray, mask: np.ndarray, region: tuple[slice, ...]
    ) -> Pictures:
        pose = cdist(places, self.poses).argmin(axis=1)
        moves = np.flatnonzero(self.moving[cells_of(region, self.factor)])
        # Where nothing moves, every patch shows every pose.
        result = average.render(places, values, mask, region)
        values, seen = values[:, moves], mask[:, moves].astype(np.float32)
        weights = np.where(self.own, 1, self.lent)[pose]
        _, result.fused[:, moves], result.disagreement[:, moves] = weighted_moments(
            weights, values, seen
        )
        result.coverage[:, moves] = self.own[pose].astype(np.float32) @ seen
        return result


@dataclass(frozen=True)
class _Moving:
    """(patch, moving pixel) arrays, which are 0 where a patch did not look."""

    change: np.ndarray  # from the mean, in standard deviations of the usual noise
    seen: np.ndarray
    noise: np.ndarray  # its variance

    @classmethod
    def of(cls, sketch: Sketch, pixels: VarianceMap) -> _Moving:
        unit, seen = float(np.median(pixels.noises)), sketch.mask[:, pixels.moving].astype("f4")
        change, noise = sketch.values[:, pixels.moving], np.empty_like(seen)
        change -= pixels.mean[pixels.moving]
        change *= seen / np.float32(np.sqrt(unit))
        # Patch by patch, since interpolation makes two float64 copies of what it is given.
        for own, values, mask in zip(noise, sketch.values, sketch.mask, strict=True):
            # Faint noise is never believed: clipped, it has long tails.
            own[:] = np.maximum(pixels.noise(values[pixels.moving]) / unit, _LEAST_NOISE)
            if sketch.jitter and (box := bounds(mask)):
                edges = np.zeros(mask.shape, np.float32)
                edges[box] = edge_noise(values[box], mask[box], sketch.jitter)
                own += edges[pixels.moving] / unit
        noise *= seen
        return cls(change, seen, noise)


def distinct_poses(sketch: Sketch, pixels: VarianceMap, most: int) -> list[Fusion]:
    """Up to `most` poses at each of a few tolerances, since the noise is only roughly known."""
    moving = _Moving.of(sketch, pixels)
    alike, power = moving.change @ moving.change.T, moving.change**2 @ moving.seen.T
    # Two patches of one pose differ by the noise of both at each pixel, give or take.
    expected, variance = moving.noise @ moving.seen.T, moving.noise**2 @ moving.seen.T
    spread = np.sqrt(variance + variance.T)
    allowed = _NOISE_MARGIN * (expected + expected.T) + _SPREAD_MARGIN * spread + _LEAST_MARGIN
    excess = (power + power.T - 2 * alike) / allowed
    np.fill_diagonal(excess, 0)
    groupings = ((excess > slack, _single_linkage(alike, excess > slack)) for slack in _TOLERANCES)
    return [
        _poses(sketch, pixels, moving, *grouping)
        for grouping in groupings
        if grouping[1].max() < most
    ]


def held_out_error(fusion: Fusion, change: np.ndarray, seen: np.ndarray) -> float:
    """The share of (patch, pixel) variance left when the rest of its pose predicts each patch."""
    assert isinstance(fusion.render, _Renderer)
    if not change.any():
        return 1.0
    own = fusion.render.own.astype(np.float32)
    total, count = ((own @ x)[fusion.pose_of] - x for x in (change, seen))
    missed = seen * (change - total / np.maximum(count, 1))
    return float((missed**2).sum() / ((change**2).sum() + 1e-30))


def _poses(
    sketch: Sketch, pixels: VarianceMap, moving: _Moving, conflict: np.ndarray, set_of: np.ndarray
) -> Fusion:
    """`set_of` numbers sets of patches with no `conflict`."""
    seen = moving.seen
    members = set_of == np.arange(set_of.max() + 1)[:, None]
    count = members.astype(np.float32) @ seen
    pictures = members.astype(np.float32) @ moving.change / np.maximum(count, 1)
    # A patch of another set shows this pose too, if it agrees and adds no moving pixel unchecked.
    own = members | ((members @ conflict == 0) & ((count == 0) @ seen.T == 0))
    misfit = np.where(own, _misfits(moving, pictures, count, set_of), np.inf)
    own &= misfit <= misfit.min(axis=0) + _AS_LIKELY
    # A patch that fits several poses gets the one whose picture rests on most patches.
    support = np.minimum(own @ seen, _FULL_SUPPORT) ** 0.5
    chosen = np.where(own, support.sum(axis=1)[:, None], -1).argmax(axis=0)
    kept, pose_of = np.unique(chosen, return_inverse=True)
    apart = np.nan_to_num(resemblance(pictures[kept], count[kept] > 0)[0])
    rank = apart.argsort(axis=1).argsort(axis=1)
    lent = np.maximum(_LENT * _LENT_FALL ** rank[:, pose_of], 1e-25)
    poses = classical_mds(apart * np.median(pixels.noises), floor=1e-4)  # no two share a place
    moves = ndimage.binary_dilation(pixels.moving)
    render = _Renderer(poses, own[kept], lent, moves, sketch.factor)
    return Fusion(poses[pose_of], poses, pose_of, render, SUDDEN)


def _misfits(
    moving: _Moving, pictures: np.ndarray, count: np.ndarray, set_of: np.ndarray
) -> np.ndarray:
    """(set, patch) squared differences of each patch from the rest of each set, less the noise."""
    looked = (count > 0).astype(np.float32)
    misfit = (
        looked @ (moving.change**2).T
        - 2 * pictures @ moving.change.T
        + pictures**2 @ moving.seen.T
        - looked * (1 + 1 / np.maximum(count, 1)) @ moving.noise.T
    )
    for patch, own in enumerate(set_of):
        gain = count[own] / np.maximum(count[own] - 1, 1) * (count[own] > 1) * moving.seen[patch]
        left_out = gain * (moving.change[patch] - pictures[own])
        misfit[own, patch] = (left_out**2 - gain * moving.noise[patch]).sum()
    return misfit


def _single_linkage(alike: np.ndarray, conflict: np.ndarray) -> np.ndarray:
    """(patch,) sets, numbered by size. The two most alike join, if no two of theirs conflict.

    Strong evidence goes first, so a patch that shows little cannot tie two poses together.
    """
    evidence = np.where(conflict, -np.inf, alike).astype(np.float32)
    np.fill_diagonal(evidence, -np.inf)
    label, best = np.arange(len(alike)), evidence.argmax(axis=1)
    while True:
        keep = int(evidence[np.arange(len(best)), best].argmax())
        gone = best[keep]
        if evidence[keep, gone] == -np.inf:
            break
        barred = np.isinf(evidence[keep]) | np.isinf(evidence[gone])
        evidence[keep] = evidence[:, keep] = np.where(
            barred, -np.inf, evidence[[keep, gone]].max(0)
        )
        evidence[gone] = evidence[:, gone] = -np.inf
        label[label == gone] = keep
        stale = np.flatnonzero((best == keep) | (best == gone) | (np.arange(len(best)) == keep))
        best[stale] = evidence[stale].argmax(axis=1)
    _, label, sizes = np.unique(label, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[label]
