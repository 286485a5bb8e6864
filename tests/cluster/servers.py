"""Fixtures that start real clusters with a Jobs page."""

import json
import os
import re
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import psutil
import pytest

from tests.forking import forked_module


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


class Server:
    """A scheduler in a process of its own, and a script's view of its Jobs page."""

    until = staticmethod(until)

    def __init__(self, log, arguments, environment):
        self.log, self.context = log, None
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("DISTALIGN_")}
        self._forked = forked_module(log, *arguments, environment=inherited | environment)
        self.process = psutil.Process(self._forked.pid)
        pattern = r"Jobs page: ((\S+)/jobs\?token=(\S+))\n"
        until(lambda: re.search(pattern, log.read_text()) or not self._forked.is_alive())
        found = re.search(pattern, log.read_text())
        assert found, log.read_text()
        self.link, self.base, token = found.groups()
        self.addresses = re.findall(r"(?:Scheduler|clients and workers): (\S+)", log.read_text())
        self.token = environment.get("DISTALIGN_TOKEN", token)

    def request(self, path, fields=None, headers=None):
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        body = None if fields is None else urlencode(fields).encode()
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=self.context))
        try:
            with opener.open(Request(self.base + path, body, headers), timeout=30) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def get(self, path):
        return json.loads(self.request(f"/jobs/{path}")[1])

    def post(self, path, **fields):
        return json.loads(
            self.request(f"/jobs/{path}", {"_xsrf": self.get("form")["xsrf"], **fields})[1]
        )

    def ended(self, job, seconds=60):
        return until(lambda: (now := self.get(job["id"]))["ended"] and now, seconds)

    def stop(self):
        if self._forked.is_alive():
            children = self.process.children(recursive=True)
            self.process.terminate()
            for process in psutil.wait_procs([self.process, *children], 20)[1]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    servers = []

    def start(*arguments, **environment):
        folder = tmp_path_factory.mktemp("server")
        server = Server(folder / "log", arguments, {"XDG_STATE_HOME": str(folder)} | environment)
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def start_cluster(start):
    def start_cluster(root, jobs, *more):
        ports = ["--port", 0, "--dashboard-port", 0]
        return start("distalign", "cluster", "--root", root, "--jobs", jobs, *ports, *more)

    return start_cluster
