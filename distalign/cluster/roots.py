"""The folders and URL prefixes under which jobs may read and write."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from distalign.errors import UsageError
from distalign.store.location import Location

# A file on another host, a chain of protocols, an escape, a pattern, a fragment, or . or ..
_NOT_PLAIN = re.compile(r"^file:|::|[%\\*\[#]|/\.\.?(/|$)")


@dataclass(frozen=True)
class Roots:
    """Every path that comes from the page passes through `resolve`."""

    places: tuple[Location, ...]
    records: Location  # the jobs' own folder, which is off limits even under a root

    @classmethod
    def of(cls, texts: Iterable[str], records: str | Path) -> Roots:
        """The roots that a user names at start."""
        places = tuple(map(_located, texts))
        if not places:
            raise UsageError("name the folders or URLs that jobs may use, in DISTALIGN_ROOTS")
        for place in places:
            if place.path and not place.path.is_dir():
                raise UsageError(f"the root {place} is not a folder")
        return cls(places, Location.of(records))

    @property
    def folder(self) -> Path | None:
        """The first root that is on a file system."""
        return next((place.path for place in self.places if place.path), None)

    def contain(self, place: Location) -> bool:
        """Whether a resolved place is a root, or lies under one."""
        return any(map(place.within, self.places))

    def shortest(self, place: Location) -> str:
        """The text that `resolve` takes to this place."""
        relative = place.url.removeprefix((self.places[0] / "").url)
        return place.url if relative.startswith("~") else relative

    def resolve(self, text: str) -> Location:
        """Where a path really leads, if that is allowed. Relative ones start at the first root."""
        whole = "://" in text or text.startswith(("/", "~"))
        place = _located(text if whole else f"{self.places[0]}/{text}")
        if place.within(self.records):
            raise UsageError(f"{text} is in the folder of job records; choose another place")
        if not self.contain(place):
            roots = ", ".join(map(str, self.places))
            raise UsageError(f"{text} leads outside the roots; jobs may use {roots}")
        return place

    def check_links(self, place: Location) -> None:
        """Refuse a folder from which a symbolic link, or a chain of them, leaves the roots."""
        waiting, seen = [place.url] if place.path else [], set()
        while waiting:
            folder = waiting.pop()
            if folder in seen:
                continue
            seen.add(folder)
            try:
                entries = list(os.scandir(folder))
            except (FileNotFoundError, NotADirectoryError):
                continue
            for entry in entries:
                if entry.is_symlink():
                    waiting.append(self.resolve(entry.path).url)
                elif entry.is_dir():
                    waiting.append(entry.path)


def _located(text: str) -> Location:
    if not text.isprintable():
        raise UsageError(f"{text!r} has a control character in it")
    is_url = "://" in text and not text.startswith("file:///")
    if is_url and _NOT_PLAIN.search(text):
        # The URL is not repeated, because it may hold a secret, which `Location.of` refuses.
        raise UsageError("a URL must be plain, with no '..', '::', escapes or patterns")
    try:
        return Location.of(text)
    except (OSError, RuntimeError) as error:  # a loop of links, or an unknown ~user
        raise UsageError(f"{text} cannot be followed: {error}") from None
