"""Whatever befalls a run, running it again gives an undisturbed run's results."""

import importlib
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import distalign
from distalign.cluster.connect import local_cluster
from distalign.data.schema import placeholder
from distalign.engine.graph import Graph
from distalign.engine.outcome import Outcome, Quiet
from distalign.engine.subject_queue import run_all
from distalign.errors import RunError
from distalign.store.claim import Claim
from distalign.store.ledger import Ledger
from distalign.store.location import Location
from distalign.store.reading import open_group
from distalign.store.writing import SubjectWriter
from distalign.verbs.stack.schema import RESULTS
from tests.cluster.servers import until
from tests.forking import forked_module, forked_workers
from tests.scans import tiny

pytestmark = pytest.mark.filterwarnings("ignore:Object at .* is not recognized")

SUBJECTS = 6


def opened(store):
    return xr.open_datatree(store, engine="zarr", consolidated=False).load()


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """A cohort, and its undisturbed results."""
    folder = tmp_path_factory.mktemp("calm")
    subjects = {f"s{k}": tiny(k + 1) for k in range(SUBJECTS)}
    distalign.import_scans(subjects, folder / "cohort.zarr")
    distalign.stack(folder / "cohort.zarr", folder / "results.zarr")
    return folder / "cohort.zarr", opened(folder / "results.zarr")


def whole_subjects(store, expected):
    """How many subjects plain xarray sees, each of which must be right."""
    if not (store / "zarr.json").exists():
        return 0
    found = opened(store)
    for name, subject in found.children.items():
        xr.testing.assert_identical(subject.to_dataset(), expected[name].to_dataset())
    return len(found.children)


def stacking(cohort, store, *options):
    """The command, once it has begun on its subjects. It prints to a .log beside `store`."""
    log = store.with_suffix(".log")
    process = forked_module(log, "distalign", "stack", cohort, "-o", store, *options)
    assert until(log.read_text).startswith("stacking")
    return process


@contextmanager
def scheduler_process(folder):
    """A scheduler and a worker, on loopback, that can be killed."""
    file = folder / "scheduler.json"
    file.unlink(missing_ok=True)
    common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    processes = [
        forked_module(
            folder / f"{role}.log", "dask", role, *common, "--scheduler-file", file, *more
        )
        for role, more in (
            ("scheduler", ["--port", "0"]),
            ("worker", ["--no-nanny", "--nthreads", "2"]),
        )
    ]
    try:
        with Client(scheduler_file=file, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
        yield processes[0], file
    finally:
        for process in processes:
            process.kill()
            process.join()


def test_the_client_or_the_scheduler_killed_at_20_random_moments(calm, cli, tmp_path):
    (cohort, expected), store = calm, tmp_path / "results.zarr"
    moments, cut_short = iter(np.random.default_rng(0).uniform(0, 0.7, 20)), 0

    def kill(options, victim=None):
        nonlocal cut_short
        process = stacking(cohort, store, *options)
        time.sleep(next(moments))
        (victim or process).kill()
        process.join(60)
        assert not process.is_alive()
        complaints = store.with_suffix(".log").read_text()
        assert "Traceback" not in complaints, complaints
        if whole_subjects(store, expected) < SUBJECTS:
            cut_short += 1
        else:
            shutil.rmtree(store)

    for _ in range(8):
        kill([])
    for clients in (5, 3, 0, 0):
        with scheduler_process(tmp_path) as (scheduler, file):
            for victim in [None] * clients + [scheduler]:
                kill(["--scheduler-file", file], victim)
    assert cut_short >= 8
    assert cli("stack", cohort, "-o", store)[0] == 0
    xr.testing.assert_identical(opened(store), expected)


def test_the_work_is_done_on_the_scheduler_that_was_named(calm, cli, tmp_path):
    with scheduler_process(tmp_path) as (_, file):
        assert cli("stack", calm[0], "-o", tmp_path / "r.zarr", "--scheduler-file", file)[0] == 0
        with Client(scheduler_file=file, set_as_default=False) as client:
            assert (
                client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= SUBJECTS
            )


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _nap():
    time.sleep(0.3)
    return Outcome("done", "")


def test_workers_that_die(calm, tmp_path):
    (cohort, expected), store = calm, tmp_path / "results.zarr"
    with forked_workers(), local_cluster(2) as client:
        victims = list(client.run(os.getpid).values())

        def writing():
            with suppress(FileNotFoundError):  # a draft has been put in place meanwhile
                return list(store.glob(".distalign/drafts/*/volumes/c/0/*"))

        def kill_while_writing():
            for number, victim in enumerate(victims):
                while len(list(store.glob("s?"))) < 3 * number or not writing():
                    time.sleep(0.002)
                os.kill(victim, signal.SIGKILL)

        killer = threading.Thread(target=kill_while_writing, daemon=True)
        killer.start()
        distalign.stack(cohort, store)
        killer.join(10)
        xr.testing.assert_identical(opened(store), expected)
        client.wait_for_workers(2, timeout=60)
        assert not set(victims) & set(client.run(os.getpid).values())

        def job(function):
            graph = Graph()
            graph.add(max, [graph.add(function)])
            return lambda: graph

        # Whatever shares a worker with the killer is now blamed at once.
        client.run_on_scheduler(
            lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
        )
        outcomes = run_all(
            {"a": job(_nap), "b": job(_die), "c": job(_nap), "d": job(_nap)}, Quiet()
        )
        assert [one.status for one in outcomes.values()] == ["done", "error", "done", "done"]
        assert "keep dying" in outcomes["b"].message


def test_a_worker_with_other_versions_is_caught(calm, cli, tmp_path):
    def run_other_code():
        importlib.import_module("distalign.engine.sealed").__version__ = "0.0.9"

    def admit_it():
        versions = importlib.import_module("distributed.versions")
        real = versions.get_package_info
        versions.get_package_info = lambda names: real(names) | {"distalign": "0.0.9"}

    with forked_workers(), local_cluster(1) as client:
        command = ("stack", calm[0], "-o", tmp_path / "r.zarr")
        # First as a worker that joins late, and then as one that is there at the start.
        for change, expected in ((run_other_code, 1), (admit_it, 2)):
            client.run(change)
            status, out, err = cli(*command, "--scheduler", client.scheduler.address)
            assert (status, out) == (expected, "")
            assert "has distalign 0.0.9" in err


def test_a_disk_that_fills_and_is_freed(calm, cli, tmp_path):
    cohort, expected = calm
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        (tmp_path / "filler").write_bytes(bytes(4 * 2**20 - 700_000))
        status, _, err = cli("stack", cohort, "-o", tmp_path / "results.zarr")
        assert (status, "the disk is full" in err) == (1, True)
        assert whole_subjects(tmp_path / "results.zarr", expected) < SUBJECTS
        (tmp_path / "filler").unlink()
        assert cli("stack", cohort, "-o", tmp_path / "results.zarr")[0] == 0
        xr.testing.assert_identical(opened(tmp_path / "results.zarr"), expected)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_second_run_is_turned_away_while_the_first_lives(calm, cli, tmp_path):
    (cohort, expected), store = calm, tmp_path / "results.zarr"
    first = stacking(cohort, store)
    os.kill(first.pid, signal.SIGSTOP)
    status, _, err = cli("stack", cohort, "-o", store, "--method", "rank", "--overwrite")
    os.kill(first.pid, signal.SIGCONT)
    first.join()
    assert (status, "another run is writing" in err, first.exitcode) == (2, True, 0)
    xr.testing.assert_identical(opened(store), expected)


def test_where_there_are_no_locks_the_newer_run_wins(tmp_path):
    store = Location.of(f"memory:/{tmp_path}/results.zarr")
    first, second = (Ledger(Claim(store), RESULTS, {}, {}) for _ in range(2))

    def drafted(ledger, value):
        writer = SubjectWriter(ledger.claim, RESULTS, "a")
        writer.finish(RESULTS.dataset({"weight": np.full(2, value)}, {}))
        return {"a": writer}

    def both():
        with first.writing():
            late = drafted(first, 1.0)
            with second.writing():
                second.publish(drafted(second, 2.0))
                with pytest.raises(RunError, match="taken over"):
                    drafted(first, 1.0)
                with pytest.raises(InterruptedError):
                    first.publish(late)

    with pytest.raises(RunError, match="taken over"):
        both()
    assert open_group(store / "a")["weight"].values.tolist() == [2, 2]
    assert store.folders() == ["a"]


def test_a_task_that_runs_twice_undoes_nothing_and_a_gap_is_never_marked_complete(tmp_path):
    claim = Claim(Location.of(tmp_path))
    claim.take()
    writer, pixels = SubjectWriter(claim, RESULTS, "a"), np.ones((3, 4, 4), "i2")
    result = RESULTS.dataset({"volumes": placeholder((3, 2, 4, 4), pixels.dtype)}, {})
    for number in range(2):
        with pytest.raises(InterruptedError):
            writer.finish(result, ["volumes"])
        writer.reserve("volumes", (3, 2, 4, 4), pixels.dtype)
        writer.fill_slice("volumes", number, pixels)
    writer.finish(result, ["volumes"])
    assert (open_group(writer.group)["volumes"] == 1).all()


def test_a_result_that_has_lost_a_chunk_is_named_and_then_redone(calm, cli, tmp_path):
    (cohort, expected), store = calm, tmp_path / "results.zarr"
    store.mkdir()
    (store / f"zarr.{123:032}.partial").touch()  # a run killed as it began
    cli("stack", cohort, "-o", store)
    (store / "s2/volumes/c/0/3/0/0").unlink()
    status, _, err = cli("export", store, "-o", tmp_path / "out")
    assert (status, "s2: error" in err) == (1, True)
    assert cli("stack", cohort, "-o", store)[1].count("earlier run") == SUBJECTS - 1
    xr.testing.assert_identical(opened(store), expected)


def test_a_dry_run_shows_the_needs_and_writes_nothing(calm, cli, tmp_path):
    status, out, err = cli("stack", calm[0], "-o", tmp_path / "results.zarr", "--dry-run")
    assert (status, out.count("of memory for each thread")) == (0, SUBJECTS)
    written = sum(one["volumes"].nbytes for one in calm[1].children.values())
    assert f"up to {written / 2**10:.2f} kiB of disk" in err
    assert not list(tmp_path.iterdir())
