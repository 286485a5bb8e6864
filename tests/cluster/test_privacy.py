"""A cluster admits its owner with nothing set up, and nobody else."""

import json
import os
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest
from distributed import Client

from distalign.cluster.connect import joined, local_cluster
from distalign.cluster.sockets import socket_path
from distalign.errors import UsageError
from tests.forking import forked_workers
from tests.scans import nifti

NOBODY = 65534
PAGES = ("/metrics", "/status", "/info/main/logs.html", "/json/identity.json")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("file") / "scheduler.json"


@pytest.fixture(scope="module")
def server(start_cluster, root, file):
    return start_cluster(root, file.parent / "jobs", "--workers", 1, "--scheduler-file", file)


@pytest.fixture(params=["distalign cluster", "local_cluster"])
def client(request):
    if request.param == "local_cluster":
        cluster = local_cluster(1)
    else:
        cluster = joined(request.getfixturevalue("server").addresses[0])
    with forked_workers(), cluster as client:
        client.wait_for_workers(1, timeout=60)
        yield client


def sockets_of(client):
    workers = client.scheduler_info()["workers"]
    addresses = [client.scheduler.address, *workers, *(one["nanny"] for one in workers.values())]
    return [socket_path(address) for address in addresses]


def test_the_owner_gets_in_by_every_address(cli, server, file, tmp_path):
    port, private = server.addresses
    assert port.startswith("tcp://127.0.0.1:")
    assert json.loads(file.read_text())["address"] == private
    assert file.stat().st_mode & 0o077 == 0
    for number, where in enumerate(
        [
            ("--scheduler", port),
            ("--scheduler", port.replace("tcp://127.0.0.1", "localhost")),
            ("--scheduler", private),
            ("--scheduler-file", file),
        ]
    ):
        output = tmp_path / f"{number}.zarr"
        assert cli("import", nifti(tmp_path / "p.nii"), "-o", output, *where)[0] == 0


def test_the_port_takes_no_tasks(server):
    with pytest.raises(OSError, match="closed"):
        Client(server.addresses[0], timeout=5, set_as_default=False)


@needs_root
def test_another_user_opens_no_socket(client):
    knock = (
        "import os, socket, sys\n"
        "os.setgroups([]); os.setgid(int(sys.argv[1])); os.setuid(int(sys.argv[1]))\n"
        "socket.socket(socket.AF_UNIX).connect(sys.argv[2])"
    )
    for path in sockets_of(client):
        for user in (0, NOBODY):
            command = [sys.executable, "-c", knock, str(user), path]
            done = subprocess.run(command, capture_output=True, text=True)
            assert ("PermissionError" in done.stderr) if user else done.returncode == 0


def test_no_page_or_folder_is_open(client):
    def belongings(dask_worker=None, dask_scheduler=None):
        node = dask_worker or dask_scheduler
        return node.http_server.address, node.http_server.port, node.local_directory

    scheduler = client.run_on_scheduler(lambda dask_scheduler: belongings(None, dask_scheduler))
    workers = client.run(lambda dask_worker: belongings(dask_worker)).values()
    for host, port, folder in (scheduler, *workers):
        assert host == "127.0.0.1"
        for page in PAGES:
            connection = HTTPConnection(host, port, timeout=30)
            connection.request("GET", page)
            assert connection.getresponse().status in (403, 404), page
            connection.close()
        assert Path(folder).parents[1].stat().st_mode & 0o077 == 0
    assert all(path.stat().st_mode & 0o077 == 0 for path in sockets_of(client))
    for pid in client.run(os.getpid).values():
        listening = [c for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"]
        assert len(listening) == 1  # the HTTP port above


def test_nothing_is_left_behind():
    search_path = list(sys.path)
    with local_cluster(1) as client:
        left = sockets_of(client)
        left += map(Path, client.run(lambda dask_worker: dask_worker.local_directory).values())
    assert not any(path.exists() for path in left)
    assert sys.path == search_path  # or else another user could make the folder anew


@pytest.mark.parametrize(
    ("owner", "mode", "message"),
    [(-1, 0o666, "not a private socket"), pytest.param(NOBODY, 0o600, "another", marks=needs_root)],
)
def test_a_socket_that_is_not_ours_alone_is_not_trusted(owner, mode, message):
    address = f"distalign://{os.urandom(8).hex()}"
    path = socket_path(address)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        try:
            path.chmod(mode)
            os.chown(path, owner, -1)
            with pytest.raises(UsageError, match=message), joined(address):
                pass
        finally:
            path.unlink()


def test_two_clusters_start_at_once_in_a_fresh_home(start, root, tmp_path):
    def cluster(_):
        options = ("--root", root, "--workers", 0, "--port", 0, "--dashboard-port", 0)
        return start("distalign", "cluster", *options, XDG_STATE_HOME=str(tmp_path / "state"))

    with ThreadPoolExecutor(2) as threads:
        servers = list(threads.map(cluster, range(2)))
    for server in servers:
        with joined(server.addresses[0]) as client:
            assert client.scheduler.address == server.addresses[1]
        server.stop()
        assert not socket_path(server.addresses[1]).exists()
    assert {path.name for path in (tmp_path / "state/distalign").iterdir()} == {"jobs", "jobs-2"}


def test_dasks_own_worker_joins(start_cluster, root, tmp_path, pytestconfig):
    # The entry point as the checkout declares it, however long ago the checkout was installed.
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    group = "distributed.comm.backends"
    (tmp_path / "declared-0.dist-info").mkdir()
    (tmp_path / "declared-0.dist-info/entry_points.txt").write_text(
        f"[{group}]\ndistalign = {project['entry-points'][group]['distalign']}\n"
    )
    server = start_cluster(root, tmp_path / "jobs", "--workers", 0)
    command = [sys.executable, "-m", "dask", "worker", server.addresses[1], "--no-nanny"]
    options = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
    search_path = os.pathsep.join(map(str, (tmp_path, pytestconfig.rootpath)))
    worker = subprocess.Popen([*command, *options], env=os.environ | {"PYTHONPATH": search_path})
    try:
        with joined(server.addresses[0]) as client:
            assert client.submit(abs, -1).result(timeout=60) == 1
    finally:
        worker.terminate()
        worker.wait()
