"""A real Dask cluster on this machine, whose processes can be measured one by one."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from distributed import Client

from distalign.cluster.private import RARE_TICKS
from distalign.cluster.tls import security_from, write_certificates
from distalign.cluster.tls_fault import require_sound_tls


@dataclass(frozen=True)
class Cluster:
    """How to reach it, and its processes."""

    file: Path
    tls: Path
    scheduler: psutil.Process
    workers: list[psutil.Process]

    @property
    def options(self) -> list[object]:
        """Those of a command that is to run on it."""
        return ["--scheduler-file", self.file, "--tls", self.tls]

    def client(self) -> Client:
        return Client(scheduler_file=self.file, security=security_from(str(self.tls)))


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


@contextmanager
def cluster(folder: Path, workers: int, threads: int = 1) -> Iterator[Cluster]:
    """A new scheduler and workers, each a process of its own, on loopback.

    TLS keeps other users out. Private sockets would too, but the system does not count their bytes.
    The scheduler ticks as that of `distalign cluster` does. The workers do not profile themselves,
    since they share their cores with it.
    """
    require_sound_tls()
    tls = folder / "tls"
    if not tls.exists():
        write_certificates(tls)
    file = folder / "scheduler.json"
    file.unlink(missing_ok=True)
    common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    common += ["--protocol=tls", f"--tls-ca-file={tls}/ca.pem"]
    common += [f"--tls-cert={tls}/cert.pem", f"--tls-key={tls}/key.pem"]
    private = {f"DASK_DISTRIBUTED__{role}__HTTP__ROUTES": "[]" for role in ("SCHEDULER", "WORKER")}
    for name, value in (RARE_TICKS | {"distributed.worker.profile.enabled": False}).items():
        private[f"DASK_{name.upper().replace('.', '__')}"] = str(value)
    private["DASK_TEMPORARY_DIRECTORY"] = str(folder)
    worker = ("worker", f"--nthreads={threads}", "--no-nanny", "--memory-limit=4GiB")
    roles = [("scheduler", "--port=0"), *[worker] * workers]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *role, *common, "--scheduler-file", file],
            stderr=subprocess.DEVNULL,
            env=os.environ | private,
        )
        for role in roles
    ]
    try:
        scheduler, *others = (psutil.Process(process.pid) for process in processes)
        started = Cluster(file, tls, scheduler, others)
        with started.client() as client:
            client.wait_for_workers(workers)
        yield started
    finally:
        for process in processes:
            process.kill()
            process.wait()
