"""Whatever a user gives as input, as subjects that have been found and not yet opened."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import xarray as xr

from distalign.data.digests import digest
from distalign.data.origin import Origin, trait_of_member
from distalign.errors import UsageError
from distalign.store.location import Location
from distalign.store.members import Held, Member, members_of
from distalign.store.provenance import input_of, origin_of, scan_of
from distalign.store.reading import InputGroup, stack_groups

Place = str | os.PathLike[str]
Input = Place | Sequence[Place] | Held
Results = Place | Held


class Readable(Protocol):
    """What the engine needs of an opened subject, in order to notice that it has changed."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def touched(self) -> int: ...

    def header_digest(self) -> str: ...

    def signal_digest(self) -> str:
        """Of what was recorded beside the scan. A result depends on it, but identity does not."""

    def checksum_readers(self) -> list[Callable[[], list[int]]]: ...


Opened = TypeVar("Opened", bound=Readable)
T = TypeVar("T")


@dataclass(frozen=True)
class Source(Generic[Opened]):
    """Where one subject comes from."""

    open: Callable[[], Opened]
    origin: Origin
    name: str | None = None  # if the user or a store gave it one
    stem: str | None = None  # else its file's name, if that may serve
    folder: Path | None = None  # the folder or file, for a subject from files
    read_with: dict[str, Any] = field(default_factory=dict)  # the options given to its reader
    reopen: Callable[..., Opened] | None = None  # with such options from an earlier run
    member: Member | None = None  # for a subject of a store, or of xarray
    kind: str | None = None  # of such a store

    @property
    def attributes(self) -> Mapping[str, Any]:
        return (self.member and self.member.attributes) or {}

    @property
    def held(self) -> Mapping[str, xr.Dataset] | None:
        return self.member.held if self.member else None


def find_sources(
    given: Input,
    output: Location | None,
    kind: str,
    read: Callable[[Mapping[str, InputGroup]], Opened],
    in_files: Callable[[list[Path]], list[Source[Opened]]],
) -> list[Source[Opened]]:
    """The subjects of xarray objects, of stores of this kind, or of files."""

    def of_members(cohort: Location | Held) -> list[Source[Opened]]:
        return [
            Source(
                partial(_opened, one, read), _origin(cohort, name, one), name, member=one, kind=kind
            )
            for name, one in members_of(cohort, kind).items()
        ]

    if isinstance(given, xr.Dataset | xr.DataTree | Mapping):
        return of_members(given)
    if isinstance(given, str | os.PathLike):
        given = [given]
    if not isinstance(given, Sequence) or not given:
        raise UsageError("the input must be paths, an xarray Dataset or a DataTree of subjects")

    found: list[Source[Opened]] = []
    files = []
    for place in dict.fromkeys(map(Location.of, given)):
        if place.path and place.attributes() is None and place.path.suffix != ".zarr":
            files.append(place.path)
            continue
        if output and output.within(place):
            raise UsageError(f"the output {output} would change the input {place}")
        found += of_members(place)
    return found + [_with_argument(one, files) for one in (in_files(files) if files else ())]


def located(results: Results) -> Location | Held:
    """Results as `members_of` takes them."""
    return Location.of(results) if isinstance(results, str | os.PathLike) else results


def selected(every: Mapping[str, T], names: Collection[str] | None) -> dict[str, T]:
    """The subjects that the user named, or all."""
    if names is None:
        return dict(every)
    if unknown := [name for name in names if name not in every]:
        some = ", ".join(list(every)[:8]) + ", ..." * (len(every) > 8)
        raise UsageError(f"there is no subject {unknown[0]!r}; there are {some}")
    if not names:
        raise UsageError("the list of subjects is empty")
    return {name: one for name, one in every.items() if name in names}


def _opened(member: Member, read: Callable[[Mapping[str, InputGroup]], Opened]) -> Opened:
    member.check()
    member.check_whole()
    return read(member.input_groups())


def _origin(cohort: Location | Held, name: str, member: Member) -> Origin:
    """A subject of a store is known by that store and its name there."""
    store = cohort if isinstance(cohort, Location) else member.opened_from
    if store is None or not _is_sure_of_its_group(cohort, store, name):
        return Origin()
    place, attributes = digest(store.url), member.attributes or {}
    key = trait_of_member(place, digest(name))
    traits = [key]
    if member.original and member.entry:  # we imported it, and so know it under any name
        scan = scan_of(attributes)
        former = [trait_of_member(place, one) for one in input_of(attributes).get("renamed", ())]
        imported_from = origin_of(name, attributes).traits[:1]
        traits = [digest(key, scan), digest(place, scan), key, *former, *imported_from]
    return Origin(key, tuple(traits), source=place if cohort is store else "")


def _is_sure_of_its_group(cohort: Location | Held, store: Location, name: str) -> bool:
    """xarray says which store it has opened, but not which of its groups."""
    if isinstance(cohort, Location):
        return True
    if isinstance(cohort, xr.DataTree):
        return name in cohort.children and (store / name).group() is not None
    only, *others = stack_groups(store).values()
    return not others and len(stack_groups(only)) == 1


def _with_argument(source: Source[Opened], arguments: list[Path]) -> Source[Opened]:
    assert source.folder
    holding = (path for path in arguments if source.folder.is_relative_to(path))
    argument = digest(str(next(holding, source.folder)))
    return replace(source, origin=replace(source.origin, source=argument))
