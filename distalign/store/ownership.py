"""Which files in an output are ours. No other file is ever deleted or replaced."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from distalign.data.schema import Schema
from distalign.errors import DataError, UsageError
from distalign.store.integrity import written_arrays
from distalign.store.location import METADATA, PARTIAL, Location

# What a fusion that was interrupted under format 1 left among its variables.
_SCRATCH = rf"(scratch/(progress|patches-\d+)|checkpoint/[0-9a-f]{{32}})(\.{PARTIAL})?"


def files_by_owner(group: Location, schema: Schema | None) -> tuple[list[str], list[str]]:
    """The files in a subject's folder that we wrote, and the others.

    A finished subject lists its arrays and stacks. Where that list was lost or never written, any
    variable of the schema counts, and any group that says that it is a stack of ours.
    """
    files, attributes = group.files(), _attributes(group)
    if attributes is not None and not attributes.get("complete"):
        return [], files  # a group of the user's
    if attributes:
        # xarray's copy of a result keeps its coordinates, but not our list of them.
        copied = schema.coordinate_names if schema and "kind" in attributes else []
        arrays = "|".join(map(re.escape, [*written_arrays(attributes), *copied]))
        stacks = attributes.get("stacks", ())
    else:
        arrays = "|".join([*schema.variables, *schema.coordinate_names]) if schema else r"\w+"
        folders = {name.partition("/")[0] for name in files if name.endswith(f"/{METADATA}")}
        stacks = [one for one in folders if (_attributes(group / one) or {}).get("stack") == one]
    metadata = rf"zarr\.(json|{PARTIAL})"
    chunk = rf"c(/\d+)*(/|\.{PARTIAL})?"
    pattern = re.compile(rf"{metadata}|({arrays})/({metadata}|{chunk})?|{_SCRATCH}")
    ours = {name for name in files if pattern.fullmatch(name)}
    ours |= {f"{one}/{name}" for one in stacks for name in files_by_owner(group / one, schema)[0]}
    return [name for name in files if name in ours], [name for name in files if name not in ours]


def _attributes(group: Location) -> dict[str, Any] | None:
    with suppress(DataError):
        return group.attributes()
    return None


def check_room(group: Location, schema: Schema, draft: Location | None = None) -> None:
    """Refuse a subject's folder that is the user's, or holds theirs in place of the draft's."""
    ours, others = files_by_owner(group, schema)
    if (others and not ours) or (group.path and (group.path.is_symlink() or group.path.is_file())):
        raise _in_the_way(group)
    if draft and others:
        # A note among a variable's files hides nothing. A user's array of that name would be lost.
        needed = _folders([name for name in draft.files() if "/c/" not in name])
        if shared := (needed & _folders(others)) - _folders(ours):
            raise _in_the_way(group / min(shared))


def _folders(files: list[str]) -> set[str]:
    """Every path that leads to one of these files, itself included."""
    return {"/".join(f.split("/")[:n]) for f in files for n in range(1, f.count("/") + 2)}


def check_outside_stores(output: Location) -> None:
    """Refuse an output that lies in a Zarr store, ours or another's."""
    for parent in output.parents:
        found = False
        with suppress(UsageError, PermissionError):  # a key may be good for one prefix alone
            found = is_zarr(parent)
        if found:
            raise UsageError(f"{output} lies inside the store {parent}; choose another output")


def is_zarr(place: Location) -> bool:
    """Whether an array or a group is here, in either version of the format."""
    if place.path and not place.path.is_dir():
        return False
    return any((place / name).exists() for name in (METADATA, ".zarray", ".zgroup"))


def _in_the_way(place: Location) -> DataError:
    return DataError(
        f"{place} is in the way, and distalign did not write it; "
        "move it, or give the subject another name"
    )
