"""Tracking: a task for each subject, which writes its folder; and then a report and a table."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from distalign import __version__
from distalign.data.digests import digest
from distalign.data.subject import LONE_STACK
from distalign.engine.graph import Graph
from distalign.engine.outcome import Listener, Outcome
from distalign.engine.recording import summary
from distalign.engine.sources import Place, Results, located, selected
from distalign.engine.subject_queue import run_all
from distalign.errors import DataError, UsageError
from distalign.exports.dicom_study import ANONYMOUS_ID, Study
from distalign.exports.folder import earlier_export, exporting_to
from distalign.formats.structures.points import read_points
from distalign.store.location import Location
from distalign.store.members import Member, members_of
from distalign.verbs import subject_files
from distalign.verbs.model.exports import Modelled, study_for
from distalign.verbs.model.stored import StoredModel
from distalign.verbs.track.files import write_masks, write_tables
from distalign.verbs.track.inputs import Drawing, Given, Points, drawing_of, given_to_each
from distalign.verbs.track.overview import check_report, leave_overview
from distalign.verbs.track.panel import section_of
from distalign.verbs.track.result import tracks_of
from distalign.verbs.track.settings import TrackSettings

_FORMAT, _KEPT = "track", "track.json"  # in the folder's record; what a later run resumes from


def run(
    models: Results,
    output: Place,
    listener: Listener,
    settings: TrackSettings,
    points: Points | None = None,
) -> dict[str, Outcome]:
    """Track every subject that has points or a mask. Each outcome's value is its result."""
    cohort, folder = located(models), subject_files.output_folder(output)
    members = members_of(cohort, "model")
    points = read_points(Path(settings.points)) if settings.points else points or {}
    modelled = {name.casefold() for name in members}
    if unknown := {name.casefold() for name in points if name} - modelled:
        raise UsageError(f"the points name the subject {min(unknown)!r}, which has no model")
    each = given_to_each(selected(members, settings.subjects), points, settings.mask, listener)
    scans = settings.originals and Location.of(settings.originals)
    subject_files.check_clear_of(folder, each, cohort, scans)
    check_report(folder)
    originals = subject_files.originals_in(settings.originals, listener)

    def plan(name: str) -> Graph:
        member, files = members[name], {}
        own = subject_files.own_folder(folder, name, member, "model")
        if originals and each[name].mask:
            files = subject_files.matched(originals, Modelled.of(member), "dicom")[1]
        patient = subject_files.anonymous_name(name, member.attributes or {})
        return Graph.of(_track, member, each[name], settings, own, patient, files.get(LONE_STACK))

    outcomes = run_all({name: partial(plan, name) for name in each}, listener)
    others = {
        name: _resumed(own)
        for name in members.keys() - outcomes.keys()
        if _is_current(own := Path((folder / name).url), members[name])
    }
    leave_overview(folder, others | outcomes, listener)
    return outcomes


def _is_current(folder: Path, member: Member) -> bool:
    """Whether it holds tracks of the model as that is now."""
    with suppress(DataError):
        earlier, whole = earlier_export(folder, _FORMAT)
        return whole and earlier["model"] == (member.attributes or {}).get("digest")
    return False


def _resumed(folder: Path) -> Outcome:
    return replace(_outcome(json.loads((folder / _KEPT).read_bytes())), status="skipped")


def _track(
    member: Member,
    given: Given,
    settings: TrackSettings,
    folder: Path,
    patient: str,
    original: Path | None,
) -> Outcome:
    model = StoredModel.of(member)
    drawing = drawing_of(given, model, settings)
    study = _study(model, patient, original, drawing)
    marks = digest(drawing.drawn_on, [one.digest for one in drawing.structures])
    made_from = digest(marks, model.digest, study.uid(), settings.format, __version__)
    earlier, whole = earlier_export(folder, _FORMAT)
    to_redo = settings.overwrite and folder.name not in settings.redone
    if whole and earlier["made_from"] == made_from and not to_redo:
        return _resumed(folder)
    if earlier.get("marks", marks) != marks and not settings.overwrite:
        raise DataError(
            f"{folder} holds the tracks of other points or masks; "
            "choose another folder, or replace them with --overwrite"
        )
    if given.mask and given.mask.parent == folder and given.mask.name in earlier.get("files", ()):
        raise DataError(f"tracking would replace its input {given.mask}; choose another folder")

    result, masks = tracks_of(model, drawing)
    kept = {"result": result.to_dict(), "section": section_of(result, masks, model)}
    about = {"quality": result.attrs["quality"], "model": model.digest}
    about |= {"marks": marks, "made_from": made_from}
    about |= subject_files.provenance_record(
        member.attributes or {}, {"drawn_on": drawing.drawn_on}
    )
    with exporting_to(folder, _FORMAT, about, []) as draft:
        write_tables(draft, result)
        if masks:
            write_masks(draft, result, masks, settings.format, study)
        (draft / _KEPT).write_text(json.dumps(kept))
    return _outcome(kept)


def _study(model: StoredModel, patient: str, original: Path | None, drawing: Drawing) -> Study:
    """Structures go back to the study that they were drawn in, and never to another patient's."""
    drawn = drawing.structure_set
    if drawn and drawing.on_our_series and not original:
        study = study_for(model, patient, drawn.path)
        return replace(
            study, fields={**study.fields, "FrameOfReferenceUID": drawn.frame_of_reference}
        )
    study = study_for(model, patient, original)
    if not (drawn and original) or drawing.on_our_series or drawn.patient.startswith(ANONYMOUS_ID):
        return study
    if study.text("FrameOfReferenceUID") != drawn.frame_of_reference:
        raise DataError(
            f"{drawn.path} has another frame of reference than the originals, so it is of another "
            "scan or patient"
        )
    return study


def _outcome(kept: Mapping[str, Any]) -> Outcome:
    result = xr.Dataset.from_dict(kept["result"])
    result.encoding["section"] = kept["section"]
    return summary(result.attrs, value=result)
