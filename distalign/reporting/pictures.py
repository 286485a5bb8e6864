"""The folder beside a large cohort's report, with a file for each subject's pictures."""

from __future__ import annotations

import json
import re
from collections.abc import Collection

from distalign.errors import RunError
from distalign.formats.own_exports import PICTURES_SUFFIX
from distalign.store.location import PARTIAL, Location

FILE = r"[0-9a-f]{32}\.js"
_SCRIPT = b"document.currentScript.sections = "
_OURS = re.compile(rf"{FILE}|[0-9a-f]{{32}}\.{PARTIAL}")


def pictures_of(report: Location) -> Location:
    return report.beside(PICTURES_SUFFIX, ".html")


def write_pictures(file: Location, sections: str) -> None:
    """As a script, since a page that is opened as a file can load nothing else."""
    file.write(_SCRIPT + sections.encode())


def holds_only_data(content: bytes) -> bool:
    """Whether a file of pictures is as `write_pictures` writes them."""
    try:
        return content.startswith(_SCRIPT) and bool(json.loads(content[len(_SCRIPT) :]))
    except ValueError:
        return False


def keep_only(folder: Location, names: Collection[str]) -> None:
    """Delete the pictures of subjects that have been replaced or dropped."""
    found = set(filter(_OURS.fullmatch, folder.files()))
    if not found.issuperset(names):
        raise RunError(f"the workers' pictures did not reach {folder}; all must see that folder")
    folder.delete(found.difference(names))
