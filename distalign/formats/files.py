"""Files and folders, whatever their format."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distalign.errors import DataError
from distalign.formats.own_exports import is_own_folder

BEST_GZIP_RATIO = 1032  # the most that DEFLATE can compress
_SAMPLE_BYTES = 2**18


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, with the same suffixes, that becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Start the message of any `DataError` with the path that it is about."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def stamp(path: Path) -> tuple[int, int]:
    """Size and modification time: a cheap sign that a file has changed."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def samples(path: Path) -> list[bytes]:
    """The start, middle and end of a file: headers alone are often the same for two people."""
    last = max(path.stat().st_size - _SAMPLE_BYTES, 0)
    parts = []
    with path.open("rb") as file:
        for start in sorted({0, last // 2, last}):
            file.seek(start)
            parts.append(file.read(_SAMPLE_BYTES))
    return parts


def read_sidecar(path: Path) -> dict[str, Any]:
    """The fields of a JSON sidecar; none if there is no such file."""
    if not path.exists():
        return {}
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path} ({error}): correct or remove it") from error
    if not isinstance(fields, dict):
        raise DataError(f"{path} is not a JSON object: correct or remove it")
    return fields


def natural_order(name: Path | str) -> list[str | int]:
    """A key that sorts `v2` before `v10`."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)]


def walk(
    top: Path, seen: set[Path], onerror: Callable[[OSError], None] | None = None
) -> Iterator[list[Path]]:
    """The files of each folder under `top` that is not yet `seen`, in order, through links."""
    for name, folders, files in os.walk(top, onerror=onerror, followlinks=True):
        folder = Path(name).resolve()
        folders.sort()
        # Links may form a loop, and a store beside the scans may hold a million files.
        if folder in seen or "zarr.json" in files or is_own_folder(folder.name):
            folders.clear()
        else:
            seen.add(folder)
            yield [folder / file for file in sorted(files)]
