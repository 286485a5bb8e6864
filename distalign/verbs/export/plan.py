"""Exporting: a task for each subject, which writes its folder."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from distalign.engine.graph import Graph
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.sources import Place, Results, located, selected
from distalign.engine.subject_queue import run_all
from distalign.errors import UsageError
from distalign.exports.content import Content, Request
from distalign.exports.folder import exporting_to
from distalign.store import provenance
from distalign.store.location import Location
from distalign.store.members import Member, kind_of_cohort, members_of
from distalign.verbs import subject_files
from distalign.verbs.export import VERB
from distalign.verbs.export.settings import ExportSettings
from distalign.verbs.table import MAKERS

_MAIN_FILES = ("midposition", "volume", "bin", "fused")


def run(
    results: Results, output: Place, listener: Listener, settings: ExportSettings
) -> dict[str, Outcome]:
    """Write each subject's results to a folder of its own."""
    cohort, folder = located(results), subject_files.output_folder(output)
    members = selected(members_of(cohort, *VERB.takes), settings.subjects)
    kind = kind_of_cohort(cohort, members, VERB.takes)
    content: type[Content] = MAKERS[kind].part("exports").CONTENT
    if settings.format not in content.formats:
        raise UsageError(f"a {kind} store is exported as {', '.join(content.formats)} only")
    if idle := sorted(settings.particular.keys() - content.options):
        raise UsageError(f"{idle[0]} has no effect on a {kind} store")
    scans = settings.originals and Location.of(settings.originals)
    subject_files.check_clear_of(folder, members, cohort, scans)
    originals = subject_files.originals_in(settings.originals, listener)

    def plan(name: str, member: Member) -> Graph:
        own = subject_files.own_folder(folder, name, member, kind)
        uids: dict[str, str] = {}
        files: dict[str, Path] = {}
        if originals:
            uids, files = subject_files.matched(originals, content.of(member), settings.format)
        patient = subject_files.anonymous_name(name, member.attributes or {})
        request = Request(
            settings.format, settings.split, patient, uids, files, settings.particular
        )
        return Graph.of(_export, member, content, own, request)

    return run_all({name: partial(plan, name, one) for name, one in members.items()}, listener)


def _export(member: Member, content: type[Content], folder: Path, request: Request) -> Outcome:
    stacks = content.of(member)
    attributes = member.attributes or {}
    records = {name: one.record() for name, one in stacks.items()}
    about = records.get("") or {"quality": attributes["quality"], "stacks": records}
    options = {"split": request.split, "originals": bool(request.uids), **request.options}
    about |= subject_files.provenance_record(attributes, options)
    remarks = [f"{k}: " * bool(k) + text for k, one in stacks.items() for text in one.remarks()]
    if own := provenance.own_settings(attributes):
        remarks.append(f"made with settings of its own: {', '.join(own)}")
    if request.format == "dicom":
        about["anonymous"] = anonymous = not request.originals
        remarks.append("anonymous, without the originals" if anonymous else "filed with its study")
    if request.format == "ome-zarr":
        remarks.append("its orientation is only in the attribute distalign.affine")
    with exporting_to(folder, request.format, about, remarks) as draft:
        content.write(draft, stacks, request)
        names = sorted(path.name for path in draft.iterdir())
    main = next((n for start in _MAIN_FILES for n in names if n.startswith(start)), names[0])
    others = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return Outcome("done", f"{folder / main}{others} ({'; '.join(remarks)})")
