"""Patch fusion as a Dask graph.

For each subject: tasks that read some patches once and hand on small forms of them; one
registration, after which they are moved; one fit; and a task for each slab of the grid, which makes
and writes its part of every picture.
"""

from __future__ import annotations

import math
from functools import partial
from operator import getitem
from pathlib import Path
from typing import Any

from dask.task_spec import TaskRef

from distalign.data.patches import Patches
from distalign.engine.graph import Graph
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.run import Job, Run
from distalign.engine.settings import CohortSettings
from distalign.engine.sources import Input, Place, Source, find_sources
from distalign.errors import UsageError
from distalign.fusion import methods
from distalign.reporting.cohort import leave_report
from distalign.store.location import Location
from distalign.store.patches import read_patches
from distalign.store.writing import SubjectWriter
from distalign.verbs.fuse import result, tasks
from distalign.verbs.fuse.finishing import finish
from distalign.verbs.fuse.needs import fuse_needs, sweep_needs
from distalign.verbs.fuse.panel import PANEL
from distalign.verbs.fuse.placement import Placement
from distalign.verbs.fuse.schema import FUSED
from distalign.verbs.fuse.settings import FuseSettings, PatchSettings
from distalign.verbs.fuse.slabs import Slabs, reading_tasks
from distalign.verbs.fuse.sweep import fuse_sweep
from distalign.verbs.fuse.training_progress import watching
from distalign.verbs.fuse.work import Work

_HELD_VALUES = 2**25  # of (patch, pixel): a larger subject's pieces go through scratch files
_USUAL_POSES = 16  # for the estimate of memory and disk, which comes before the fit
_SWEEP_LAYERS = 8  # its frames are never laid side by side, so its slabs can be thick


def run(
    given: Input,
    output: Place | None,
    listener: Listener,
    settings: FuseSettings = FuseSettings(),
    options: PatchSettings = PatchSettings(),
    how: CohortSettings = CohortSettings(),
) -> dict[str, Outcome]:
    """Fuse every subject into a store. Without one, each outcome's value is its Dataset."""
    methods.check_available(settings)
    store = None if output is None else Location.of(output)
    sources = find_sources(given, store, "patches", read_patches, partial(_in_files, options))
    if options != PatchSettings() and not any(source.folder for source in sources):
        raise UsageError(f"{', '.join(options.options())} have no effect unless the input is files")
    with watching(listener) as training:

        def drafting(writer: SubjectWriter, own: Any) -> None:
            if own.method == "vae":
                training.append(writer)

        outcomes = Run(plan, FUSED, settings, how, listener, drafting=drafting).over(sources, store)
    if store and not how.dry_run:
        leave_report(store, PANEL, listener)
    return outcomes


def _in_files(options: PatchSettings, paths: list[Path]) -> list[Source[Patches]]:
    from distalign.formats.ultrasound.patch_files import find_patch_sets  # slow to import

    return [
        Source(open, origin, folder=where, read_with=options.without_paths())
        for origin, where, open in find_patch_sets(paths, **options.record())
    ]


def plan(job: Job[Patches]) -> None:
    """Add one subject's tasks to its graph."""
    graph, patches, settings, writer = job.graph, job.opened, job.settings, job.writer
    graph.input_bytes = 4 * patches.count * math.prod(patches.shape)  # if each fills the grid
    pictures = result.asked_pictures(settings.at, patches.count)
    averaged = patches.sweep and settings.method in ("auto", "average")
    layers = max(_SWEEP_LAYERS if averaged else patches.count, pictures or 0)
    work = Work(
        count=patches.count,
        layers=layers,
        settings=settings,
        record=job.record,
        notes=patches.notes,
        cine=patches.cine,
        interpolated=patches.interpolated,
        transforms=patches.transforms,
        writer=writer,
        spilled=writer is not None and patches.count * math.prod(patches.shape) > _HELD_VALUES,
    )
    work.check_output(pictures or 1, patches.shape)
    given = Placement.as_given(work.count, Slabs.holding(layers, patches.shape), patches.affine)
    if averaged:
        graph.needs = sweep_needs(patches, given.slabs, pictures or 1)
        graph.add(fuse_sweep, work, given, tuple(patches.batches), counts=True)
    else:
        expected = pictures or min(work.count, _USUAL_POSES)
        graph.needs = fuse_needs(patches, settings, given.slabs, expected, work.spilled)
        _plan_patches(graph, patches, work, given)


def _plan_patches(graph: Graph, patches: Patches, work: Work, given: Placement) -> None:
    read = [
        graph.add(tasks.read_patches, work, given, tuple(batches), counts=True)
        for batches in reading_tasks(patches)
    ]
    before, cuts, sums, glances = _taken_apart(graph, read, 4)
    outline = graph.add(tasks.outline_patches, glances)
    placement: Any = given
    small = before
    if work.settings.refines:
        reduced = [graph.add(tasks.reduce_patches, given, outline, one) for one in cuts]
        placement = graph.add(tasks.register_patches, work, given, outline, reduced, counts=True)
        moved = [
            graph.add(tasks.move_patches, work, given, placement, *one, counts=True)
            for one in zip(before, cuts, strict=True)
        ]
        small, cuts = _taken_apart(graph, moved, 2)
    fitted = graph.add(tasks.fit, work, placement, outline, before, small, sums, counts=True)
    shares = sum(1 for _ in given.slabs.touching())
    rendered = [
        graph.add(
            tasks.render_slabs, work, placement, fitted, slice(k, None, shares), cuts, counts=True
        )
        for k in range(shares)
    ]
    graph.add(finish, work, placement, fitted, rendered, sums)


def _taken_apart(graph: Graph, results: list[TaskRef], parts: int) -> list[list[TaskRef]]:
    """Each part of each result, so that one can be let go while another is still needed."""
    return [[graph.add(getitem, one, part) for one in results] for part in range(parts)]
