"""The average of a sweep, in one task, since its file is read whole."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distalign.data.patches import Batch, Plane
from distalign.engine.outcome import Outcome
from distalign.errors import DataError
from distalign.fusion import average
from distalign.fusion.sweep import Sweep
from distalign.verbs.fuse.finishing import finish
from distalign.verbs.fuse.placement import Placement
from distalign.verbs.fuse.result import NOTHING, Fitted, places_at
from distalign.verbs.fuse.work import Work


def fuse_sweep(work: Work, given: Placement, batches: tuple[Batch, ...]) -> Outcome:
    """Frames that hardly meet show neither motion nor where they lie across their planes."""
    slabs, gap = given.slabs, work.settings.max_gap
    read = (one for batch in batches for one in batch.cropped(slabs.shape))
    frames = {number: frame for number, frame in read if isinstance(frame, Plane)}
    if not frames:
        raise DataError(NOTHING)
    sweep = Sweep(frames, slabs.shape, given.basis, gap)
    fusion = replace(average.fit(work.count), doubts=sweep.doubts())
    places, pose_of = places_at(work.settings.at, fusion)
    empty, errors = ~np.isin(np.arange(work.count), list(frames)), sweep.held_out_errors(work.count)
    none = np.zeros_like(empty)
    fitted = Fitted(fusion, places, pose_of, empty, none, errors, sweep.noise(), sweep=True)
    work.reserve(len(places), slabs)
    rendered = [
        work.handed_in(np.stack(sweep.pictures(box))[:, None].repeat(len(places), 1), box)
        for _, box in slabs.touching()
    ]
    filled = f"Gaps of up to {gap:g} mm between frames are interpolated, and have a coverage of 0."
    notes = (*work.notes, "The frames keep their tracked positions.", *[filled] * (gap > 0))
    sums = [frame.checksum(number) for number, frame in frames.items()]
    return finish(replace(work, notes=notes), given, fitted, [(rendered, ~empty)], sums)
