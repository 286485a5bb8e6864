"""What the workers do for one subject's patches, in the order that they do it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from distalign import __version__
from distalign.data.digests import digest
from distalign.data.patches import Batch, Patch
from distalign.engine.recording import pixels_digest
from distalign.errors import DataError
from distalign.fusion import methods
from distalign.fusion.held_out import MOST_TESTED, held_out_errors
from distalign.fusion.model import Fusion
from distalign.fusion.registration.groupwise import registration_factor
from distalign.fusion.sketch import (
    RESAMPLING_JITTER,
    Sketch,
    coarse_patch,
    sketch_factor,
    thinned_patch,
)
from distalign.fusion.vacated import WithRim
from distalign.fusion.variance import noise_variance
from distalign.fusion.verdict import misfits
from distalign.store.scratch import checkpoint
from distalign.verbs.fuse.placement import Placement
from distalign.verbs.fuse.result import NOTHING, Fitted, places_at
from distalign.verbs.fuse.schema import MAPS
from distalign.verbs.fuse.slabs import Pieces, cut, shape_of, slab_of
from distalign.verbs.fuse.training_progress import progress_writer
from distalign.verbs.fuse.work import Rendered, Work


@dataclass
class Small:
    """Small forms of some patches, by their numbers."""

    coarse: dict[int, Patch] = field(default_factory=dict)  # to be fitted
    thinned: dict[int, Patch] = field(default_factory=dict)  # to test the fit with


class Glance(NamedTuple):
    """What one patch shows alone."""

    size: tuple[int, ...]
    noise: float


class Outline(NamedTuple):
    """What is known of a subject's patches once each has been seen alone."""

    factor: int  # by which they are reduced for the registration
    noise: float  # its variance, in the patches as they were given


def read_patches(
    work: Work, given: Placement, batches: tuple[Batch, ...]
) -> tuple[Small, Pieces, list[int], list[Glance]]:
    """Small forms, pieces, checksums, and a glance at each patch."""
    sums, glances = [], []

    def patches() -> Iterator[tuple[int, Patch]]:
        for number, read in (one for batch in batches for one in batch.cropped(given.slabs.shape)):
            sums.extend(read.checksum(number))
            patch = read.dense()
            glances.append(Glance(patch.mask.shape, noise_variance(patch.values)))
            yield number, patch

    return *_kept(work, given, patches(), f"patches-{batches[0].patches.start}"), sums, glances


def _kept(
    work: Work, placement: Placement, patches: Iterable[tuple[int, Patch]], name: str
) -> tuple[Small, Pieces]:
    small, shape = Small(), placement.slabs.shape
    factor, step = _reductions(work, shape)

    def noted() -> Iterator[tuple[int, Patch]]:
        for number, patch in patches:
            small.coarse[number] = coarse_patch(patch, shape, factor)
            small.thinned[number] = thinned_patch(patch, step)
            yield number, patch

    return small, cut(noted(), placement.slabs, work.file(name))


def _reductions(work: Work, shape: tuple[int, ...]) -> tuple[int, int]:
    return sketch_factor(work.count, shape), sketch_factor(work.count, shape, MOST_TESTED)


def outline_patches(parts: list[list[Glance]]) -> Outline:
    if not any(parts):
        raise DataError(NOTHING)
    sizes, noises = zip(*(one for part in parts for one in part), strict=True)
    return Outline(registration_factor(np.array(sizes)), float(np.mean(noises)))


def reduce_patches(given: Placement, outline: Outline, pieces: Pieces) -> dict[int, Patch]:
    patches = pieces.patches(given.slabs)
    return {k: coarse_patch(patch, given.slabs.shape, outline.factor) for k, patch in patches}


def register_patches(
    work: Work, given: Placement, outline: Outline, parts: list[dict[int, Patch]]
) -> Placement:
    return given.registered(_joined(parts), outline.factor, work.layers, work.cine)


def move_patches(
    work: Work, given: Placement, placement: Placement, small: Small, pieces: Pieces
) -> tuple[Small, Pieces]:
    if not placement.changes(pieces.boxes) or not pieces.boxes:
        return small, pieces
    patches = placement.placed(pieces.patches(given.slabs))
    return _kept(work, placement, patches, f"moved-{min(pieces.boxes)}")


def fit(
    work: Work,
    placement: Placement,
    outline: Outline,
    before: list[Small],
    parts: list[Small],
    sums: list[list[int]],
) -> Fitted:
    shape, registration = placement.slabs.shape, placement.registration
    coarse, thinned = _joined(p.coarse for p in parts), _joined(p.thinned for p in parts)
    factor, step = _reductions(work, shape)
    jitter = RESAMPLING_JITTER if work.interpolated or registration.moved.any() else 0.0
    sketch = Sketch.of(coarse, work.count, shape, factor, jitter)
    left_out = registration.unplaced.copy()
    samples = Sketch.of(thinned, work.count, shape, step)
    fusion = _fusion(work, sketch, sums)
    errors = held_out_errors(fusion, samples)
    if work.settings.method == "auto" and (strange := misfits(errors)).any():
        left_out |= strange
        for one in (sketch, samples):
            one.values[strange], one.mask[strange] = 0, False
        fusion = _fusion(work, sketch, sums)
        errors = held_out_errors(fusion, samples)
    if registration.moved.any() and not registration.from_nothing:
        given = _joined(part.coarse for part in before).values()
        fusion = replace(fusion, render=WithRim.of(fusion.render, sketch, given))
    places, pose_of = places_at(work.settings.at, fusion)
    work.reserve(len(places), placement.slabs)
    empty = ~np.isin(np.arange(work.count), list(coarse)) & ~left_out
    return Fitted(fusion, places, pose_of, empty, left_out, errors, outline.noise)


def _joined(parts: Iterable[dict[int, Patch]]) -> dict[int, Patch]:
    return {number: patch for part in parts for number, patch in part.items()}


def _fusion(work: Work, sketch: Sketch, sums: list[list[int]]) -> Fusion:
    progress = saved = None
    if (writer := work.writer) and work.settings.method == "vae":
        made_from = sketch.shape, pixels_digest(sums), work.settings.record(), __version__
        progress, saved = progress_writer(writer), checkpoint(writer, digest(*made_from))
    return methods.fit(sketch, work.settings, progress, saved)


def render_slabs(
    work: Work, placement: Placement, fitted: Fitted, share: slice, cuts: list[Pieces]
) -> tuple[list[Rendered], np.ndarray]:
    """A share of the slabs, and which patches meet another there.

    The share is one slab, unless the grid has changed since the tasks were planned.
    """
    rendered, overlaps = [], np.zeros(work.count, bool)
    distinct, which = np.unique(fitted.places, axis=0, return_inverse=True)
    for _, region in list(placement.slabs.touching())[share]:
        values, mask = slab_of(region, work.count, cuts)
        values[fitted.left_out], mask[fitted.left_out] = 0, False
        overlaps |= (mask & (mask.sum(axis=0, dtype=np.uint16) > 1)).any(axis=1)
        maps = np.zeros((len(MAPS), len(which), mask.shape[1]), np.float32)
        if mask.any() or isinstance(fitted.fusion.render, WithRim):
            pictures = fitted.fusion.render(distinct, values, mask, region)
            for own, made in zip(maps, pictures, strict=True):
                own[:] = made[which.ravel()]
        maps = maps.reshape(*maps.shape[:2], *shape_of(region))
        rendered.append(work.handed_in(maps, region))
    return rendered, overlaps
