"""The MR subjects in whatever a user gives as input."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from distalign.data.schema import COHORT
from distalign.data.subject import LONE_STACK, Subject
from distalign.engine.outcome import Listener
from distalign.engine.parallel_map import parallel_map
from distalign.engine.sources import Input, Source, find_sources
from distalign.errors import DataError
from distalign.formats.found import Found
from distalign.store.cohort import read_subject
from distalign.store.location import Location
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.import_.stated_times import with_stated_times
from distalign.verbs.import_.supplied_names import supplied_names


def find_subjects(
    given: Input,
    output: Location | None,
    listener: Listener,
    options: ImportSettings,
    others: Collection[Path] = (),
) -> list[Source[Subject]]:
    """The subjects of cohort stores, scanner files or xarray objects. `others` hold other input."""
    in_files = partial(_in_scanner_files, listener=listener, options=options, others=others)
    return find_sources(given, output, COHORT.kind, read_subject, in_files)


def _in_scanner_files(
    paths: list[Path], listener: Listener, options: ImportSettings, others: Collection[Path]
) -> list[Source[Subject]]:
    from distalign.formats.mr.survey import survey  # pydicom and nibabel are slow to import

    surveyed = survey(paths, parallel_map, others)
    for skipped in surveyed.left_out:
        text = f"left out {skipped.count} file(s) at {skipped.path}: {skipped.reason}"
        listener.noted(text, topic=f"left out: {skipped.reason.partition(' (')[0]}")
    for folder in surveyed.without_scans:
        listener.noted(f"found no scan in {folder}", "folders without a scan")
    names = supplied_names(surveyed.found, Path(options.names), listener) if options.names else {}
    read_with = replace(options, names=None).without_paths()
    return [
        Source(
            partial(_assembled, one, **read_with),
            one.origin,
            name=names.get(one.origin.key),
            stem=one.name,
            folder=one.where,
            read_with=read_with,
            reopen=partial(_assembled, one),
        )
        for one in surveyed.found
    ]


def _assembled(found: Found, order: str | None = None, interval: float | None = None) -> Subject:
    scan = found.scan
    if isinstance(scan, DataError):
        raise scan
    stacks = dict(scan.stacks) if isinstance(scan, Subject) else {LONE_STACK: scan}
    for name, stack in stacks.items():
        ends = [np.nanmax(own.time) for own in stacks.values() if own.time is not None]
        stacks[name] = with_stated_times(stack, order, interval, max(ends, default=None))
    return Subject.of(stacks)
