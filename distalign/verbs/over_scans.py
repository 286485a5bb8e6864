"""The loop of every verb that takes a cohort of breathing scans."""

from __future__ import annotations

from collections.abc import Callable

from distalign.data.schema import Schema
from distalign.data.subject import Subject
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.run import Job, Run
from distalign.engine.settings import CohortSettings
from distalign.engine.sources import Input, Place
from distalign.reporting.cohort import leave_report
from distalign.reporting.panel import Panel
from distalign.settings import Settings
from distalign.store.location import Location
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.import_.sources import find_subjects
from distalign.verbs.signal_settings import SignalSettings
from distalign.verbs.signal_sources import with_signals


def over_scans(
    plan: Callable[[Job[Subject]], None],
    schema: Schema,
    panel: Panel,
    given: Input,
    output: Place | None,
    listener: Listener,
    settings: Settings,
    signal: SignalSettings,
    options: ImportSettings,
    how: CohortSettings,
) -> dict[str, Outcome]:
    """Run every subject's `plan` into a store. Without one, each outcome's value is its result."""
    store = None if output is None else Location.of(output)
    found = find_subjects(given, store, listener, options, signal.folders())
    sources = with_signals(found, store, signal, listener, how.subjects, options.names)
    outcomes = Run(plan, schema, settings, how, listener, options.names).over(sources, store)
    if store and not how.dry_run:
        leave_report(store, panel, listener)
    return outcomes
