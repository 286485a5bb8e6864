"""Where a store lives: a folder, or any URL that fsspec knows."""

from __future__ import annotations

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import fsspec
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from distalign.data.digests import last_change
from distalign.errors import DataError, DistalignError, UsageError, is_a

# A user, a user whose password holds a slash, or a query such as a signed URL's.
_CREDENTIALS = re.compile(r"://[^/]*@|://[^/]*:.*@|\?", re.DOTALL)
_CONTAINER = re.compile(r"^((?:abfss?|az|wasbs?)://)[a-z0-9$-]{3,63}@")
_BEFORE_A_DRIVE = re.compile(r"^/(?=[A-Za-z]:)")  # in file:///C:/
_NO_CREDENTIALS = (
    "botocore.exceptions.NoCredentialsError",
    "botocore.exceptions.PartialCredentialsError",
    "botocore.exceptions.CredentialRetrievalError",
)
_REQUESTS_AT_ONCE = 16
T = TypeVar("T")

METADATA = "zarr.json"
PARTIAL = r"[0-9a-f]{32}\.partial"  # the suffix of a file that a killed process was writing


class OutOfReach(UsageError, ConnectionError):
    """A store's server did not answer, or answered with a fault. Trying again may help."""


@dataclass(frozen=True)
class Group:
    """A Zarr group's attributes."""

    attributes: dict[str, Any]
    # Whether we wrote it. xarray copies our attributes, but spells the file in its own way.
    original: bool


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. It holds no credentials, so it can travel in a graph.

    Its parts are separated by `/` on every system.
    """

    url: str

    @classmethod
    def of(cls, place: str | os.PathLike[str]) -> Location:
        """A user's path or URL, made to mean the same on every worker."""
        text = os.fspath(place).removeprefix("file://")
        if "://" not in text:
            text = _BEFORE_A_DRIVE.sub("", text) if os.name == "nt" else text
            return cls(Path(text).expanduser().resolve().as_posix())
        _check_url(text)
        return cls(text.rstrip("/"))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url.removesuffix('/')}/{name}")

    @property
    def path(self) -> Path | None:
        """The path, if this is on a file system."""
        return None if "://" in self.url else Path(self.url)

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[-1]

    @property
    def parents(self) -> list[Location]:
        """The folders that hold this, innermost first."""
        if self.path:
            return [Location(parent.as_posix()) for parent in self.path.parents]
        protocol, _, rest = self.url.partition("://")
        parts = rest.split("/")
        inner = ("/".join(parts[:count]) for count in range(len(parts) - 1, 0, -1))
        return [Location(f"{protocol}://{path}") for path in inner if path]

    def within(self, other: Location) -> bool:
        """Whether this is `other`, or lies inside it."""
        own, outer = (os.path.normcase(str(one / "")) for one in (self, other))
        return own.startswith(outer)

    @contextmanager
    def _files(self) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
        """The file system and the path in it. A server's failures become errors for users."""
        if self.path:
            yield fsspec.filesystem("file"), self.url
            return
        try:
            # Other processes write here, so a remembered listing would be wrong.
            yield fsspec.url_to_fs(self.url, use_listings_cache=False)
        except (DistalignError, FileNotFoundError, NotADirectoryError, MemoryError):
            raise
        except Exception as error:  # each protocol's package has exceptions of its own
            if isinstance(error, PermissionError) or is_a(error, *_NO_CREDENTIALS):
                # A server's refusal may quote the key, so its words are not repeated.
                raise UsageError(
                    f"access to {self} was refused; the client and every worker need "
                    "credentials of their own, in the environment or from a role"
                ) from None
            raise OutOfReach(
                f"{self} is out of reach: {error}; check that its server is up and that the "
                "endpoint is right"
            ) from error

    def each(self, request: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
        """Make a request here for each item: in turn on a disk, and several at once on a server."""
        if self.path:
            return list(map(request, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(request, items))

    def zarr_store(self, read_only: bool = False) -> Store:
        """A Zarr store whose root is here."""
        if self.path:
            return LocalStore(self.path, read_only=read_only)
        return FsspecStore.from_url(self.url, {"use_listings_cache": False}, read_only=read_only)

    def exists(self) -> bool:
        """Whether anything is here, other than an empty folder."""
        with self._files() as (files, path):
            try:
                # `isfile` would take a server that is down for a file that is absent.
                return not _is_folder(files.info(path)) or bool(files.ls(path))
            except (FileNotFoundError, NotADirectoryError):
                _check_bucket(files, path)
                return False

    def entries(self) -> dict[str, bool]:
        """The name of everything directly inside, and whether it is a folder."""
        with self._files() as (files, path):
            entries = files.ls(path, detail=True)
        return {e["name"].rstrip("/").rsplit("/", 1)[-1]: _is_folder(e) for e in entries}

    def folders(self) -> list[str]:
        """The names of the folders directly inside, sorted."""
        return sorted(name for name, is_folder in self.entries().items() if is_folder)

    def files(self) -> list[str]:
        """The name of everything below. A link is not followed, and an empty folder ends in /."""
        if self.path:
            return list(_walk(self.url)) if self.path.is_dir() else []
        with self._files() as (files, path):
            found = files.find(path, detail=True)
        inside = (name for name, about in found.items() if about["type"] == "file" and name != path)
        return [name[len(path) + 1 :] for name in inside]

    def stamps(self) -> tuple[list[tuple[str, int, str]], int]:
        """The name, size and version of every file below, and when any was last touched."""
        with self._files() as (files, path):
            found = files.find(path, detail=True)
        versions = sorted(
            (name[len(path) :], about["size"], str(about.get("ETag") or about.get("mtime")))
            for name, about in found.items()
        )
        # An object's ETag follows its content. A file's time of modification can be set back.
        return versions, last_change(*map(Path, found)) if self.path else 0

    def size(self) -> int:
        """This file's, in bytes."""
        with self._files() as (files, path):
            return int(files.size(path))

    def modified(self) -> datetime:
        """When this file was last written."""
        with self._files() as (files, path):
            return files.modified(path).astimezone(UTC)

    def delete(self, names: Iterable[str]) -> None:
        """Delete these files below, and the folders that this leaves empty."""
        with self._files() as (files, path):
            for name in names:
                if not name.endswith("/"):
                    with suppress(FileNotFoundError):
                        files.rm_file(f"{path}/{name}")
                if self.path:
                    _prune(self.path, name)

    def delete_all(self) -> None:
        """Delete everything below. It is for work in progress, where no file is a user's."""
        if self.path:
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.each(lambda name: self.delete([name]), self.files())

    def copy_to(self, target: Location) -> None:
        """Copy this file within its file system. An object store does that on the server."""
        if target.path:
            target.path.parent.mkdir(parents=True, exist_ok=True)
        with self._files() as (files, path), target._files() as (_, there):
            files.cp_file(path, there)

    def group(self) -> Group | None:
        """The Zarr group here, if there is one."""
        try:
            content = (self / METADATA).read()
            metadata = json.loads(content)
            if metadata["node_type"] != "group":
                return None
            attributes = dict(metadata.get("attributes", {}))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, AttributeError, TypeError):
            raise DataError(f"{self}/{METADATA} is damaged") from None
        return Group(attributes, content.startswith(_OUR_START))

    def attributes(self) -> dict[str, Any] | None:
        """The attributes of the Zarr group here, or None if there is no such group."""
        group = self.group()
        return group.attributes if group else None

    def write_group(self, attributes: dict[str, Any]) -> None:
        """Make this a Zarr group, in one atomic write."""
        (self / METADATA).write(_group_metadata(attributes))

    def write(self, content: bytes) -> None:
        """Make this a file, in one atomic write."""
        if self.path is None:
            with self._files() as (files, path):
                files.pipe_file(path, content)
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def read(self, most: int | None = None, start: int = 0) -> bytes:
        """At `most` so many of this file's bytes from `start`, or all of them."""
        if self.path:  # fsspec would take several times as long, for each of a cohort's files
            with self.path.open("rb") as file:
                file.seek(start)
                return file.read(most)
        with self._files() as (files, path):
            return files.cat_file(path, start=start or None, end=most and start + most)

    def beside(self, suffix: str, own: str = ".zarr") -> Location:
        """NAME + `suffix`, for this NAME + `own`."""
        return Location(self.url.removesuffix(own) + suffix)


def _group_metadata(attributes: dict[str, Any]) -> bytes:
    metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(metadata, indent=1).encode()


_OUR_START = _group_metadata({}).removesuffix(b"}\n}")  # all that comes before the attributes


def _walk(folder: str, prefix: str = "") -> Iterator[str]:
    with os.scandir(folder) as found:
        entries = list(found)
    if prefix and not entries:
        yield prefix
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def _prune(root: Path, name: str) -> None:
    """Remove the empty folders on the way to `name`, and `root` if nothing else is in it."""
    parts = name.split("/")[:-1]
    with suppress(OSError):  # the first that holds something ends it
        for count in range(len(parts), -1, -1):
            with suppress(FileNotFoundError):
                root.joinpath(*parts[:count]).rmdir()


def _check_url(url: str) -> None:
    # Azure's `abfs://CONTAINER@ACCOUNT` has a container where other URLs have a user.
    if _CREDENTIALS.search(_CONTAINER.sub(r"\1", url)):
        raise UsageError(
            "a store's URL may not hold a user, a password or a query, because it is recorded "
            "and sent to workers; give credentials in the environment of each machine"
        )
    for protocol in url.partition("://")[0].split("::"):
        try:
            fsspec.get_filesystem_class(protocol)
        except ImportError as error:
            advice = "install distalign's `s3` extra" if protocol == "s3" else error
            raise UsageError(f"{url} needs a package that is missing: {advice}") from None
        except ValueError:
            raise UsageError(f"{url} has a protocol that fsspec does not know") from None


def _check_bucket(files: fsspec.AbstractFileSystem, path: str) -> None:
    """Some servers would create a misspelt bucket at the first write."""
    if not hasattr(files, "split_path"):  # only object stores split a bucket from a key
        return
    bucket = path.partition("/")[0]
    try:
        with suppress(PermissionError):  # a key may be good for one prefix alone
            files.info(bucket)
    except FileNotFoundError:
        raise UsageError(f"the bucket {bucket} does not exist; create it first") from None


def _is_folder(entry: dict[str, Any]) -> bool:
    return entry["type"] == "directory" or (
        entry.get("islink", False) and Path(entry["name"]).is_dir()
    )
