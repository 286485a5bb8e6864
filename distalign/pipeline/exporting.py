"""Results to the files that viewers and planning systems open."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import xarray as xr

from distalign.errors import UsageError
from distalign.formats.writers.picture import Picture
from distalign.formats.writers.table import write_table
from distalign.pipeline.export_content import Stacked
from distalign.pipeline.export_folder import exporting_to
from distalign.pipeline.export_fused import Fused
from distalign.pipeline.graph import Graph
from distalign.pipeline.outcome import Listener, Outcome
from distalign.pipeline.runner import run
from distalign.pipeline.subjects import Place, datasets
from distalign.settings import ExportSettings
from distalign.store.layout import check_name
from distalign.store.location import Location
from distalign.store.reading import open_subject, subject_names

Results = Place | xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset]
Opener = Callable[[], xr.Dataset]


def export_results(
    results: Results, output: Place, listener: Listener, settings: ExportSettings
) -> dict[str, Outcome]:
    """Write each subject's results to a folder of its own."""
    folder, originals = Location.of(output), settings.originals
    if folder.path is None or folder.path.is_file():
        raise UsageError(f"{folder} is not a folder")
    inputs = [] if originals is None else [Location.of(originals)]
    if isinstance(results, xr.Dataset | xr.DataTree | Mapping):
        openers = {name: partial(one.copy) for name, one in datasets(results).items()}
    else:
        inputs.append(store := Location.of(results))
        names = subject_names(store, "results", "fused")
        openers = {name: partial(open_subject, store / name) for name in names}
        if (store.attributes() or {}).get("distalign") == "fused":
            Fused.check_format(settings.format)
    for given in inputs:
        if any((folder / name).within(given) for name in openers):
            raise UsageError(f"the output {folder} would change the input {given}")
    index = None
    if originals is not None:
        from distalign.formats.writers.dicom_originals import Originals

        listener.noted("reading the headers of the originals")
        index = Originals(Path(inputs[0].url))

    def job(name: str, root: Path) -> Graph:
        original = None
        if index is not None:
            # A task carries only a path, so no patient's fields pass through a scheduler.
            subject = Stacked(openers[name]())
            original = index.file_of(subject.instances, subject.affine)
        return Graph.of(
            _export,
            openers[name],
            root / check_name(name),
            settings.format,
            settings.split,
            original,
        )

    return run({name: partial(job, name, folder.path) for name in openers}, listener)


def _export(open: Opener, folder: Path, format: str, split: bool, original: Path | None) -> Outcome:
    result = open()
    subject = Fused(result, format) if "fused" in result else Stacked(result)
    about, remarks = subject.record(), subject.remarks()
    if format == "dicom":
        about["anonymous"] = original is None
        remarks.append("filed with its study" if original else "anonymous, without the originals")
    if format == "ome-zarr":
        remarks.append("its orientation is only in the attribute distalign.affine")
    with exporting_to(folder, format, about) as draft:
        if format == "csv" and isinstance(subject, Stacked):
            write_table(draft / "frames.csv", subject.frames())
        elif format == "dicom" and isinstance(subject, Stacked):
            _write_series(draft / "dicom", subject, folder.name, original)
        else:
            write = _writer(format)
            for picture in subject.pictures():
                for part in picture.split() if split else [picture]:
                    write(draft, part)
        names = sorted(path.name for path in draft.iterdir())
    main = next((name for name in names if name.startswith(("volume", "bin", "fused"))), names[0])
    others = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return Outcome("done", f"{folder / main}{others} ({'; '.join(remarks)})")


def _writer(format: str) -> Callable[[Path, Picture], None]:
    """Each is imported on demand, since their libraries are slow to load."""
    if format == "nifti":
        from distalign.formats.writers.nifti import write_nifti

        return write_nifti
    if format == "nrrd":
        from distalign.formats.writers.nrrd import write_nrrd

        return write_nrrd
    return _write_ome


def _write_ome(folder: Path, picture: Picture) -> None:
    from distalign.store.ome import write_ome

    write_ome(
        Location.of(folder / f"{picture.name}.ome.zarr"),
        picture.runs(),
        picture.shape,
        picture.dtype,
        picture.affine,
        name=f"distalign {picture.label}",
        attributes={"volumes": [str(label) for _, label in picture.items]},
    )


def _write_series(folder: Path, subject: Stacked, name: str, original: Path | None) -> None:
    from distalign.formats.writers.dicom import write_dicom
    from distalign.formats.writers.dicom_originals import study_of
    from distalign.formats.writers.dicom_study import Study

    study = study_of(original) if original else Study.anonymous(name)
    volumes, *projections = subject.pictures()
    write_dicom(folder, volumes, study, about=subject.about_image)
    for earlier, projection in enumerate(projections, len(volumes.items)):
        write_dicom(folder, projection, study, earlier)
