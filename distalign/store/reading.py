"""Reading a store, so that a lost or damaged chunk is an error and never a picture."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

import xarray as xr

from distalign.data.digests import digest
from distalign.data.schema import COHORT, FORMAT_VERSION
from distalign.data.subject import LONE_STACK
from distalign.errors import DataError, DistalignError, UsageError
from distalign.store.integrity import GuardedStore, check_whole, lost, required, verify_array
from distalign.store.location import METADATA, Location

Lazy = TypeVar("Lazy", xr.Variable, xr.Dataset)


def check_version(attributes: Mapping[str, Any], where: Location) -> None:
    """Refuse what a later release wrote."""
    if attributes.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise UsageError(
            f"{where} has format version {attributes['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}; upgrade distalign"
        )


def open_group(place: Location, *, for_user: bool = False, pinned: bool = True) -> xr.Dataset:
    """A complete subject, or one of its stacks, with no pixel read yet.

    If it is `pinned`, reading fails once the subject has been replaced, and never mixes the two.
    """
    group = place.group()
    if group is None:
        raise DataError("it was never finished; run the command that wrote it again")
    check_version(group.attributes, place)
    with reading():
        dataset = xr.open_zarr(
            GuardedStore(place, group, pinned),
            consolidated=False,
            zarr_format=3,
            chunks={} if for_user else None,
            decode_timedelta=False,
            create_default_indexes=for_user,  # which are read before any limit can be checked
        )
    for name in required(group):
        if name not in dataset.variables:
            raise lost(f"the variable `{name}` is missing")
    return dataset


def stack_groups(subject: Location) -> dict[str, Location]:
    """Where each of a subject's stacks is: in its child groups, or else in the subject itself."""
    attributes, names = subject.attributes() or {}, []
    ours = attributes.get("complete")
    if "stacks" in attributes or not (ours or (subject / "image" / METADATA).exists()):
        with suppress(FileNotFoundError):
            names = [name for name in subject.folders() if (subject / name).group()]
    if ours and attributes.get("kind") != COHORT.kind:  # a user's group is no result
        names = [name for name in names if name in attributes["stacks"]]
    return {name: subject / name for name in names} or {LONE_STACK: subject}


def open_result(place: Location) -> xr.Dataset | xr.DataTree:
    """A subject as users get it: lazy, and a tree if it has several stacks."""
    stacks = {name: open_group(one, for_user=True) for name, one in stack_groups(place).items()}
    if LONE_STACK in stacks:
        return stacks[LONE_STACK]
    attributes = place.attributes() or {}
    shared = open_group(place, for_user=True) if attributes.get("variables") else attributes
    return tree_of(shared, stacks)


def tree_of(root: xr.Dataset | Mapping[str, Any], children: Mapping[str, Any]) -> xr.DataTree:
    """`root` is the top group's Dataset, or just its attributes."""
    top = root if isinstance(root, xr.Dataset) else xr.Dataset(attrs=root)
    return xr.DataTree.from_dict({"/": top, **children})


@dataclass(frozen=True)
class InputGroup:
    """A group to read pixels from. A task gets a stored one's place, or its part of a Dataset."""

    source: Location | xr.Dataset
    fingerprint: str = ""  # of its files' sizes and times
    touched: int = 0
    selection: tuple[list[str], dict[str, slice]] | None = None

    @classmethod
    def stored(cls, place: Location) -> InputGroup:
        versions, touched = place.stamps()
        return cls(place, digest(versions), touched)

    def part(self, variables: list[str], **ranges: range) -> InputGroup:
        """Some variables, along some of their dimensions."""
        steps = {dim: slice(one.start, one.stop) for dim, one in ranges.items()}
        part = replace(self, selection=(variables, steps))
        return part if isinstance(self.source, Location) else InputGroup(part.open())

    def open(self) -> xr.Dataset:
        dataset = self.source
        if isinstance(dataset, Location):
            dataset = _opened(dataset, self.fingerprint, self.touched)
        return dataset[self.selection[0]].isel(self.selection[1]) if self.selection else dataset

    def reading(self) -> AbstractContextManager[None]:
        """A fault in a caller's own lazy array is theirs to see as it is."""
        return reading() if isinstance(self.source, Location) else nullcontext()


@lru_cache(maxsize=16)
def _opened(place: Location, *version: object) -> xr.Dataset:
    """Opening costs more than reading a small slice. `version` keeps the cache from going stale."""
    return open_group(place, pinned=False)


def verify(place: Location) -> None:
    """Raise unless every chunk of a subject of ours is there and matches its checksum."""
    check_whole(place)
    with reading():
        for own in {place, *stack_groups(place).values()}:
            for name in required(group) if (group := own.group()) else ():
                verify_array(own, name)


def loaded(lazy: Lazy) -> Lazy:
    """The values, read in this thread: a task must not start threads or ask a cluster."""
    return lazy.compute(scheduler="synchronous")


@contextmanager
def reading() -> Iterator[None]:
    """Report stored data that cannot be read as that, whichever codec noticed."""
    try:
        yield
    except (DistalignError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"its stored data is damaged or out of reach: {error}") from error
