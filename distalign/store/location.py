"""Where a store lives: a folder, or any URL that fsspec knows."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
from zarr.abc.store import Store
from zarr.core.buffer import cpu
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore

from distalign.errors import DataError


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. It holds no credentials, so it can travel in a graph."""

    url: str

    @classmethod
    def of(cls, place: str | os.PathLike[str]) -> Location:
        """A user's path or URL, made to mean the same on every worker."""
        text = os.fspath(place).removeprefix("file://")
        return cls(text.rstrip("/") if "://" in text else str(Path(text).expanduser().resolve()))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url}/{name}")

    @property
    def path(self) -> Path | None:
        """The path, if this is on a file system."""
        return None if "://" in self.url else Path(self.url)

    def within(self, other: Location) -> bool:
        """Whether this is `other`, or lies inside it."""
        return f"{self}/".startswith(f"{other}/")

    def _files(self) -> tuple[fsspec.AbstractFileSystem, str]:
        if self.path:
            return fsspec.filesystem("file"), self.url
        # Other processes write here, so a remembered listing would be wrong.
        return fsspec.url_to_fs(self.url, use_listings_cache=False)

    def zarr_store(self, read_only: bool = False) -> Store:
        """A Zarr store whose root is here."""
        if self.path:
            return LocalStore(self.path, read_only=read_only)
        return FsspecStore.from_url(self.url, {"use_listings_cache": False}, read_only=read_only)

    def exists(self) -> bool:
        """Whether anything is here, other than an empty folder."""
        files, path = self._files()
        return files.isfile(path) or (files.isdir(path) and bool(files.ls(path)))

    def folders(self) -> list[str]:
        """The names of the folders directly inside, sorted."""
        files, path = self._files()
        entries = files.ls(path, detail=True)
        return sorted(e["name"].rstrip("/").rsplit("/", 1)[-1] for e in entries if _is_folder(e))

    def listing(self) -> list[tuple[str, int, str]]:
        """The name, size and version of every file below: what changes when any is rewritten."""
        files, path = self._files()
        return sorted(
            (name[len(path) :], about["size"], str(about.get("ETag") or about.get("mtime")))
            for name, about in files.find(path, detail=True).items()
        )

    def remove(self) -> None:
        """Delete everything below. Names are never taken as patterns."""
        if self.path:
            if self.path.exists():
                shutil.rmtree(self.path)
            return
        files, path = self._files()
        for name in files.find(path):
            files.rm_file(name)

    def attributes(self) -> dict[str, Any] | None:
        """The attributes of the Zarr group here, or None if there is no such group."""
        files, path = self._files()
        try:
            metadata = json.loads(files.cat_file(f"{path}/zarr.json"))
            return metadata.get("attributes", {}) if metadata["node_type"] == "group" else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, AttributeError):
            raise DataError(f"{self}/zarr.json is damaged") from None

    def write_group(self, attributes: dict[str, Any]) -> None:
        """Make this a Zarr group, in one atomic write."""
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        (self / "zarr.json").write(json.dumps(metadata, indent=1, allow_nan=False).encode())

    def write(self, content: bytes) -> None:
        """Make this a file, in one atomic write."""
        folder, name = self.url.rsplit("/", 1)
        sync(Location(folder or "/").zarr_store().set(name, cpu.Buffer.from_bytes(content)))

    def read(self, most: int | None = None) -> bytes:
        """This file's first bytes, or all of them."""
        files, path = self._files()
        return files.cat_file(path, end=most)

    def beside(self, suffix: str) -> Location:
        """NAME + `suffix`, for a store NAME.zarr."""
        return Location(self.url.removesuffix(".zarr") + suffix)

    def withdraw_group(self) -> None:
        """Undo `write_group`, so that readers stop seeing what is below."""
        sync(self.zarr_store().delete("zarr.json"))


def _is_folder(entry: dict[str, Any]) -> bool:
    return entry["type"] == "directory" or (
        entry.get("islink", False) and Path(entry["name"]).is_dir()
    )
