"""A subject's result, from its parts."""

from __future__ import annotations

import numpy as np

from distalign.data.schema import placeholder
from distalign.data.subject import LONE_STACK
from distalign.engine.outcome import Outcome
from distalign.store.scratch import remove_scratch
from distalign.verbs.fuse import result
from distalign.verbs.fuse.placement import Placement
from distalign.verbs.fuse.schema import FUSED, MAPS
from distalign.verbs.fuse.slabs import Box
from distalign.verbs.fuse.work import Rendered, Work
from distalign.verbs.subject_result import subject_outcome


def finish(
    work: Work,
    placement: Placement,
    fitted: result.Fitted,
    shares: list[tuple[list[Rendered], np.ndarray]],
    sums: list[list[int]],
) -> Outcome:
    """Each share is some slabs, and which patches meet another in them."""
    rendered = [slab for slabs, _ in shares for slab in slabs]
    shape, pictures = placement.slabs.shape, len(fitted.places)
    transforms = placement.transforms()
    if work.transforms is not None:
        transforms = transforms @ work.transforms
    transforms[fitted.left_out] = np.nan
    variables = {
        "pose_of": np.asarray(fitted.pose_of, np.int64),
        "embedding": np.asarray(fitted.fusion.embedding, float),
        "place": np.asarray(fitted.places, float),
        "transform": transforms,
        "patch_error": np.sqrt(np.where(fitted.errors.pixels > 0, fitted.errors.fusion, np.nan)),
    }
    overlaps = np.any([meeting for _, meeting in shares], axis=0)
    attributes = result.described(fitted, placement, overlaps, work.notes)
    size = (len(MAPS), pictures, *shape)
    if work.writer:
        remove_scratch(work.writer)
        maps = placeholder(size, np.dtype("f4"))
    else:
        maps = np.empty(size, np.float32)
        for slab in rendered:
            every: Box = (slice(None), slice(None), *slab.region)
            maps[every] = slab.maps
    fused = {LONE_STACK: FUSED.dataset(dict(zip(MAPS, maps, strict=True)) | variables, attributes)}
    return subject_outcome(FUSED, work.record.attributes(sums), fused, work.writer, tuple(MAPS))
