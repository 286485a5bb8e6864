"""Giving each subject the trace that was recorded beside its scan."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from distalign.data.subject import Subject, in_stack
from distalign.engine.names import named
from distalign.engine.outcome import Listener
from distalign.engine.sources import Source, selected
from distalign.engine.subject_table import SubjectTable
from distalign.errors import DataError, UsageError
from distalign.formats.own_exports import is_export
from distalign.formats.tables.trace import SUFFIX, read_trace
from distalign.store.location import Location
from distalign.store.members import stored_members
from distalign.verbs.signal_settings import SignalSettings

_BIDS_ENDING = re.compile(r"(_recording-[a-z0-9]+)?_physio$")
_WITHOUT = "The folder of signals has no file for this subject, so none is used."


def with_signals(
    sources: Sequence[Source[Subject]],
    store: Location | None,
    settings: SignalSettings,
    listener: Listener,
    subjects: Sequence[str] | None = None,
    names: str | None = None,
) -> Sequence[Source[Subject]]:
    """The sources, each of which reads its trace when it is opened.

    `subjects` and `names` are the run's, by which the subjects get the names that it will use.
    """
    if settings.signal is None:
        return sources
    members, table = (stored_members(store), SubjectTable(store, names)) if store else ({}, None)
    every = {name: source for name, (source, _) in named(sources, members, table).items()}
    asked, place = selected(every, subjects), Path(settings.signal).absolute()
    if place.is_dir():
        files = _files_of(every, place)
    elif len(asked) == 1:
        files = {name: [place] for name in asked}
    else:
        raise UsageError(
            f"{place} is one signal, but there are {len(asked)} subjects; give a folder with a "
            f"file named after each, such as {next(iter(asked))}.csv, or name one with --subjects"
        )
    for name, source in asked.items():
        if not files[name]:
            listener.noted(
                f"{name}: {place} has no {name}.csv or the like, so it has no signal",
                "without a signal",
            )
        attach = partial(_with_signal, files[name], settings)
        reopen = source.reopen and partial(attach, source.reopen)
        every[name] = replace(source, open=partial(attach, source.open), reopen=reopen)
    return list(every.values())


def _files_of(subjects: Mapping[str, Source[Subject]], folder: Path) -> dict[str, list[Path]]:
    """The tables that are named after each subject, whatever their case."""
    tables, recordings = defaultdict(list), defaultdict(list)
    for file in sorted(folder.iterdir()):
        # The cohort's own table may lie here, and have the name of its only subject.
        if SUFFIX.search(file.name) and not is_export(file):
            stem = SUFFIX.sub("", file.name).casefold()
            tables[_BIDS_ENDING.sub("", stem)].append(file)
            if _BIDS_ENDING.search(stem):
                recordings[_BIDS_ENDING.sub("", stem)].append(file)
    # In BIDS, `sub-01_task-rest_bold` goes with `sub-01_task-rest_physio`.
    return {
        name: _breathing(tables[name.casefold()] or recordings[name.casefold().rpartition("_")[0]])
        for name in subjects
    }


def _breathing(files: list[Path]) -> list[Path]:
    """BIDS may keep the pulse and the breath as two recordings."""
    return [file for file in files if "_recording-resp" in file.name.lower()] or files


def _with_signal(
    files: list[Path], settings: SignalSettings, opener: Callable[..., Subject], **options: Any
) -> Subject:
    stacks = opener(**options).stacks
    if len(files) > 1:
        raise DataError(f"{files[0]} and {files[1]} may each be its signal; keep one")
    trace, note = None, _WITHOUT
    if files:
        for name, stack in stacks.items():
            with in_stack(name):
                if stack.time is None:
                    raise DataError(
                        "a signal needs the times of the frames, which this scan lacks; state "
                        "them with --order and --interval, or leave the signal out"
                    )
        trace, note = read_trace(files[0], settings.signal_rate, settings.signal_column)
    return Subject(
        {name: replace(one, signal=trace, notes=(*one.notes, note)) for name, one in stacks.items()}
    )
