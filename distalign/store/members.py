"""A store's cohort: who was asked for, and how each one stands.

The root's attribute `cohort` has an entry for each subject. A subject's own metadata, which is
written last, says that it has a result, so the two together are right whenever a run dies.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import xarray as xr

from distalign.data.subject import LONE_STACK
from distalign.errors import DataError, DistalignError, UsageError
from distalign.store.commits import DRAFTS, open_commits
from distalign.store.integrity import check_whole
from distalign.store.location import Group, Location
from distalign.store.ownership import files_by_owner
from distalign.store.packed import Packed
from distalign.store.provenance import kind_of, provenance_of, result_id
from distalign.store.reading import InputGroup, check_version, open_group, stack_groups

LONE_SUBJECT = "subject"
NO_RESULT = "it has no result: "

Held = xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset | xr.DataTree]


class State(StrEnum):
    FINISHED = "finished"
    FAILED = "failed"
    OUT_OF_DATE = "out of date"
    NOT_REACHED = "not yet reached"


@dataclass(frozen=True)
class Member:
    """One subject of a cohort. It can travel to a worker."""

    state: State
    reason: str = ""
    attributes: Mapping[str, Any] | None = None  # of its result, if it has one
    group: Location | None = None  # where that is stored
    held: dict[str, xr.Dataset] | None = field(default=None, repr=False)  # or the caller's stacks
    held_whole: xr.Dataset | None = field(default=None, repr=False)  # and the group above them
    opened_from: Location | None = None  # the store that those are read from lazily
    entry: dict[str, Any] | None = None  # in the cohort; None if we did not put it in this store
    original: bool = False  # whether its group is as we wrote it, and not a copy

    @property
    def error(self) -> DataError | None:
        """Why it cannot be used, unless it is finished."""
        message = {
            State.FAILED: NO_RESULT + self.reason,
            State.OUT_OF_DATE: f"it is out of date: {self.reason}; run the command that wrote it",
            State.NOT_REACHED: "it was not yet reached; run the command that was to write it again",
        }.get(self.state)
        return DataError(message) if message else None

    def check(self) -> None:
        if error := self.error:
            raise error

    def check_whole(self) -> None:
        """Raise if a part of its result has been lost."""
        if self.group:
            check_whole(self.group)

    def stacks(self, pinned: bool = True) -> dict[str, xr.Dataset]:
        """Its result for each stack, with no pixel read yet, if no part of it has been lost."""
        self.check_whole()
        if self.held or not self.group:
            return self.held or {}
        return {k: open_group(one, pinned=pinned) for k, one in stack_groups(self.group).items()}

    def results(self, pinned: bool = True) -> dict[str, xr.Dataset]:
        """The same, unless its stacks have one result between them, as they have one model."""
        stacks = self.stacks(pinned)
        if LONE_STACK in stacks or not (self.attributes or {}).get("variables"):
            return stacks
        if self.held_whole is not None:
            return {LONE_STACK: self.held_whole}
        return {LONE_STACK: open_group(self.group, pinned=pinned)} if self.group else {}

    def input_groups(self) -> dict[str, InputGroup]:
        """The same, as input that tasks can read."""
        if self.held or not self.group:
            return {name: InputGroup(one) for name, one in (self.held or {}).items()}
        return {name: InputGroup.stored(one) for name, one in stack_groups(self.group).items()}


def members_of(given: Location | Held, *kinds: str) -> dict[str, Member]:
    """The cohort of an input, which is a store of one of these kinds or xarray objects."""
    if not isinstance(given, Location):
        return _held_members(given)
    attributes = given.attributes()
    if attributes is None:
        found = "is not a Zarr v3 store" if given.exists() else "does not exist"
        raise UsageError(f"{given} {found}")
    if attributes.get("complete"):
        raise UsageError(f"{given} is one subject of a store; give the store itself")
    if attributes.get("distalign", kinds[0]) not in kinds:
        kind = attributes["distalign"]
        article = "an" if kind.startswith(tuple("aeiou")) else "a"
        raise UsageError(f"{given} is {article} {kind} store, not a {kinds[0]} store")
    check_version(attributes, given)
    if not (members := stored_members(given)):
        raise UsageError(f"{given} has no subjects; each one must be a child group")
    return members


def kind_of_cohort(
    given: Location | Held, members: Mapping[str, Member], kinds: Collection[str]
) -> str:
    """Which of these kinds a cohort says that it is: its store does, or else its subjects."""
    root = given.attributes() if isinstance(given, Location) else getattr(given, "attrs", None)
    said = [(root or {}).get("distalign"), *(kind_of(m.attributes or {}) for m in members.values())]
    if kind := next((kind for kind in said if kind in kinds), None):
        return kind
    raise DataError(f"this is not a result of distalign, or not of the kind {' or '.join(kinds)}")


def stored_members(store: Location) -> dict[str, Member]:
    """The cohort of a store, in order of name."""
    root = store.group()
    if root is None:
        return {}
    kind, listed = root.attributes.get("distalign"), root.attributes.get("cohort")
    entries = _entries(root.attributes)
    groups = {name: store / name for name in store.folders() if not name.startswith(".")}
    for changes in open_commits(store).values():
        for name, draft in changes.items():
            if draft is None:
                groups.pop(name, None)
                entries.pop(name, None)
                continue
            entries[name] = {"state": State.FINISHED}
            if (store / DRAFTS / draft).group():
                groups[name] = store / DRAFTS / draft

    def member(name: str) -> Member | None:
        place, entry = groups.get(name), entries.get(name)
        try:
            group = place.group() if place else None
        except DataError:
            return Member(State.FAILED, "its stored result is damaged", entry=entry)
        ours = bool(group and group.attributes.get("complete"))
        if kind and listed is None and place and (ours or files_by_owner(place, None)[0]):
            entry = {"state": State.FINISHED if ours else State.NOT_REACHED}  # format 1 has no list
        # Any group is a subject to stack, but among results only ours are results.
        if group and (ours or kind in (None, "cohort")):
            packed = Packed(group.attributes)
            return replace(_with_result(group, entry), attributes=packed, group=place)
        return _without_result(entry, root.original)

    names = sorted({*groups, *entries})
    found = dict(zip(names, store.each(member, names), strict=True))
    return _of_one_method({name: one for name, one in found.items() if one})


def _entries(root: Mapping[Any, Any]) -> dict[str, Any]:
    """The list of a store of ours, or the failures of a tree that a Python verb returned."""
    errors = root.get("errors", {}) if isinstance(root.get("errors"), Mapping) else {}
    failed = {name: {"state": State.FAILED, "reason": message} for name, message in errors.items()}
    return failed | (root.get("cohort", {}) if "distalign" in root else {})


def _held_members(given: Held) -> dict[str, Member]:
    entries, stored, store = {}, {}, None
    if isinstance(given, xr.DataTree) and not _is_one_subject(given):
        entries, store = _entries(given.attrs), _source(given)
        if store and "distalign" in (store.attributes() or {}):
            stored = stored_members(store)
        given = given.children
    elif isinstance(given, xr.DataTree):
        given = {given.name or LONE_SUBJECT: given}
    elif isinstance(given, xr.Dataset):
        given = {LONE_SUBJECT: given}
    members = {}
    for name, subject in given.items():
        attributes = {str(key): value for key, value in subject.attrs.items()}
        member = _with_result(Group(attributes, False), entries.get(name))
        if name in stored and stored[name].attributes:
            member = replace(stored[name], attributes=attributes)
        whole = subject.to_dataset() if isinstance(subject, xr.DataTree) else None
        members[name] = replace(
            member, held=_stacks(subject), held_whole=whole, opened_from=store or _source(subject)
        )
    for name in entries.keys() - members.keys():
        if absent := _without_result(entries[name], original=False):
            members[name] = absent
    return _of_one_method(members)


def _is_one_subject(tree: xr.DataTree) -> bool:
    return "stacks" in tree.attrs or not (tree.children or _entries(tree.attrs))


def _stacks(subject: xr.Dataset | xr.DataTree) -> dict[str, xr.Dataset]:
    if isinstance(subject, xr.Dataset):
        return {LONE_STACK: subject.copy()}
    if subject.children and "image" not in subject.data_vars:
        return {name: subject.children[name].to_dataset() for name in sorted(subject.children)}
    return {LONE_STACK: subject.to_dataset()}


def _source(lazy: xr.Dataset | xr.DataTree) -> Location | None:
    """The store that xarray opened, if we can reach it too."""
    if isinstance(source := lazy.encoding.get("source"), str):
        with suppress(DistalignError):
            return store if (store := Location.of(source)).group() else None
    return None


def _with_result(group: Group, entry: dict[str, Any] | None) -> Member:
    member = Member(State.FINISHED, attributes=group.attributes, original=group.original)
    if entry is None:
        return member
    if entry.get("result") != result_id(group.attributes):  # it was said of an earlier result
        entry = {"state": State.FINISHED}
    return replace(member, state=State(entry["state"]), reason=entry.get("reason", ""), entry=entry)


def _without_result(entry: dict[str, Any] | None, original: bool) -> Member | None:
    if entry is None:
        return None
    if entry["state"] in (State.FAILED, State.NOT_REACHED):
        return Member(State(entry["state"]), entry.get("reason", ""), entry=entry)
    # A copy may leave subjects out on purpose.
    return Member(State.FAILED, "its stored result is missing", entry=entry) if original else None


def _of_one_method(members: dict[str, Member]) -> dict[str, Member]:
    """A result is out of date beside one from a later revision of its method."""
    made = {
        name: provenance_of(one.attributes)
        for name, one in members.items()
        if one.attributes and one.entry
    }
    latest: dict[str, int] = {}
    for own in made.values():
        latest[own["method"]] = max(own["revision"], latest.get(own["method"], 0))
    for name, own in made.items():
        if own["revision"] < latest[own["method"]] and members[name].state == State.FINISHED:
            reason = "other subjects were made with a later revision of its method"
            members[name] = replace(members[name], state=State.OUT_OF_DATE, reason=reason)
    return members
