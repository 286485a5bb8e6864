"""`distalign cluster`: a scheduler, workers and the dashboard, until they are told to stop."""

from __future__ import annotations

import asyncio
import json
import logging
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Scheduler, SpecCluster
from distributed.comm import unparse_host_port

from distalign.cluster import signpost
from distalign.cluster.connect import is_loopback
from distalign.cluster.dashboard import add_routes, attach
from distalign.cluster.private import private_cluster, private_settings
from distalign.cluster.tls import security_from
from distalign.cluster.tls_fault import require_sound_tls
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
    if layout.tls:
        require_sound_tls()
    add_routes()
    with private_settings():
        asyncio.run(_serve(layout))


async def _serve(layout: Layout) -> None:
    workers = layout.workers
    if workers is None:
        workers = 0 if layout.adapt else max(CPU_COUNT // layout.threads, 1)
    cluster = _cluster(layout, most=layout.adapt or workers or 1)
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(cluster)
            address = cluster.scheduler_address
            if not layout.tls:
                post = await signpost.listen(layout.host, layout.port, address)
                stack.callback(post.close)
                address = f"tcp://{unparse_host_port(*post.sockets[0].getsockname()[:2])}"
        except (RuntimeError, OSError) as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise UsageError(
                f"no scheduler can start on {layout.host}:{layout.port}: {cause}"
            ) from None
        scheduler = cluster.scheduler
        stop = asyncio.create_task(scheduler.finished())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.cancel)
        if layout.scheduler_file:
            stack.enter_context(_scheduler_file(scheduler, Path(layout.scheduler_file)))
        print(f"Scheduler: {address}", file=sys.stderr)
        if not layout.tls:
            print(f"For Dask's own clients and workers: {scheduler.address}", file=sys.stderr)
        attach(scheduler, scheduler.guard, layout.root, layout.jobs)
        if layout.adapt:
            cluster.adapt(minimum=workers, maximum=layout.adapt)
        else:
            cluster.scale(workers)
        await asyncio.wait([stop])


def _cluster(layout: Layout, most: int) -> SpecCluster:
    security: Any = security_from(layout.tls)
    if security:  # or else the token would cross the network in the clear
        files = {"cert": security.tls_scheduler_cert, "key": security.tls_scheduler_key}
        dask.config.set({f"distributed.scheduler.dashboard.tls.{k}": v for k, v in files.items()})
    host = unparse_host_port(layout.host)
    pages = {"dashboard": True, "dashboard_address": f"{host}:{layout.dashboard_port}"}
    return private_cluster(
        {"port": layout.port, **pages},
        most_workers=most,
        threads=layout.threads,
        host=host,
        security=security,
        silence_logs=logging.WARNING,
        asynchronous=True,
    )


@contextmanager
def _scheduler_file(scheduler: Scheduler, path: Path) -> Iterator[None]:
    """Dask would write into a file or link that is there, whose owner could then redirect us."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            draft.write_text(json.dumps(scheduler.identity(), indent=2))
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"the scheduler file {path} cannot be written: {error.strerror}") from None
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
