"""Find the scans among files and folders, from their headers alone."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from distalign.errors import UsageError
from distalign.formats.dicom.assembly import find_scans
from distalign.formats.dicom.headers import Frame, read_frames
from distalign.formats.found import Damaged, Found, LeftOut, Unwanted
from distalign.formats.nifti import NIFTI_SUFFIXES, find_nifti, sidecar_of

REASONS_SHOWN = 8


@dataclass(frozen=True)
class Survey:
    """Every file under the sources is part of a scan in `found`, or counted in `left_out`."""

    found: list[Found]
    left_out: list[LeftOut]


def survey(sources: Sequence[Path]) -> Survey:
    """Sort files and folders, of one subject or many, into scans. Both lists are in path order."""
    damaged: list[LeftOut] = []
    unwanted: list[LeftOut] = []
    files = sorted({file for source in sources for file in _files(source, damaged)})
    niftis = {file for file in files if file.name.lower().endswith(NIFTI_SUFFIXES)}
    sidecars = {sidecar_of(file) for file in niftis}

    found: dict[str, Found] = {}
    frames: list[Frame] = []
    for file in files:
        if file in sidecars:
            continue
        try:
            if not file.is_file():
                raise Damaged("a broken link or a special file")
            if file in niftis:
                nifti = find_nifti(file)
                if found.setdefault(nifti.key, nifti) is not nifti:
                    raise Unwanted("a copy of another file")
            else:
                frames += read_frames(file)
        except Damaged as reason:
            damaged.append(LeftOut(file, str(reason)))
        except Unwanted as reason:
            unwanted.append(LeftOut(file, str(reason)))
        except OSError as error:
            damaged.append(_unreadable(error, file))

    scans, unused = find_scans(frames)
    left_out = sorted(damaged + _merged(unwanted + unused), key=lambda e: (e.path, e.reason))
    scans += found.values()
    if not scans:
        raise UsageError(_nothing_found(sources, left_out))
    return Survey(sorted(scans, key=lambda scan: scan.where), left_out)


def _files(source: Path, damaged: list[LeftOut]) -> Iterator[Path]:
    if not source.exists():
        raise UsageError(f"{source} does not exist: give a DICOM folder or a 4D NIfTI file")
    if not source.is_dir():
        # A link keeps its own name, which is what carries the suffix and finds the sidecar.
        yield source.parent.resolve() / source.name
        return
    seen: set[Path] = set()
    for name, folders, files in os.walk(
        source,
        onerror=lambda error: damaged.append(_unreadable(error, Path(error.filename))),
        followlinks=True,
    ):
        folder = Path(name).resolve()
        # Links may form a loop, and a store beside the scans may hold a million files.
        if folder in seen or "zarr.json" in files:
            folders.clear()
        else:
            seen.add(folder)
            yield from (folder / file for file in files)


def _unreadable(error: OSError, path: Path) -> LeftOut:
    return LeftOut(path, f"cannot be read: {error.strerror or error}")


def _merged(entries: list[LeftOut]) -> list[LeftOut]:
    paths: dict[str, list[Path]] = defaultdict(list)
    for entry in entries:
        paths[entry.reason].append(entry.path)
    return [
        LeftOut(Path(os.path.commonpath(files)), reason, len(set(files)))
        for reason, files in paths.items()
    ]


def _nothing_found(sources: Sequence[Path], left_out: list[LeftOut]) -> str:
    lines = [
        f"found no scan in {', '.join(map(str, sources))}: "
        "expected single-frame MR DICOM files or a 4D NIfTI file"
    ]
    for entry in left_out[:REASONS_SHOWN]:
        count = f" ({entry.count} files)" if entry.count > 1 else ""
        lines.append(f"  {entry.path}{count}: {entry.reason}")
    if len(left_out) > REASONS_SHOWN:
        lines.append(f"  and {len(left_out) - REASONS_SHOWN} more")
    return "\n".join(lines)
