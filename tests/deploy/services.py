"""A real S3 server and a real Slurm node, on loopback and in temporary folders."""

import ipaddress
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

LOOPBACK = "127.0.0.1"


def program(name, source):
    return shutil.which(name) or pytest.skip(f"needs {name} on the PATH, from {source}")


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def wait_until(ready, log, seconds=60):
    deadline = time.monotonic() + seconds
    while not ready():
        assert time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.1)


def listeners(process):
    return [c.laddr for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]


def assert_on_loopback(process):
    assert all(ipaddress.ip_address(one.ip).is_loopback for one in listeners(process))


@contextmanager
def running(command, log, environment):
    with log.open("a") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | environment, cwd=log.parent
        )
    try:
        yield process
    finally:
        process.kill()  # SeaweedFS takes 30 s to stop when it is asked
        process.wait()


class S3Server(ExitStack):
    """SeaweedFS. `close` kills it, and `start` brings it back with its ports and data."""

    key, secret = "dummy-access-key", "dummy-secret-key"

    def __init__(self, folder):
        super().__init__()
        s3fs = pytest.importorskip("s3fs", reason="needs the s3 extra")
        parts = ("s3", "master", "volume", "filer")
        flags = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = free_ports(len(flags))
        self.port, self.log = ports[0], folder / "log"
        self.command = [
            *(program("weed", "conda-forge's seaweedfs"), "server", "-s3", f"-dir={folder}"),
            *(f"-{flag}={LOOPBACK}" for flag in ("ip", "ip.bind", "s3.ip.bind")),
            *(f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
            *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.raftHashicorp"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
        ]
        endpoint = f"http://{LOOPBACK}:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.files = s3fs.S3FileSystem(
            endpoint_url=endpoint, key=self.key, secret=self.secret, use_listings_cache=False
        )

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def start(self):
        process = self.enter_context(running(self.command, self.log, self.environment))
        wait_until(lambda: self.port in [one.port for one in listeners(process)], self.log)
        wait_until(self._stores, self.log)
        assert_on_loopback(process)

    def _stores(self):
        with suppress(OSError):
            self.files.makedirs("cohorts", exist_ok=True)
            self.files.pipe_file("cohorts/ready", b"ready")
            return True
        return False


@contextmanager
def slurm_node(folder):
    munged, controller, node, sinfo = (
        program(name, "Debian's munge, slurmctld, slurmd and slurm-client")
        for name in ("munged", "slurmctld", "slurmd", "sinfo")
    )
    if os.geteuid():
        pytest.skip("needs root, to start Slurm's daemons")
    host, ports, log = socket.gethostname().split(".")[0], free_ports(2), folder / "log"
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost={host}({LOOPBACK})
        SlurmctldPort={ports[0]}
        SlurmdPort={ports[1]}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        AuthInfo=socket={folder}/munge
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/controller.pid
        SlurmdPidFile={folder}/node.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        MailProg=/bin/true
        SlurmdParameters=config_overrides
        SelectType=select/cons_tres
        ReturnToService=2
        NodeName={host} NodeAddr={LOOPBACK} CPUs=2 RealMemory=8192
        PartitionName=test Nodes=ALL Default=YES State=UP
    """)
    environment = {"SLURM_CONF": str(folder / "slurm.conf")}

    def ask(*command):
        asked = subprocess.run(command, env=os.environ | environment, capture_output=True)
        return asked.stdout.strip()

    files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
    munge = [munged, "--foreground", "--force", *(f"--{k}={folder / v}" for k, v in files.items())]
    with ExitStack() as stack:
        stack.enter_context(running(munge, log, environment))
        wait_until((folder / "munge").exists, log)
        daemons = [
            stack.enter_context(running([one, "-D"], log, environment))
            for one in (controller, node)
        ]
        wait_until(lambda: ask(sinfo, "--noheader", "--format=%t") == b"idle", log, 30)
        for daemon in daemons:
            assert_on_loopback(daemon)
        try:
            yield environment
        finally:
            ask("scancel", "--partition=test")
            wait_until(lambda: not ask("squeue", "--noheader"), log)
