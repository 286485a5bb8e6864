"""Clients for the commands that compute."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.utils import silence_logging_cmgr

from distalign.errors import UsageError

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a listener on `host`."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextmanager
def joined(
    address: str | None, scheduler_file: str | None, security: Security | None = None
) -> Iterator[Client]:
    """A client of a running scheduler."""
    if scheduler_file and not Path(scheduler_file).is_file():
        raise UsageError(f"the scheduler file {scheduler_file} does not exist")
    try:
        # Not as the default: one that fails to connect would leave that setting behind.
        client = Client(
            address,
            scheduler_file=scheduler_file,
            security=security,
            timeout=10,
            set_as_default=False,
        )
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        if isinstance(error, TypeError):  # Dask's answer to a tls:// address with no certificates
            raise UsageError("this scheduler uses TLS; add --tls DIR") from None
        raise UsageError(f"no scheduler answers at {address or scheduler_file}: {error}") from None
    # If the scheduler goes, we say so in one line, and Dask's client in pages of tracebacks.
    with silence_logging_cmgr(logging.CRITICAL), client, client.as_current():
        yield client


@contextmanager
def local_cluster(workers: int = CPU_COUNT) -> Iterator[Client]:
    """A client of worker processes on this machine, none of which listens beyond loopback."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            protocol="tcp",
            dashboard_address=None,
            # With no dashboard Dask still serves HTTP, and by default on every interface.
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            worker_dashboard_address=f"{LOOPBACK}:0",
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
