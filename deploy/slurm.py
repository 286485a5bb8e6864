"""Stack a cohort on Slurm jobs that come and go with the work. See docs/deploy.md."""

import argparse
import re
import subprocess
import threading
import time
from contextlib import suppress

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

import distalign
from distalign.cluster.private import GuardedScheduler, private_settings
from distalign.cluster.tls_fault import require_sound_tls
from distalign.errors import UsageError

# Nodes are shared too. By default a worker spills to, and imports from, a folder that any user may
# own, and serves pages with no login.
PRIVATE_WORKER = [
    'scratch=$(mktemp -d -p "${DASK_TEMPORARY_DIRECTORY:-${TMPDIR:-/tmp}}") || exit',
    "trap 'rm -rf \"$scratch\"' EXIT",
    "export DASK_TEMPORARY_DIRECTORY=$scratch DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
]
POLL_S = 10  # between two questions to Slurm
MOST_MARGIN_S = 240  # for a worker to start, and to hand over what it holds


def seconds_in(walltime: str) -> int:
    """Slurm takes M, M:S and H:M:S, and after days and a hyphen H, H:M and H:M:S."""
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", walltime):
        raise UsageError(f"the wall time {walltime!r} is not one such as 30:00 or 1-12:00:00")
    days, _, clock = walltime.rpartition("-")
    parts = list(map(int, clock.split(":")))
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return 86400 * int(days or 0) + sum(n * unit for n, unit in zip(parts, units, strict=False))


def lifetime_options(walltime: str) -> list[str]:
    """Workers retire before Slurm would kill them, and not all at once."""
    seconds = seconds_in(walltime)
    margin = min(seconds // 3, MOST_MARGIN_S)
    return [f"--lifetime={seconds - margin}s", f"--lifetime-stagger={margin // 4}s"] * bool(seconds)


def ended_jobs(cluster: SLURMCluster) -> dict[str, str]:
    """The ID of each of the cluster's jobs that Slurm no longer has, by its name in the cluster."""
    ours = {name: job.job_id for name, job in cluster.workers.copy().items()}
    live = subprocess.check_output(["squeue", "--me", "--noheader", "--format=%i"], text=True)
    return {name: id for name, id in ours.items() if id not in live.split()}


def keep_replacing(cluster: SLURMCluster, over: threading.Event) -> None:
    """Dask never notices that a job of several workers has ended, and so submits no other."""
    while not over.wait(POLL_S):
        with suppress(subprocess.CalledProcessError):  # Slurm is busy; it is asked again
            if ended := ended_jobs(cluster):
                cluster.sync(cluster.scale_down, list(ended))


def wait_for_a_worker(cluster: SLURMCluster, client: Client) -> None:
    """A queue may take long, but a job that ends with no worker would do so every time."""
    asked = time.monotonic()
    while not client.nthreads():
        time.sleep(0.2)
        if time.monotonic() > asked + POLL_S:
            asked = time.monotonic()
            if ended := min(ended_jobs(cluster).values(), default=None):
                raise UsageError(f"job {ended} ended before a worker connected; see its log")


def stack_on_slurm(given: argparse.Namespace) -> None:
    require_sound_tls()
    # The queue and the account come from dask-jobqueue's own configuration.
    prologue = dask.config.get("jobqueue.slurm.job-script-prologue", None) or []
    hidden = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        private_settings(),
        SLURMCluster(
            cores=given.cores,
            processes=given.cores,
            memory=given.memory,
            walltime=given.walltime,
            security=True,  # TLS, with keys made for this run alone
            shared_temp_directory=".",  # where the nodes read those keys
            scheduler_cls=GuardedScheduler,
            scheduler_options={"host": given.host, "dashboard_address": "127.0.0.1:0"},
            job_script_prologue=[*prologue, *PRIVATE_WORKER],
            worker_extra_args=[*hidden, *lifetime_options(given.walltime)],
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.adapt(minimum_jobs=1, maximum_jobs=given.jobs)
        wait_for_a_worker(cluster, client)
        over = threading.Event()
        threading.Thread(target=keep_replacing, args=(cluster, over), daemon=True).start()
        try:
            distalign.stack(given.input, output=given.output)
        finally:
            over.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--host", required=True, help="this machine, as the nodes reach it")
    parser.add_argument("--jobs", type=int, default=20, help="the most Slurm jobs at once")
    parser.add_argument("--cores", type=int, default=4, help="for each job")
    parser.add_argument("--memory", default="16GiB", help="for each job")
    configured = str(dask.config.get("jobqueue.slurm.walltime"))
    parser.add_argument("--walltime", default=configured, help="for each job, as Slurm takes it")
    try:
        stack_on_slurm(parser.parse_args())
    except UsageError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
