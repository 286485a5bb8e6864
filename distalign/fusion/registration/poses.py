"""Registers each patch to what its own pose predicts, where the motion is sudden.

A limb that has swung far is no small shift of its mean, so it frees or drags the patches that show
little else. The poses are built up from the best anchored patches outwards. Each patch is tried in
every pose and in a new one, and the tracker's likely error decides between equally good fits.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from distalign.compiled import compiled
from distalign.data.patches import Patch
from distalign.fusion.auto import most_poses
from distalign.fusion.registration import rigid
from distalign.fusion.registration.blocks import Blocks
from distalign.fusion.registration.coarse_to_fine import refitted
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.pose_pictures import JITTER, PosePictures
from distalign.fusion.registration.resampling import resampled
from distalign.fusion.registration.smoothing import Level, as_3d_maps, in_3d, mapped, sampled
from distalign.fusion.sketch import RESAMPLING_JITTER, Sketch, coarse_shape, sketch_factor
from distalign.fusion.variance import variance_map

_ROUNDS, _PASSES = 3, 2  # each round starts its poses afresh, from better places
_CONVERGED = 0.5  # pixels: a round that moves no patch further is the last
_MOST_VALUES = 2**24  # of a sketch
_LEVELS = ((2.0, 5), (1.0, 4))  # a width, and its steps
_LONGEST_STEP = 1.5  # widths
_ANCHORED = 0.1  # pixels of uncertainty, below which a patch has nothing to gain here
_FINALISTS = 5  # trials that go on to the finer level
_FREEDOM = 8.0  # of a pixel's t distribution
_TEMPER = 0.5  # smoothed points are not quite independent
# Costs are twice the log of odds. These three kept most poses apart on the 2D phantom.
_NEW_POSE = 30
_CLEAR_LEAD = 30
_SUPPORT = 0.4  # the worth of agreeing with a pose, beside that of contradicting it
_OFF_GRID = 2.0  # as if a point fitted moderately, so that leaving the grid gains nothing


def in_poses(layout: Layout, corrections: np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
    """The corrections, improved if the patches fall into a few poses.

    `uncertainty` is (patch,), in pixels.
    """
    if uncertainty.max() < _ANCHORED:
        return corrections
    count, (first, shape) = len(corrections), layout.bounds()
    factor = sketch_factor(count, shape, _MOST_VALUES)
    shape = coarse_shape(shape, factor)
    to_grid = np.diag([*[1 / factor] * len(shape), 1]) @ rigid.translation(-first)
    levels = [Level.of(layout.patches, layout.frames, width * factor) for width, _ in _LEVELS]

    def stages_at(places: np.ndarray) -> list[_Stage]:
        return [
            _Stage.of(level, layout.pivots, places, to_grid, shape, steps)
            for level, (_, steps) in zip(levels, _LEVELS, strict=True)
        ]

    finest = stages_at(corrections)[-1]
    placed = dict(enumerate(finest.placed))
    if not variance_map(Sketch.of(placed, count, shape, 1, RESAMPLING_JITTER)).mostly_still:
        return corrections
    blocks, moving = layout.blocks(), finest.known.moving
    near = ndimage.maximum_filter(moving, int(blocks.side / factor))
    at = np.clip(rigid.applied(to_grid, blocks.centres).round(), 0, np.subtract(shape, 1))
    still = Blocks(blocks.centres[~near[tuple(at.astype(int).T)]], blocks.side)
    if not len(still.centres):
        return corrections
    anchored = refitted(layout, still, corrections, levels)
    better, uncertainty = anchored.corrections, anchored.position_uncertainty()
    sees_motion = [(patch.mask & moving[patch.box]).any() for patch in finest.placed]
    tried = np.flatnonzero(sees_motion | (uncertainty > _ANCHORED))
    for _ in range(_ROUNDS):
        before = better
        found = _given_to_poses(stages_at(before), before, tried[np.argsort(uncertainty[tried])])
        if found is None:
            return corrections
        better = found
        if layout.pivots.distances(better - before).max() < _CONVERGED * factor:
            break
    return better


def _given_to_poses(
    stages: list[_Stage], corrections: np.ndarray, order: np.ndarray
) -> np.ndarray | None:
    """The corrections once these patches have found their poses; None if poses are too many."""
    likely = rigid.spread(corrections) + JITTER
    better, pose_of = corrections.copy(), np.full(len(corrections), -1)
    for patch in np.tile(order, _PASSES):
        for stage in stages if pose_of[patch] >= 0 else ():
            stage.known.give(pose_of[patch], stage.placed[patch], -1)
        better[patch], pose_of[patch] = _best_pose(stages, patch, better[patch], likely)
        if pose_of[patch] == most_poses(len(corrections)):
            return None
        for stage in stages if pose_of[patch] >= 0 else ():
            stage.place(patch, better[patch])
            stage.known.give(pose_of[patch], stage.placed[patch])
    return better


def _best_pose(
    stages: list[_Stage], patch: int, correction: np.ndarray, likely: np.ndarray
) -> tuple[np.ndarray, int]:
    """A patch's correction and pose. One that fits two would make them alike, and gets -1."""
    new = stages[0].known.poses
    poses = np.arange(new + 1).repeat(2)  # each from where it is now, and from where it was given
    trials = np.resize([correction, 0 * correction], (len(poses), len(correction)))
    for stage in stages:
        trials, costs = stage.registered(patch, poses, trials, likely)
        order = np.argsort(costs + _NEW_POSE * (poses == new))
        order = order[(np.arange(len(order)) < _FINALISTS) | (poses[order] == new)]
        poses, trials, costs = poses[order], trials[order], costs[order]
    rivals = (poses != poses[0]) & (poses != new) & (costs < costs[0] + _CLEAR_LEAD)
    return trials[0], -1 if rivals.any() and poses[0] != new else int(poses[0])


@dataclass(frozen=True)
class _Stage:
    """The patches and the poses at one level of smoothing, on a small grid."""

    level: Level
    pivots: rigid.Pivots
    to_grid: np.ndarray
    shape: tuple[int, ...]
    steps: int
    placed: list[Patch]
    known: PosePictures

    @classmethod
    def of(
        cls,
        level: Level,
        pivots: rigid.Pivots,
        corrections: np.ndarray,
        to_grid: np.ndarray,
        shape: tuple[int, ...],
        steps: int,
    ) -> _Stage:
        matrices = to_grid @ pivots.matrices(corrections) @ np.linalg.inv(level.to_pixels)
        placed = [resampled(level.patch(k), matrix, shape) for k, matrix in enumerate(matrices)]
        known = PosePictures(placed, shape, most_poses(len(placed)))
        return cls(level, pivots, to_grid, shape, steps, placed, known)

    def place(self, patch: int, correction: np.ndarray) -> None:
        matrix = self.pivots.of([patch]).matrices(correction[None])[0]
        matrix = self.to_grid @ matrix @ np.linalg.inv(self.level.to_pixels[patch])
        self.placed[patch] = resampled(self.level.patch(patch), matrix, self.shape)

    def registered(
        self, patch: int, poses: np.ndarray, trials: np.ndarray, likely: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One patch's (trial, number) corrections after Gauss-Newton steps, and their costs."""
        points, values = self.level.points(patch)
        pivots, pictures = self.pivots.of([patch] * len(poses)), self.known.pictures
        points = in_3d(points - pivots.centres[0])
        prior, from_pivot = np.diag(likely**-2), rigid.translation(pivots.centres[0])
        for step in range(self.steps + 1):
            maps = self.to_grid @ pivots.matrices(trials) @ from_pivot
            normal, rhs, costs = _normal_equations(
                pictures, poses, as_3d_maps(maps), points, values, pivots.radius, self.known.noise
            )
            if step < self.steps:
                rhs = _TEMPER * rhs - trials / likely**2
                change = np.linalg.solve(_TEMPER * normal + prior, rhs[..., None])[..., 0]
                trials = trials + rigid.limited(change, _LONGEST_STEP * self.level.width)
        return trials, _TEMPER * costs + ((trials / likely) ** 2).sum(axis=1)


def _normal_equations(
    pictures: np.ndarray,
    poses: np.ndarray,
    maps: np.ndarray,
    points: np.ndarray,
    values: np.ndarray,
    radius: float,
    noise: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each trial, those of its correction; and twice the negative log of its likelihood."""
    shape = (1, *pictures.shape[2:])[-3:]
    numbers = 3 if shape[0] == 1 else 6
    rows, costs = np.zeros((len(maps), numbers + 1, len(values)), np.float32), np.zeros(len(maps))
    ratios = np.empty((2, len(values)), np.float32)
    _linearise(
        (rows, costs, ratios), pictures.ravel(), shape, poses, maps, points, values, radius, noise
    )
    sums = (rows @ rows.mT).astype(float)
    return sums[:, :-1, :-1], sums[:, :-1, -1], costs


@compiled
def _linearise(
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
    pixels: np.ndarray,
    sides: tuple[int, ...],
    poses: np.ndarray,
    maps: np.ndarray,
    points: np.ndarray,
    values: np.ndarray,
    radius: float,
    noise: float,
) -> None:
    """Each trial's cost, and its rows: the weighted derivatives by each number, then the misfit."""
    (all_rows, costs, ratios), (depth, height, width) = out, sides
    shape, size = (depth, height, width), depth * height * width
    for trial in range(len(maps)):
        matrix, rows, first = maps[trial], all_rows[trial], 2 * size * poses[trial]
        scale = np.sqrt(matrix[2, 0] ** 2 + matrix[2, 1] ** 2 + matrix[2, 2] ** 2)
        for k, value in enumerate(values):
            z, y, x = mapped(matrix, points[k, 0], points[k, 1], points[k, 2])
            mean, deeper, down, across = sampled(pixels, first, shape, (z, y, x))
            if np.isnan(mean):
                costs[trial] += _OFF_GRID
                ratios[0, k] = ratios[1, k] = 1
                continue
            variance = sampled(pixels, first + size, shape, (z, y, x))[0]
            variance += JITTER**2 * (deeper**2 + down**2 + across**2)
            spread = _FREEDOM * variance + (value - mean) ** 2
            ratios[0, k], ratios[1, k] = spread / (_FREEDOM * variance), variance / noise
            root = np.sqrt((_FREEDOM + 1) / spread)
            z, y, x = z - matrix[0, 3], y - matrix[1, 3], x - matrix[2, 3]
            shift, turn = root * scale, root / radius
            if depth == 1:
                rows[0, k], rows[1, k] = shift * down, shift * across
            else:
                rows[0, k], rows[1, k], rows[2, k] = shift * deeper, shift * down, shift * across
                rows[3, k] = turn * (deeper * y - down * z)
                rows[4, k] = turn * (deeper * x - across * z)
            rows[-2, k], rows[-1, k] = turn * (down * x - across * y), root * (value - mean)
        misfit, vagueness = _log_product(ratios[0]), _log_product(ratios[1])
        costs[trial] += (_FREEDOM + 1) * misfit + _SUPPORT * vagueness


@compiled
def _log_product(factors: np.ndarray) -> float:
    """Of factors that are 1 or more. A logarithm of each would cost more than all else."""
    total, product = 0.0, 1.0
    for factor in factors:
        product *= factor
        if product > 1e200:
            total, product = total + np.log(product), 1.0
    return total + np.log(product)
