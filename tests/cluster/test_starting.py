"""Other ways to start: with TLS, by the preload, and after a crash."""

import json
import ssl

import psutil
import pytest
from playwright.sync_api import expect

from distalign.cluster.child import GRACE
from tests.cluster.jobs_page import LONG, ends_as, opened_report, submit
from tests.deploy.services import free_ports
from tests.viewing import drawn

STACK = {"command": "stack", "input": "cohort.zarr"}


def test_a_wider_host_needs_tls(cli, tmp_path):
    status, _, errors = cli("cluster", "--root", tmp_path, "--host", "cluster.invalid")
    assert status == 2
    assert "--tls" in errors


@pytest.mark.usefixtures("sound_tls")
def test_tls_serves_clients_workers_and_jobs(cli, start_cluster, root, tmp_path, page):
    tls, file = tmp_path / "tls", tmp_path / "scheduler.json"
    assert cli("certificates", tls)[0] == 0
    assert cli("certificates", tls)[0] == 2
    assert (tls / "key.pem").stat().st_mode & 0o077 == 0
    options = ["--workers", 1, "--tls", tls, "--scheduler-file", file]
    server = start_cluster(root, tmp_path / "jobs", *options)
    server.context = ssl.create_default_context(cafile=tls / "ca.pem")
    assert server.base.startswith("https://")
    assert json.loads(file.read_text())["address"].startswith("tls://")
    page.goto(server.link)
    submit(page, "stack", input="cohort.zarr", output="by-page.zarr", subjects="sound")
    stack = ["stack", root / "cohort.zarr", "-o", root / "tls.zarr", "--scheduler-file", file]
    assert "add --tls" in cli(*stack)[2]
    assert "sound: good" in cli(*stack, "--tls", tls)[1]
    ends_as(page, "done")
    drawn(opened_report(page))
    assert server.get("list")["workers"] == 1
    assert cli("certificates", tmp_path / "other")[0] == 0
    status, _, errors = cli(*stack, "--tls", tmp_path / "other")
    assert status == 2
    assert "--tls" not in errors
    server.stop()
    assert "Traceback" not in server.log.read_text()


def test_an_open_page_outlives_a_restart_of_its_cluster(start_cluster, root, tmp_path, page):
    same_port = "--dashboard-port", *free_ports(1)
    server = start_cluster(root, tmp_path, "--workers", 0, *same_port)
    page.goto(server.link)
    submit(page, "stack", input="cohort.zarr", output="restarted.zarr", subjects="sound")
    expect(page.locator("#notes")).to_contain_text("waiting for workers", timeout=LONG)
    expect(page.locator("#share")).to_be_visible()
    server.stop()
    expect(page.locator("#offline")).to_contain_text("The cluster does not answer")
    expect(page.locator("#state")).not_to_have_text("running")
    expect(page.locator("progress:visible")).to_have_count(0)

    server = start_cluster(root, tmp_path, "--workers", 1, *same_port)
    expect(page.locator("#offline")).to_contain_text("Open the link that it printed")
    page.context.new_page().goto(server.link)
    expect(page.locator("#state")).to_have_text("interrupted")
    expect(page.locator("#standing")).to_contain_text("The cluster stopped")
    expect(page.locator("#offline")).to_be_hidden()
    page.click("#retry")
    expect(page.locator("#state")).to_have_text("done", timeout=LONG)
    server.stop()


def test_jobs_queue_end_with_a_preloaded_scheduler_and_stay_listed(start, root, tmp_path):
    def scheduler(protocol):
        return start(
            *("dask", "scheduler", "--preload", "distalign.cluster.preload"),
            *("--protocol", protocol, "--host", "127.0.0.1", "--port", 0),
            *("--dashboard-address", "127.0.0.1:0", "--dashboard-prefix", "lab"),
            DISTALIGN_ROOTS=f"{root};s3://bucket/study",
            DISTALIGN_JOBS=str(tmp_path),
            DISTALIGN_TOKEN="a-chosen-token",
        )

    def states():
        return [job["state"] for job in server.get("list")["jobs"]]

    server = scheduler("tcp")
    server.until(lambda: "has no TLS" in server.log.read_text())
    assert server.base.endswith("/lab")
    assert server.token not in server.log.read_text()
    assert server.request("/status", headers={})[0] == 403
    assert server.request("/health", headers={})[0] == 200
    jobs = [server.post("form", **STACK, output=f"{n}.zarr") for n in range(4)]
    server.post(f"{jobs[3]['id']}/cancel")
    server.until(lambda: states() == ["cancelled", "queued", "running", "running"])
    server.until(lambda: server.get(jobs[0]["id"])["tally"])  # with no workers, it stays there
    assert (tmp_path / jobs[0]["id"]).stat().st_mode & 0o077 == 0
    children = server.process.children()
    assert len(children) == 2
    server.process.kill()

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    server.until(lambda: all(map(gone, children)), 30)
    server = scheduler("distalign")
    assert states() == ["cancelled", *["interrupted"] * 3]
    again = server.post(f"{jobs[0]['id']}/retry")
    assert again["order"] == jobs[0]["order"]
    server.until(lambda: server.get(again["id"])["tally"])
    server.post(f"{again['id']}/cancel")
    server.until(lambda: states()[0] == "cancelled", GRACE - 2)  # it stops without being killed
    assert not server.process.children()
