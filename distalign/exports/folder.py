"""A subject's export folder, which holds one scan, and in which we replace only what we wrote.

`distalign.json` says which scan, and lists each format's files with their sizes and times.
"""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distalign.errors import DataError
from distalign.formats.files import replacing
from distalign.formats.own_exports import RECORD, UNFINISHED
from distalign.store.provenance import format_1_export_id


@contextmanager
def exporting_to(
    folder: Path, format: str, about: Mapping[str, Any], remarks: list[str]
) -> Iterator[Path]:
    """An empty folder whose contents, if all goes well, replace our export of this format.

    If that leaves other formats out of date, `remarks` is told so.
    """
    _check_scan(folder, about)
    _replaceable(folder, format, ())  # refuse before the work, where that can be known
    for abandoned in folder.glob(f".unfinished-{format}-*"):
        if UNFINISHED.fullmatch(abandoned.name):
            shutil.rmtree(abandoned)
    work = folder / f".unfinished-{format}-{uuid.uuid4().hex[:8]}"
    new, old = work / "new", work / "old"
    new.mkdir(parents=True)
    old.mkdir()
    try:
        yield new
        if not old.exists():
            raise DataError(f"another {format} export to {folder} began meanwhile; run one only")
        _check_scan(folder, about)
        names = sorted(path.name for path in new.iterdir())
        earlier, files = _replaceable(folder, format, names), _stamps(new, names)
        # If we are killed between the moves, the next export must know both sets as ours.
        _record(folder, format, {**about, "complete": False, "files": files, "earlier": earlier})
        for name in {*names, *_tops(earlier)}:
            if (folder / name).exists():
                (folder / name).rename(old / name)
        for name in names:
            (new / name).rename(folder / name)
        _record(folder, format, {**about, "complete": True, "files": files})
        if older := [name for name, one in _exports(folder).items() if one.get("out_of_date")]:
            remarks.append(f"its input has changed since it was exported as {', '.join(older)}")
    finally:
        shutil.rmtree(work, ignore_errors=True)


def earlier_export(folder: Path, format: str) -> tuple[dict[str, Any], bool]:
    """What is recorded of our export in this format, and whether all of it is there, unchanged."""
    entry = _exports(folder).get(format, {})
    files = entry.get("files", {})
    return entry, bool(entry.get("complete")) and _stamps(folder, _tops(files)) == files


def _check_scan(folder: Path, about: Mapping[str, Any]) -> None:
    for entry in _exports(folder).values():
        ids = entry.get("scan", [format_1_export_id(entry)])
        if "quality" in entry and set(ids).isdisjoint(about["scan"]):
            whose = "another scan" if "scan" in entry else "a scan that release 0.1 did not name"
            raise DataError(
                f"{folder} holds the export of {whose}; move it, or choose another folder"
            )


def _replaceable(folder: Path, format: str, names: Iterable[str]) -> dict[str, str]:
    """The files of our earlier export, if nothing else is among them or in the way of `names`."""
    entry = _exports(folder).get(format, {})
    files, earlier = entry.get("files", {}), entry.get("earlier", {})
    found = _stamps(folder, {*names, *_tops(files), *_tops(earlier)})
    for name, stamp in found.items():
        if stamp not in (files.get(name), earlier.get(name)):
            raise _not_ours(folder / name)
    return found


def _tops(files: Iterable[str]) -> set[str]:
    # A record is only a file, so it is never trusted to lead out of its folder.
    return {name.partition("/")[0] for name in files} - {"", ".", ".."}


def _stamps(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """The size and modification time of each file at or below these names."""
    stamps: dict[str, str] = {}
    for name in sorted(names):
        path = folder / name
        if path.is_dir() and not path.is_symlink():
            inside = [f"{name}/{inner.name}" for inner in path.iterdir()]
            # We leave no empty folder, so one that lies within an export is the user's.
            stamps |= _stamps(folder, inside) if inside or "/" not in name else {name: "folder"}
        elif os.path.lexists(path):
            status = path.lstat()
            stamps[name] = f"{status.st_size} {status.st_mtime_ns}"
    return stamps


def _exports(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / RECORD).read_bytes())["exports"])
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError):
        raise _not_ours(folder / RECORD) from None


def _record(folder: Path, format: str, entry: Mapping[str, Any]) -> None:
    exports = _exports(folder) | {format: dict(entry)}
    for own in exports.values():
        own["out_of_date"] = own.get("input", entry["input"]) != entry["input"]
    with replacing(folder / RECORD) as draft:
        draft.write_text(json.dumps({"exports": exports}, indent=1))


def _not_ours(path: Path) -> DataError:
    return DataError(
        f"{path} exists and distalign did not write it, or it has changed since; "
        "move it, or choose another folder"
    )
