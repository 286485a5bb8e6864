"""The scheduler's queue of jobs. Each runs in a child process, so the scheduler never waits."""

from __future__ import annotations

import asyncio
import fcntl
import json
import logging
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

from distributed import Scheduler, SchedulerPlugin

from distalign.cluster import child
from distalign.cluster.guard import TOKEN_VARIABLE, Guard
from distalign.cluster.job import OUTPUT, RECORD, Job
from distalign.cluster.order import Order
from distalign.cluster.roots import Roots
from distalign.cluster.sockets import LOOPBACK
from distalign.errors import UsageError

logger = logging.getLogger(__name__)

MOST_RUNNING = 2  # one job can fill the cluster; the second lets a short one pass it
_CLUSTER_STOPPED = "The cluster stopped before the job had ended."


def claim_folder(chosen: str | None) -> tuple[Path, IO[str]]:
    """A folder for records, and the lock that keeps other schedulers out of it.

    If the user chose none, it is the first free one of jobs, jobs-2 and so on.
    """
    if chosen:
        folders: Iterable[Path] = [Path(chosen).expanduser()]
    else:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "distalign")
        folders = (state / ("jobs" if n == 1 else f"jobs-{n}") for n in count(1))
    for folder in folders:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        claim = (folder / "lock").open("w")
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            claim.close()
        else:
            return folder, claim
    raise UsageError(f"another scheduler keeps its jobs in {chosen}; choose another folder")


class Jobs(SchedulerPlugin):
    """All jobs, past and present, by their ids."""

    name = "distalign-jobs"

    def __init__(self, scheduler: Scheduler, roots: Roots, guard: Guard, claim: IO[str]) -> None:
        self.roots, self.guard = roots, guard
        self.all: dict[str, Job] = {}
        self._scheduler = scheduler
        self._folder = Path(roots.records.url)
        self._slots = asyncio.Semaphore(MOST_RUNNING)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._awaited: dict[str, list[Job]] = {}
        self._claim = claim
        for record in self._folder.glob(f"*/{RECORD}"):
            try:
                job = Job.load(record.parent)
            except (OSError, ValueError, KeyError, TypeError):
                logger.warning("%s cannot be read, so its job is not listed", record)
                continue
            if not job.ended:
                job.state, job.reason = "interrupted", _CLUSTER_STOPPED
            self.all[job.id] = job

    async def submit(self, order: Order, redone: Sequence[str] = ()) -> Job:
        """Record a job, and run it when its turn comes."""
        job = await asyncio.to_thread(Job.create, self._folder, order, redone)
        unended = (one for one in self.all.values() if not one.ended)
        self._awaited[job.id] = [one for one in unended if one.order.clashes_with(order)]
        self.all[job.id] = job
        self._tasks[job.id] = task = asyncio.create_task(self._run_and_record(job))
        task.add_done_callback(lambda _: self._tasks.pop(job.id))
        return job

    def pending(self) -> list[Order]:
        """The orders of the jobs that have not ended."""
        return [job.order for job in self.all.values() if not job.ended]

    def awaited_by(self, job: Job) -> list[Job]:
        """The earlier jobs that must still end before this one starts."""
        return [one for one in self._awaited.get(job.id, ()) if not (one.ended or job.ended)]

    def cancel(self, job: Job) -> None:
        """Stop a job. Its finished subjects are kept."""
        if job.state in ("queued", "running"):
            job.state = "cancelling"
            self._tasks[job.id].cancel()

    async def before_close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._claim.close()

    async def _run_and_record(self, job: Job) -> None:
        end = "interrupted", _CLUSTER_STOPPED
        try:
            end = await self._wait_and_run(job)
        except OSError as error:
            end = "interrupted", f"Its process could not be started: {error}"
        finally:
            job.state, job.reason = ("cancelled", "") if job.state == "cancelling" else end
            with suppress(OSError):  # on a full disk, it will later read as interrupted
                await asyncio.to_thread(job.save)

    async def _wait_and_run(self, job: Job) -> tuple[str, str]:
        """Run a job; give the state in which it ends, and any reason for that."""
        if awaited := self.awaited_by(job):
            await asyncio.wait([self._tasks[one.id] for one in awaited])
        # Of several that write its input, as a job and its retry do, the last decides.
        feeding = [one for one in self._awaited[job.id] if one.order.feeds(job.order)]
        if feeding and (fate := await asyncio.to_thread(_why_unusable, feeding[-1])):
            maker = f"the {feeding[-1].order.command} job that writes its input"
            return "cancelled", f"It was not started, because {maker} {fate}."
        async with self._slots:
            job.state = "running"
            return _final_state(await self._run(job))

    async def _run(self, job: Job) -> int:
        with (job.folder / OUTPUT).open("ab") as output:
            process = await asyncio.create_subprocess_exec(
                # -P: the working folder holds data, from which no code may be imported.
                *(sys.executable, "-P", "-m", child.__name__, job.folder),
                stdin=asyncio.subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=self.roots.folder or self._folder,
                env={key: text for key, text in os.environ.items() if key != TOKEN_VARIABLE},
                start_new_session=True,  # Ctrl-C reaches it once, through the scheduler
            )
        assert process.stdin
        try:
            process.stdin.write(self._connection_details())
            return await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
                try:
                    await asyncio.wait_for(process.wait(), child.GRACE)
                except TimeoutError:
                    process.kill()
            process.stdin.close()

    def _connection_details(self) -> bytes:
        security: Any = self._scheduler.security  # its fields are slots, which have no types
        address = self._scheduler.listen_address.replace("//0.0.0.0:", f"//{LOOPBACK}:")
        tls = address.startswith("tls://") and {
            "tls_ca_file": _absolute(security.tls_ca_file),
            "tls_client_cert": _absolute(security.tls_client_cert or security.tls_scheduler_cert),
            "tls_client_key": _absolute(security.tls_client_key or security.tls_scheduler_key),
        }
        roots = [place.url for place in self.roots.places]
        return json.dumps({"address": address, "tls": tls, "roots": roots}).encode() + b"\n"


def _why_unusable(job: Job) -> str | None:
    """Why an ended job's output is not what a later job was meant to read, if it is not."""
    if job.state in ("cancelled", "interrupted"):
        return f"was {job.state}"
    return None if job.events.finished() else "finished no subject"


def _final_state(status: int) -> tuple[str, str]:
    """A job's state and the reason for it, from the exit status of its process."""
    if status in (0, 1):
        return ("done", "failed")[status], ""
    if status == child.STOPPED:
        return "interrupted", "Another program told its process to stop."
    if status > 0:
        return "interrupted", f"Its process ended with the status {status}."
    why = f"Its process was ended by signal {-status} ({signal.strsignal(-status)})."
    memory = " Someone killed it, or the system did, as it does when memory runs out."
    return "interrupted", why + memory * (-status == signal.SIGKILL)


def _absolute(pem: str | None) -> str | None:
    """Dask takes a file's name or its content, and the child works in another folder."""
    return str(Path(pem).absolute()) if pem and "\n" not in pem else pem
