"""Whatever a user gives as input, as named subjects."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import xarray as xr

from distalign.errors import DataError, UsageError
from distalign.formats.found import Found
from distalign.patches import Patches
from distalign.pipeline.names import choose_names
from distalign.pipeline.outcome import Listener
from distalign.pipeline.spreading import spread
from distalign.pipeline.stated_times import with_stated_times
from distalign.scan import Scan, digest
from distalign.settings import ImportSettings, PatchSettings
from distalign.store.cohort import dataset_scan, stored_scan
from distalign.store.location import Location
from distalign.store.patches import dataset_patches, stored_patches
from distalign.store.reading import subject_names

Place = str | os.PathLike[str]
Input = Place | Sequence[Place] | xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset]

LONE_SUBJECT = "subject"
Opened = TypeVar("Opened", Scan, Patches)


@dataclass(frozen=True)
class Subject(Generic[Opened]):
    """A subject that has been found and not yet opened."""

    open: Callable[[], Opened]
    origin: str  # a digest of where it is, since the path itself may name the patient
    folder: Path | None = None  # the folder or file, for a subject from scanner files


def datasets(given: xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """The subjects of an xarray object, by name."""
    if isinstance(given, xr.Dataset):
        return {LONE_SUBJECT: given}
    if isinstance(given, xr.DataTree):
        children = {name: child.to_dataset() for name, child in given.children.items()}
        return children or {given.name or LONE_SUBJECT: given.to_dataset()}
    return dict(given)


def find_subjects(
    given: Input,
    output: Location | None,
    listener: Listener,
    options: ImportSettings = ImportSettings(),
) -> dict[str, Subject[Scan]]:
    """The subjects of cohort stores, scanner files or xarray objects."""
    in_files = partial(_in_scanner_files, output=output, listener=listener, options=options)
    return _gathered(given, output, "cohort", dataset_scan, stored_scan, in_files)


def find_patch_subjects(
    given: Input, output: Location | None, options: PatchSettings
) -> dict[str, Subject[Patches]]:
    """The subjects of patches stores, folders of volumes, tracked sweeps or xarray objects."""

    def in_files(paths: list[Path]) -> list[tuple[str, Subject[Patches]]]:
        from distalign.formats.patch_files import find_patch_sets  # its readers are slow to import

        found = find_patch_sets(paths, options)
        return [(name, Subject(open, key, where)) for name, key, where, open in found]

    subjects = _gathered(given, output, "patches", dataset_patches, stored_patches, in_files)
    if options != PatchSettings() and not any(one.folder for one in subjects.values()):
        raise UsageError(f"{', '.join(options.options())} have no effect unless the input is files")
    return subjects


def _gathered(
    given: Input,
    output: Location | None,
    kind: str,
    held: Callable[[xr.Dataset], Opened],
    stored: Callable[[Location], Opened],
    in_files: Callable[[list[Path]], list[tuple[str, Subject[Opened]]]],
) -> dict[str, Subject[Opened]]:
    if isinstance(given, xr.Dataset | xr.DataTree | Mapping):
        return {k: Subject(partial(held, v), "") for k, v in datasets(given).items()}
    if isinstance(given, str | os.PathLike):
        given = [given]
    if not isinstance(given, Sequence) or not given:
        raise UsageError("the input must be paths, an xarray Dataset or a DataTree of subjects")

    found: list[tuple[str, Subject[Opened]]] = []
    files = []
    for place in dict.fromkeys(map(Location.of, given)):
        if place.path and place.attributes() is None and place.path.suffix != ".zarr":
            files.append(place.path)
            continue
        if output and output.within(place):
            raise UsageError(f"the output {output} would change the input {place}")
        found += [
            (name, Subject(partial(stored, place / name), digest(place.url)))
            for name in subject_names(place, kind)
        ]
    if files:
        found += in_files(files)
    name, times = Counter(name.casefold() for name, _ in found).most_common(1)[0]
    if times > 1:
        raise UsageError(f"{times} subjects are named {name!r}; rename them or give them apart")
    return dict(found)


def _in_scanner_files(
    sources: list[Path], output: Location | None, listener: Listener, options: ImportSettings
) -> list[tuple[str, Subject[Scan]]]:
    from distalign.formats.survey import survey  # pydicom and nibabel are slow to import

    surveyed = survey(sources, spread)
    for skipped in surveyed.left_out:
        listener.noted(f"left out {skipped.count} file(s) at {skipped.path}: {skipped.reason}")
    for folder in surveyed.barren:
        listener.noted(f"found no scan in {folder}")
    names = choose_names(surveyed.found, options.names, output, listener)
    return [
        (name, Subject(partial(_assembled, one, options), one.key, one.where))
        for name, one in zip(names, surveyed.found, strict=True)
    ]


def _assembled(found: Found, options: ImportSettings) -> Scan:
    scan = found.scan
    if isinstance(scan, DataError):
        raise scan
    return with_stated_times(scan, options)
