"""A cluster with default settings, used through Chromium and by a script."""

import psutil
import pytest
from playwright.sync_api import expect

STACK = {"command": "stack", "input": "cohort.zarr", "output": "refused.zarr"}


@pytest.fixture(scope="module")
def server(start_cluster, root, tmp_path_factory):
    return start_cluster(root, tmp_path_factory.mktemp("jobs"), "--workers", 1)


def submit(page, output):
    page.click("#new")
    page.fill("[name=input]", "cohort.zarr")
    page.fill("[name=output]", output)
    page.click("text=Submit")


def test_a_job_is_submitted_watched_and_its_report_opened(server, page, tmp_path):
    page.goto(server.link)
    assert "token" not in page.url
    expect(page.locator("[name='set.wave_sigma']")).to_be_hidden()
    page.select_option("[name='set.method']", "wks")
    page.fill("[name='set.wave_sigma']", "0.7")
    page.screenshot(path=tmp_path / "form.png")
    page.select_option("[name='set.method']", "auto")
    submit(page, "../out.zarr")
    expect(page.locator("#problem")).to_contain_text("outside the roots")
    submit(page, "<b>$(out).zarr")
    expect(page.locator("#state")).to_have_text("failed", timeout=90_000)
    expect(page.locator("#title")).to_have_text("stack <b>$(out).zarr")
    expect(page.locator("#subjects .verdict")).to_have_text(["error", "good"])
    page.screenshot(path=tmp_path / "job.png")
    with page.context.expect_page() as opened:
        page.click("#report")
    expect(opened.value.locator("tbody")).to_contain_text("sound")
    opened.value.click("tbody >> text=sound")
    expect(opened.value.locator("canvas").first).to_be_visible()
    assert opened.value.evaluate("origin") == "null"


def test_a_model_is_fitted_and_tracked_by_jobs(server, root, page, phantom):
    (root / "p.csv").write_text("x,y,z\n{},{},{}".format(*phantom.lesion_path(0)))
    fields = {"command": "model", "input": "cohort.zarr", "output": "m.zarr", "set.spacing": "8"}
    server.ended(server.post("form", **fields, **{"set.subjects": "sound"}), 150)
    page.goto(server.link)
    page.click("#new")
    page.select_option("[name=command]", "track")
    for name, text in {"input": "m.zarr", "output": "tracks", "set.points": "p.csv"}.items():
        page.fill(f"[name='{name}']", text)
    page.fill("[name='set.subjects']", "sound")
    page.click("text=Submit")
    expect(page.locator("#state")).to_have_text("done", timeout=90_000)
    with page.context.expect_page() as opened:
        page.click("#report")
    expect(opened.value.locator("h2").last).to_have_text("point 1")


def test_a_job_is_cancelled_and_retried(server, page):
    page.goto(server.link)
    submit(page, "cancelled.zarr")
    page.click("#cancel")
    expect(page.locator("#state")).to_have_text("cancelled", timeout=20_000)
    page.click("#retry")
    expect(page.locator("#state")).to_have_text("running")
    page.click("#cancel")
    expect(page.locator("#jobs .cancelled")).to_have_count(2, timeout=20_000)


def test_dasks_pages_work_and_link_to_jobs(server, page):
    with page.expect_websocket() as opened:
        page.goto(server.link.replace("/jobs?", "/workers?"))
    opened.value.wait_for_event("framereceived")
    page.click("a[href=jobs]")
    expect(page.locator("#form")).to_be_visible()


@pytest.mark.parametrize(
    "path", ["/", "/jobs", "/jobs?token=wrong", "/jobs/list", "/status", "/status/ws", "/metrics"]
)
def test_nothing_is_served_without_the_token(server, path):
    status, text = server.request(path, headers={})
    assert status == 403
    assert "needs its token" in text


def test_forms_need_the_token_and_the_xsrf_field(server):
    before = server.get("list")["jobs"]
    assert server.request("/jobs/form", STACK)[0] == 403
    assert server.request("/jobs/form", {**STACK, "_xsrf": "wrong"})[0] == 403
    assert (
        server.request("/jobs/form", {**STACK, "_xsrf": server.get("form")["xsrf"]}, {})[0] == 403
    )
    assert server.get("list")["jobs"] == before


def test_a_link_out_of_an_input_folder_stops_the_job(server, root, tmp_path):
    (root / "scans").mkdir()
    (root / "scans/link").symlink_to(tmp_path)
    job = server.ended(server.post("form", **{**STACK, "input": "scans"}))
    assert job["state"] == "failed"
    assert "outside the roots" in job["notes"][0]
    (root / "refused.html").write_text("<p>not a report")
    assert server.request(f"/jobs/{job['id']}/report")[0] == 404


def test_no_listener_is_off_loopback(server):
    server.until(lambda: server.get("list")["workers"])
    hosts = [
        connection.laddr.ip
        for process in [server.process, *server.process.children(recursive=True)]
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(hosts) >= 3  # the scheduler's two, and the worker's HTTP port
    assert set(hosts) == {"127.0.0.1"}
