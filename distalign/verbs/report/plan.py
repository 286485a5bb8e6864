"""The report of any verb's results."""

from __future__ import annotations

from distalign.engine.outcome import Listener, Outcome
from distalign.engine.sources import Place, Results, located
from distalign.errors import UsageError
from distalign.reporting.cohort import write_report
from distalign.store.location import Location
from distalign.store.members import kind_of_cohort, members_of
from distalign.verbs.table import MAKERS


def run(results: Results, output: Place, listener: Listener) -> dict[str, Outcome]:
    """Write the report; give an error for each subject that is not finished and whole."""
    cohort, target = located(results), Location.of(output)
    if isinstance(cohort, Location) and target.within(cohort):
        raise UsageError(f"the output {target} would change the input {cohort}")
    members = members_of(cohort, *MAKERS)
    maker = MAKERS[kind_of_cohort(cohort, members, MAKERS)]
    run_name = (cohort if isinstance(cohort, Location) else target.beside("", ".html")).name
    amiss = write_report(run_name, members, maker.part("panel").PANEL, target, listener)
    for name, outcome in amiss.items():
        listener.finished(name, outcome)
    return amiss
