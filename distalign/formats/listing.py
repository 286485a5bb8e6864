"""The files under the sources, a few at a time: a cohort may hold millions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from distalign.errors import UsageError
from distalign.formats.files import walk
from distalign.formats.found import LeftOut
from distalign.formats.itk_file import data_file_of
from distalign.formats.nifti_file import is_nifti, sidecar_of
from distalign.formats.own_exports import REASON, RECORD, is_export

BATCH = 250


def batches(
    sources: Sequence[Path], damaged: list[LeftOut], exported: list[LeftOut]
) -> Iterator[list[Path]]:
    """Each file once, apart from sidecars and data files.

    Unreadable folders go to `damaged`, and our own exports, unless they are named, to `exported`.
    """
    for source in sources:
        if not source.exists():
            raise UsageError(f"{source} does not exist: give a folder of scans or a scan's file")
    seen: set[Path] = set()
    for source in filter(Path.is_dir, sources):
        for paths in walk(source, seen, lambda e: damaged.append(unreadable(e, Path(e.filename)))):
            ours = {path for path in paths if path.name == RECORD or is_export(path)}
            exported += [LeftOut(path, REASON) for path in sorted(ours)]
            yield from _batched([path for path in paths if path not in ours])
    # A link keeps its own name, which is what carries the suffix and finds the sidecar.
    named = {_header_of(one.parent.resolve() / one.name) for one in sources if not one.is_dir()}
    yield from _batched(sorted(file for file in named if file.parent not in seen))


def unreadable(error: OSError, path: Path) -> LeftOut:
    return LeftOut(path, f"cannot be read: {error.strerror or error}")


def _header_of(file: Path) -> Path:
    headers = map(file.with_suffix, (".PAR", ".par")) if file.suffix.lower() == ".rec" else ()
    return next(filter(Path.exists, headers), file)


def _batched(files: list[Path]) -> Iterator[list[Path]]:
    companions = set()
    for file in files:
        if is_nifti(file):
            companions.add(sidecar_of(file))
        elif file.suffix.lower() in (".nhdr", ".mhd") and file.is_file():
            with suppress(OSError):  # it is reported when the header is read
                companions |= {data_file_of(file)} - {file}
        elif _header_of(file) != file:
            companions.add(file)
    files = [file for file in files if file not in companions]
    for start in range(0, len(files), BATCH):
        yield files[start : start + BATCH]
