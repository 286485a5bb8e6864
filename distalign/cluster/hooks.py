"""All that reaches into Dask's private parts. tests/cluster/test_hooks.py pins each one."""

from __future__ import annotations

import socket
from typing import Any

from distributed import Scheduler
from distributed.comm import Comm
from distributed.comm.core import BaseListener, FatalCommClosedError
from distributed.comm.tcp import MAX_BUFFER_SIZE, TCP
from distributed.http.health import HealthHandler
from distributed.system import MEMORY_LIMIT
from distributed.utils import json_load_robust, silence_logging_cmgr
from tornado.httputil import HTTPServerRequest
from tornado.iostream import IOStream

from distalign.cluster.guard import Guard, KeyedHandler, LoginHandler

# Dask documents none of these, so other modules take them from here.
__all__ = [
    "MEMORY_LIMIT",
    "BaseListener",
    "FatalCommClosedError",
    "json_load_robust",
    "silence_logging_cmgr",
]


class _UnixSocket(socket.socket):
    def setsockopt(self, *option: Any) -> None:
        """Ignore Dask's keep-alive options, which only TCP has or needs."""


def comm_over(connection: socket.socket, local: str, peer: str, deserialize: bool) -> Comm:
    """Dask's messages over a Unix socket, in the framing of its TCP, which suits any stream."""
    stream = IOStream(_UnixSocket(fileno=connection.detach()), max_buffer_size=int(MAX_BUFFER_SIZE))
    return TCP(stream, local, peer, deserialize)


def guard_every_page(scheduler: Scheduler, guard: Guard) -> None:
    """Put the guard before the router, through which Bokeh's pages and websockets pass too."""
    application = scheduler.http_application
    find = application.find_handler

    def find_guarded(request: HTTPServerRequest, **options: Any) -> Any:
        found = find(request, **options)
        # Orchestrators probe /health, which says only "ok".
        if guard.admits(request) or issubclass(found.handler_class, (HealthHandler, KeyedHandler)):
            return found
        return application.get_handler_delegate(request, LoginHandler, {"guard": guard})

    application.find_handler = find_guarded


def add_to_nav_bar(scheduler: Scheduler, page: str) -> None:
    """Link to a page from Dask's own."""
    from distributed.dashboard.scheduler import template_variables  # Bokeh is slow to import

    template_variables(scheduler)["pages"].insert(1, page)


def page_url(scheduler: Scheduler, handler: type) -> str:
    """The address of a handler's page, with any `--dashboard-prefix`."""
    rules = scheduler.http_application.wildcard_router.rules
    path = next(rule.matcher.reverse() for rule in rules if rule.target is handler)
    server = scheduler.http_server
    host = "localhost" if server.address in ("0.0.0.0", "::") else server.address
    host = f"[{host}]" if ":" in host else host
    return f"{'https' if server.ssl_options else 'http'}://{host}:{server.port}{path}"
