"""Dask over Unix sockets that only their owner may open, at addresses like distalign://NAME.

Dask finds this backend through an entry point; importing the module registers it too.
"""

from __future__ import annotations

import asyncio
import os
import re
import secrets
import socket
import stat
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
from distributed.comm import Comm, CommClosedError
from distributed.comm.core import Connector
from distributed.comm.registry import Backend, backends
from tornado import netutil  # which on Windows lacks the function for Unix sockets

from distalign.cluster.hooks import BaseListener, FatalCommClosedError, comm_over

LOOPBACK = "127.0.0.1"
SCHEME = "distalign"
PREFIX = f"{SCHEME}://"
# Not TMPDIR or the home: this is the same in every shell, is on this machine, and is short enough
# for a socket's path. Its sticky bit keeps others from swapping a socket once it is checked.
FOLDER = Path("/tmp")


class NotOurs(FatalCommClosedError):
    """A socket is not this user's alone. Dask does not try again after this kind of error."""


def socket_path(address: str) -> Path:
    """The socket that an address names."""
    name = address.removeprefix(PREFIX)
    if not re.fullmatch(r"[0-9a-f]+", name):
        raise ValueError(f"{address!r} names no cluster's socket")
    return FOLDER / f"distalign-{name}.sock"


def _check_ours(path: Path) -> None:
    """What comes through a connection is unpickled, so the listener must be trusted as well."""
    found = path.lstat()
    if found.st_uid != os.geteuid():
        raise NotOurs("belongs to another user, and admits only its owner")
    if not stat.S_ISSOCK(found.st_mode) or found.st_mode & 0o077:
        raise NotOurs(f"is not trusted, as {path} is not a private socket")


class _Connector(Connector):
    async def connect(self, address: str, deserialize: bool = True, **_: Any) -> Comm:
        path = socket_path(address)
        _check_ours(path)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            connection.connect(str(path))  # at once, or with an error after which Dask tries again
            return comm_over(connection, PREFIX, PREFIX + address, deserialize)


class _Listener(BaseListener):
    prefix = PREFIX

    def __init__(
        self, handle: Callable[[Comm], Awaitable[None]], deserialize: bool, allow_offload: bool
    ) -> None:
        super().__init__()
        self._handle, self._deserialize, self._allow_offload = handle, deserialize, allow_offload
        self._address = PREFIX + secrets.token_hex(8)  # so that nobody can take the name first
        self._socket: socket.socket | None = None
        self._serving: set[asyncio.Task[None]] = set()

    @property
    def listen_address(self) -> str:
        return self._address

    @property
    def contact_address(self) -> str:
        return self._address

    async def start(self) -> None:
        backlog = int(dask.config.get("distributed.comm.socket-backlog"))
        self._socket = netutil.bind_unix_socket(str(socket_path(self._address)), 0o600, backlog)
        self._stop_accepting = netutil.add_accept_handler(self._socket, self._accept)

    def stop(self) -> None:
        if self._socket:
            self._stop_accepting()
            self._socket.close()
            self._socket = None
            socket_path(self._address).unlink(missing_ok=True)

    def _accept(self, connection: socket.socket, _: object) -> None:
        comm = comm_over(connection, self._address, PREFIX, self._deserialize)
        comm.allow_offload = self._allow_offload
        task = asyncio.create_task(self._serve(comm))
        self._serving.add(task)  # the loop holds tasks only weakly
        task.add_done_callback(self._serving.discard)

    async def _serve(self, comm: Comm) -> None:
        if not self._socket:  # stopped since it accepted; the peer would wait for ever
            comm.abort()
            return
        with suppress(CommClosedError):
            await self.on_connection(comm)
            await self._handle(comm)


class PrivateSockets(Backend):
    """Each listener chooses a name of its own, whatever host and port it is asked for."""

    def get_connector(self) -> Connector:
        return _Connector()

    def get_listener(
        self, loc: str, handle_comm: Any, deserialize: bool, **options: Any
    ) -> BaseListener:
        return _Listener(handle_comm, deserialize, options.get("allow_offload", True))

    def get_address_host(self, loc: str) -> str:
        return LOOPBACK

    def resolve_address(self, loc: str) -> str:
        return loc

    def get_local_address_for(self, loc: str) -> str:
        return ""


backends[SCHEME] = PrivateSockets()
