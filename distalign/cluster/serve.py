"""`distalign cluster`: a scheduler, workers and the dashboard, until they are told to stop."""

from __future__ import annotations

import asyncio
import logging
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster
from distributed.system import MEMORY_LIMIT

from distalign.cluster.connect import LOOPBACK, is_loopback
from distalign.cluster.dashboard import add_routes, attach
from distalign.cluster.tls import security_from
from distalign.errors import UsageError


@dataclass(frozen=True)
class Layout:
    """The options of `distalign cluster`."""

    root: Sequence[str]
    workers: int | None
    threads: int
    adapt: int | None
    host: str
    port: int
    dashboard_port: int
    tls: str | None
    jobs: str | None
    scheduler_file: str | None

    def __post_init__(self) -> None:
        if not self.tls and not is_loopback(self.host):
            raise UsageError(
                f"whoever can reach a scheduler on {self.host!r} can run any code on it; "
                "make certificates with distalign certificates DIR, and add --tls DIR"
            )
        if self.threads < 1 or (self.workers or 0) < 0:
            raise UsageError("threads must be at least 1, and workers at least 0")
        if self.adapt is not None and self.adapt < max(self.workers or 0, 1):
            raise UsageError("adapt must be at least 1, and no less than workers")
        if not all(0 <= port <= 65535 for port in (self.port, self.dashboard_port)):
            raise UsageError("a port must be from 0 to 65535")


def serve(layout: Layout) -> None:
    """Run the cluster until Ctrl-C or SIGTERM."""
    add_routes()
    asyncio.run(_serve(layout))


async def _serve(layout: Layout) -> None:
    workers = layout.workers
    if workers is None:
        workers = 0 if layout.adapt else max(CPU_COUNT // layout.threads, 1)
    cluster = _cluster(layout, most=layout.adapt or workers or 1)
    try:
        await cluster
    except RuntimeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UsageError(
            f"no scheduler can start on {layout.host}:{layout.port}: {cause}"
        ) from None
    async with cluster:
        stop = asyncio.create_task(cluster.scheduler.finished())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.cancel)
        print(f"Scheduler: {cluster.scheduler_address}", file=sys.stderr)
        attach(cluster.scheduler, layout.root, layout.jobs)
        if layout.adapt:
            cluster.adapt(minimum=workers, maximum=layout.adapt)
        else:
            cluster.scale(workers)
        await asyncio.wait([stop])


def _cluster(layout: Layout, most: int) -> LocalCluster:
    security: Any = security_from(layout.tls)
    if security:  # or else the token would cross the network in the clear
        files = {"cert": security.tls_scheduler_cert, "key": security.tls_scheduler_key}
        dask.config.set({f"distributed.scheduler.dashboard.tls.{k}": v for k, v in files.items()})
    host = f"[{layout.host}]" if ":" in layout.host else layout.host
    return LocalCluster(
        n_workers=0,  # they start once the dashboard is guarded
        threads_per_worker=layout.threads,
        memory_limit=MEMORY_LIMIT // most,
        host=host,
        protocol="tls" if security else "tcp",
        security=security,
        scheduler_port=layout.port,
        dashboard_address=f"{host}:{layout.dashboard_port}",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"scheduler_file": layout.scheduler_file},
        silence_logs=logging.WARNING,
        asynchronous=True,
    )
