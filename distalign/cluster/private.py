"""Dask clusters that admit only their owner: by socket or TLS, with no page or folder left open."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Nanny, Scheduler, Security, SpecCluster

from distalign.cluster import hooks, sockets
from distalign.cluster.guard import Guard

ANY_LOOPBACK_PORT = f"{sockets.LOOPBACK}:0"
# Dask looks 50 times a second whether its loop is stuck, which costs more than scheduling does.
RARE_TICKS = {"distributed.admin.tick.interval": "500ms"}


class GuardedScheduler(Scheduler):
    """A scheduler whose pages need the token from the first request on."""

    def __init__(self, **options: Any) -> None:
        with dask.config.set(RARE_TICKS):
            super().__init__(**options)
        self.guard = Guard()
        hooks.guard_every_page(self, self.guard)


@contextmanager
def private_settings() -> Iterator[None]:
    """Close what Dask leaves open, for the schedulers and workers that start in this block.

    They get a scratch folder of their own. By default all users share one, which another may own,
    and Dask spills to it and imports from it. Workers, whose HTTP port cannot be turned off and
    has no login, get no pages.
    """
    within = dask.config.get("temporary-directory", None)
    if within:
        Path(within).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(
            prefix="distalign-", dir=within, ignore_cleanup_errors=True
        ) as folder,
        dask.config.set({"temporary-directory": folder, "distributed.worker.http.routes": []}),
    ):
        yield


def private_cluster(
    scheduler: dict[str, Any],
    *,
    workers: int = 0,
    most_workers: int = 1,
    threads: int = 1,
    host: str = sockets.LOOPBACK,
    security: Security | None = None,
    silence_logs: int,
    asynchronous: bool = False,
) -> SpecCluster:
    """A cluster on this machine, to be used within `private_settings`.

    It listens on `host` with TLS if it is given `security`, and otherwise on private sockets.
    `scheduler` holds further options for the scheduler.
    """
    shared = {"protocol": "tls" if security else sockets.SCHEME, "host": host, "security": security}
    worker = {
        "nthreads": threads,
        "memory_limit": hooks.MEMORY_LIMIT // max(workers, most_workers),
        "silence_logs": silence_logs,
        # A checkout that was updated but not installed again lacks the backend's entry point.
        "preload": [sockets.__name__, *dask.config.get("distributed.worker.preload")],
        "dashboard_address": ANY_LOOPBACK_PORT,
    }
    nanny = {"cls": Nanny, "options": shared | worker}
    return SpecCluster(
        scheduler={"cls": GuardedScheduler, "options": shared | scheduler},
        worker=nanny,
        workers=dict.fromkeys(range(workers), nanny),
        security=security,
        silence_logs=silence_logs,
        asynchronous=asynchronous,
    )
