"""Find the scans among files and folders, from their headers alone."""

from __future__ import annotations

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from distalign.data.digests import digest
from distalign.data.origin import Origin
from distalign.errors import DataError, UsageError
from distalign.formats.dicom_file import is_dicom
from distalign.formats.found import Damaged, Found, LeftOut, Packed, Unwanted
from distalign.formats.groups import grouped
from distalign.formats.listing import batches, unreadable
from distalign.formats.mr.dicom.assembly import find_scans
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.headers import read_frames
from distalign.formats.mr.metaimage import find_metaimage
from distalign.formats.mr.nifti import find_nifti
from distalign.formats.mr.nrrd import NRRD_SUFFIXES, find_nrrd
from distalign.formats.mr.parrec import find_parrec
from distalign.formats.mr.slice_files import joined_slices
from distalign.formats.nifti_file import NIFTI_SUFFIXES
from distalign.formats.own_exports import is_export, is_own_folder

REASONS_SHOWN = 8
READERS = {
    NIFTI_SUFFIXES: find_nifti,
    NRRD_SUFFIXES: find_nrrd,
    (".mha", ".mhd"): find_metaimage,
    (".par",): find_parrec,
}


@dataclass(frozen=True)
class Survey:
    """Every file under the sources is part of a scan in `found`, or counted in `left_out`."""

    found: list[Found]
    left_out: list[LeftOut]
    without_scans: list[Path]  # folders without a scan, which do not look like subjects


@dataclass(frozen=True)
class _Part:
    """What some of the files hold."""

    found: list[Found] = field(default_factory=list)
    studies: dict[str, Packed[list[Frame]]] = field(default_factory=dict)
    lone: dict[str, Path] = field(default_factory=dict)  # the folder of each study of one image
    damaged: list[LeftOut] = field(default_factory=list)
    unwanted: list[LeftOut] = field(default_factory=list)


def survey(
    sources: Sequence[Path],
    spread: Callable[..., Iterable[_Part]] = map,
    others: Collection[Path] = (),
) -> Survey:
    """Sort files and folders, of one subject or many, into scans, in path order.

    `spread` works as `map` does, and may run its calls elsewhere. `others` are folders that are
    known to be there for something else, and so are no failed subjects if they hold no scan.
    """
    damaged: list[LeftOut] = []
    unwanted: list[LeftOut] = []
    exported: list[LeftOut] = []
    found: dict[str, Found] = {}
    studies: dict[str, list[Packed[list[Frame]]]] = defaultdict(list)
    lone: dict[str, Path] = {}
    for part in spread(_read, batches(sources, damaged, exported)):
        damaged += part.damaged
        unwanted += part.unwanted
        for one in part.found:
            first = found.get(one.origin.key)
            # A key is made from samples of a file, which two files may share.
            if first and not filecmp.cmp(first.where, one.where, shallow=False):
                key = digest(one.origin.key, str(one.where))
                one = replace(one, origin=Origin.of_path(one.where, key, ""))
            if found.setdefault(one.origin.key, one) is not one:
                unwanted.append(LeftOut(one.where, "a copy of another file"))
        for study, frames in part.studies.items():
            studies[study].append(frames)
        lone |= part.lone

    # Some anonymisers renew the study's UID file by file.
    alone = (study for study in lone if len(studies[study]) == 1)
    for first_study, *others_there in grouped(alone, lone.__getitem__):
        if len(others_there) > 1:
            studies[first_study] += [studies.pop(study)[0] for study in others_there]
    scans = joined_slices(list(found.values()))
    assemble = partial(_assemble, [entry.path for entry in damaged])
    for part in spread(assemble, (studies.pop(study) for study in list(studies))):
        scans += part.found
        unwanted += part.unwanted
    left_out = sorted(damaged + _merged(unwanted + exported), key=lambda e: (e.path, e.reason))
    if not scans:
        raise UsageError(_nothing_found(sources, left_out))
    without_scans = []
    holding_exports = {folder for entry in exported for folder in entry.path.parents}
    holding_exports -= {folder for entry in damaged for folder in entry.path.parents}
    for folder, is_subject in dict(_folders_without_scans(sources, scans, damaged)).items():
        if folder in holding_exports or folder in others:
            continue
        if is_subject:
            error = DataError(f"{folder} holds no readable scan: copy it again, or move it away")
            origin = Origin.of_path(folder, digest(str(folder)), "")
            scans.append(Found(None, folder, origin, Packed(error)))
        else:
            without_scans.append(folder)
    return Survey(sorted(scans, key=lambda scan: scan.where), left_out, without_scans)


def looks_like_scan(file: Path) -> bool:
    """A quick guess, from a file's name or its first bytes."""
    if not file.is_file() or is_export(file):
        return False
    if any(map(file.name.lower().endswith, READERS)):
        return True
    with file.open("rb") as opened:
        return is_dicom(opened)


def _read(files: list[Path]) -> _Part:
    part = _Part()
    frames: list[Frame] = []
    for file in files:
        name = file.name.lower()
        reader = next((read for ends, read in READERS.items() if name.endswith(ends)), None)
        try:
            if not file.is_file():
                raise Damaged("a broken link or a special file")
            if name.startswith("._") or (reader and name.startswith(".")):
                raise Unwanted("a hidden file")
            if name.endswith(".rec"):
                raise Damaged("a REC file without its PAR file")
            if reader:
                part.found.append(reader(file))
            else:
                frames += read_frames(file)
        except Damaged as reason:
            part.damaged.append(LeftOut(file, str(reason)))
        except Unwanted as reason:
            part.unwanted.append(LeftOut(file, str(reason)))
        except OSError as error:
            part.damaged.append(unreadable(error, file))
    for own in grouped(frames, lambda frame: frame.study):
        part.studies[own[0].study] = Packed(own)
        if len(own) == 1:
            part.lone[own[0].study] = own[0].path.parent
    part.unwanted[:] = _merged(part.unwanted)
    return part


def _assemble(damaged: list[Path], study: list[Packed[list[Frame]]]) -> _Part:
    frames = sorted((frame for part in study for frame in part.open()), key=lambda f: f.path)
    if len({frame.study for frame in frames}) > 1:
        frames = [replace(frame, study=frames[0].study) for frame in frames]
    scans, unused = find_scans(frames, damaged)
    return _Part(found=scans, unwanted=_merged(list(dict.fromkeys(unused))))


def _folders_without_scans(
    sources: Sequence[Path], scans: list[Found], damaged: list[LeftOut]
) -> Iterator[tuple[Path, bool]]:
    """Sources and their child folders that gave no scan, and whether each looks like a subject."""
    places = {scan.where for scan in scans}
    with_scans = places.union(*(place.parents for place in places))
    with_damage = {folder for entry in damaged for folder in (entry.path, *entry.path.parents)}
    for source in (source.resolve() for source in sources if source.is_dir()):
        if not places.isdisjoint((source, *source.parents)):
            continue  # it is, or is part of, one scan's folder
        children = []
        if os.access(source, os.R_OK):
            children = [
                child.resolve()
                for child in sorted(source.iterdir())
                if child.is_dir() and child.name[0] not in "._@" and not _is_output(child)
            ]
        subjects = len(with_scans.intersection(children))
        if source not in with_scans and not subjects:
            yield source, True
            continue
        for child in children:
            if child not in with_scans:
                yield child, child in with_damage or subjects > 1


def _is_output(folder: Path) -> bool:
    is_store = folder.suffix == ".zarr" or os.access(folder / "zarr.json", os.F_OK)
    return is_store or is_own_folder(folder.name)


def _merged(entries: list[LeftOut]) -> list[LeftOut]:
    return [
        LeftOut(
            Path(os.path.commonpath([entry.path for entry in alike])),
            alike[0].reason,
            sum(entry.count for entry in alike),
        )
        for alike in grouped(entries, lambda entry: entry.reason)
    ]


def _nothing_found(sources: Sequence[Path], left_out: list[LeftOut]) -> str:
    lines = [
        f"found no scan in {', '.join(map(str, sources))}: "
        "expected MR DICOM, PAR/REC, or a 4D NIfTI, NRRD or MetaImage file"
    ]
    for entry in left_out[:REASONS_SHOWN]:
        count = f" ({entry.count} files)" if entry.count > 1 else ""
        lines.append(f"  {entry.path}{count}: {entry.reason}")
    if len(left_out) > REASONS_SHOWN:
        lines.append(f"  and {len(left_out) - REASONS_SHOWN} more")
    return "\n".join(lines)
