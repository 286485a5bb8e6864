"""The TCP port of a private cluster. It names the scheduler's socket, and reads nothing.

The name is no secret, as only the socket's owner can open it. Holding the port also keeps others
from posing as the cluster there.
"""

from __future__ import annotations

import asyncio
import socket
import struct
import time

from distributed.comm import get_address_host_port

from distalign.cluster.sockets import PREFIX

_MOST_BYTES = 256
# Dask's own client takes this for the length of a message that never comes in full, and so
# reports a closed connection. It would take text for a length that no memory can hold.
_HEADER = struct.pack("Q", _MOST_BYTES)


async def listen(host: str, port: int, address: str) -> asyncio.Server:
    """Tell `address` to whoever connects to the port."""

    def tell(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(_HEADER + address.encode())
        writer.close()

    return await asyncio.start_server(tell, host, port)


def follow(address: str, timeout: float) -> str:
    """The address that a port points to, or the port's own if a plain scheduler answers there."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            connection = socket.create_connection(get_address_host_port(address), timeout)
            break
        except ConnectionRefusedError:  # the cluster may be starting
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    # A plain scheduler speaks first too, so this waits for neither.
    with connection, connection.makefile("rb") as told:
        if told.read(len(_HEADER) + len(PREFIX)) != _HEADER + PREFIX.encode():
            return address
        return PREFIX + told.read(_MOST_BYTES).decode()
