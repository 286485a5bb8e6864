"""A cluster with default settings, used through Chromium."""

import os
import re
from pathlib import Path

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from distalign.cluster.connect import joined
from distalign.cluster.events import EventWriter
from distalign.phantoms import kicking_fetus
from distalign.store.claim import Claim, locked
from distalign.store.location import Location
from tests.cluster.jobs_page import (
    LONG,
    ends_as,
    fill_in,
    opened_report,
    said_of,
    submit,
    submitted,
)
from tests.conftest import LAPTOP
from tests.scans import dicom, nifti, tiny
from tests.viewing import drawn

SUBJECTS = 6  # of the slow cohort


@pytest.fixture(scope="module")
def server(start_cluster, root, tmp_path_factory):
    return start_cluster(root, tmp_path_factory.mktemp("jobs"), "--workers", 1)


@pytest.fixture
def tab(server, page):
    page.goto(server.link)
    assert "token" not in page.url
    return page


@pytest.fixture(scope="module")
def scans(root, tmp_path_factory):
    """Two patients' folders, one of them with nothing but empty files; and a way out."""
    dicom(root / "scans/Ann")
    nifti(root / "scans/lone.nii")
    (root / "scans/Bob").mkdir()
    for number in range(175):
        (root / f"scans/Bob/{number}.dcm").touch()
    (root / "papers").mkdir()
    (root / "papers/elsewhere").symlink_to(tmp_path_factory.mktemp("outside"))
    (root / "papers/broken").symlink_to("nowhere")
    (root / "papers/notes.txt").write_text("notes")


def entries(tab):
    return tab.locator("[role=listbox]:visible [role=option]")


def entry(tab, name):
    return entries(tab).filter(has=tab.get_by_text(name, exact=True))


@pytest.mark.usefixtures("scans")
def test_paths_are_browsed_and_completed_and_an_output_is_proposed(tab, root):
    field = tab.locator("[name=input]")
    field.click()
    for name, mark in {"cohort.zarr": "Zarr store", "scans": "scans", "papers": "folder"}.items():
        expect(entry(tab, name).locator("span").last).to_have_text(mark)
    entry(tab, "papers").click()
    expect(entries(tab)).to_have_text(["..up", "broken", "notes.txt"])
    entry(tab, "..").click()
    entry(tab, "scans").first.click()
    expect(entries(tab)).to_have_text(["..up", "Annscans", "Bobfolder", "lone.niiscan"])

    entry(tab, "Ann").click()
    expect(tab.locator("[name=output]")).to_have_value("scans/results.zarr")

    field.fill("COH")
    expect(entries(tab)).to_have_count(1)
    field.press("ArrowDown")
    field.press("Enter")
    expect(field).to_have_value("cohort.zarr")
    expect(tab.locator("[name=output]")).to_have_value("cohort-results.zarr")
    tab.select_option("[name=command]", "model")
    expect(tab.locator("[name=output]")).to_have_value("cohort-model.zarr")
    tab.fill("[name=output]", "mine.zarr")
    field.fill(f"{root.parent}/")
    expect(entries(tab)).to_have_text([f"{root}root"])
    expect(said_of(tab, "input")).to_contain_text("outside the roots")
    expect(tab.locator("[name=output]")).to_have_value("mine.zarr")


def test_mistakes_are_caught_before_submit_in_the_forms_words(tab, server):
    before = server.get("list")["jobs"]
    button = tab.get_by_role("button", name="Submit")
    assert button.bounding_box()["y"] + button.bounding_box()["height"] < LAPTOP["height"]
    fill_in(tab, "stack", input="cohrt.zarr")
    expect(said_of(tab, "input")).to_contain_text("cohrt.zarr does not exist")
    button.click()
    expect(tab.locator("#refused")).to_contain_text("Not submitted")
    fill_in(tab, "stack", input="cohort.zarr", output="cohort.zarr/x.zarr")
    expect(said_of(tab, "output")).to_contain_text("inside the store")
    tab.fill("[name=output]", "")
    expect(said_of(tab, "output")).to_have_text("give an output, such as results.zarr")
    fill_in(tab, "stack", input="cohort.zarr", signal_rate="50")
    expect(said_of(tab, "set.signal_rate")).to_contain_text("“Signal rate” has no effect")
    expect(tab.locator("#particular")).to_be_hidden()
    tab.select_option("[name='set.method']", "wks")
    tab.get_by_text("Settings of this method").click()
    expect(tab.get_by_label("Wave sigma")).to_be_visible()
    assert server.get("list")["jobs"] == before


def test_a_stack_is_judged_and_followed_by_each_next_step(tab, root, phantom):
    submit(tab, "stack", input="cohort.zarr", output="<b>$(out).zarr")
    ends_as(tab, "failed")
    first = tab.url
    expect(tab.locator("#title")).to_have_text("stack <b>$(out).zarr")
    expect(tab.locator("#subjects .verdict")).to_have_text(["error", "good"])
    report = opened_report(tab)
    report.locator("#table").get_by_role("link", name="sound").click()
    drawn(report)
    assert report.evaluate("origin") == "null"
    report.reload()
    expect(report.locator("h2")).to_have_text("sound")
    report.close()
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download table").click()
    assert Path(download.value.path()).read_bytes() == (root / "<b>$(out).csv").read_bytes()

    expect(tab.locator("#next button")).to_have_text(["Model", "Align", "Export"])
    tab.get_by_role("button", name="Model").click()
    expect(tab.locator("[name=input]")).to_have_value(str(root / "cohort.zarr"))
    tab.get_by_label("Spacing").fill("8")
    tab.get_by_label("Subjects").fill("sound")
    submitted(tab)
    # The model need not be there yet.
    (root / "p.csv").write_text("x,y,z\n{},{},{}".format(*phantom.lesion_path(0)))
    modelling = tab.url
    tab.get_by_role("button", name="Track").click()
    tab.get_by_label("Points").fill("p.csv")
    expect(said_of(tab, "input")).to_contain_text("will wait")
    submitted(tab)
    ends_as(tab, "done")
    report = opened_report(tab)
    expect(report.locator("h2").last).to_have_text("point 1")
    drawn(report)
    tab.goto(modelling)
    drawn(opened_report(tab))

    # A refused job has no report, though one lies beside its output.
    submit(tab, "stack", input="cohort.zarr", output="<b>$(out).zarr", bins="4")
    ends_as(tab, "failed")
    expect(tab.locator("#standing")).to_contain_text("redo all of its subjects with “Overwrite”")
    expect(tab.locator("#report")).to_have_count(0)
    assert tab.request.get(tab.url.replace("#", "/") + "/report").status == 404

    tab.get_by_role("button", name="Edit as a new job").click()
    tab.get_by_label("Overwrite").check()
    tab.get_by_label("Dry run").check()
    submitted(tab)
    expect(tab.locator("#standing")).to_contain_text("dry run")
    expect(tab.locator("#subjects .verdict")).to_have_text(["error", "to do"], timeout=LONG)
    expect(tab.locator("#jobs tr").first).to_contain_text("dry run: stack")
    expect(tab.locator("#report")).to_have_count(0)
    tab.get_by_role("button", name="Run it").click()
    submitted(tab)
    ends_as(tab, "failed")
    expect(opened_report(tab).locator("#settings")).to_contain_text("bins: 4")
    tab.goto(first)
    expect(tab.locator("#standing")).to_contain_text("replaced by a later run")
    expect(tab.locator("#report")).to_have_count(0)
    assert tab.request.get(first.replace("#", "/") + "/report").status == 404


def test_the_other_verbs_are_run_and_judged(tab, root):
    fetus = kicking_fetus(patches=16, size=32, window=20, poses=2).dataset
    fetus.to_zarr(root / "patches.zarr", group="fetus", consolidated=False)
    breath = np.sin(np.arange(120) / 3.1)[:, None] * [1, 2, 3]
    for seed, name in enumerate(("mr 1.csv", "pet.csv")):
        noise = np.random.default_rng(seed).normal(0, 0.02, breath.shape)
        np.savetxt(root / name, breath + noise, delimiter=",")

    fill_in(tab, "align", input="mr 1.csv")
    tab.get_by_role("link", name="Add another input").click()
    tab.keyboard.type("pet.csv")
    tab.keyboard.press("Escape")
    aligning = submitted(tab)
    submit(tab, "fuse", input="patches.zarr", method="average")
    submit(tab, "report", input="patches-fused.zarr")
    ends_as(tab, "done")
    drawn(opened_report(tab))
    tab.goto(aligning)
    ends_as(tab, "done")
    report = opened_report(tab)
    report.locator("#table").get_by_role("link", name="pet").click()
    expect(report.locator("h3").first).to_have_text("Signal")


@pytest.mark.usefixtures("scans")
def test_a_failed_folder_comes_first_and_is_found_by_its_name(tab, root):
    submit(tab, "import", input="scans", output="imported.zarr")
    ends_as(tab, "failed")
    rows = tab.locator("#subjects tr")
    expect(rows.first).to_contain_text(re.compile("scans/Bob.*error.*no readable scan"))
    expect(tab.locator("#notes summary")).to_have_text([re.compile("175 notes: left out")])
    assert rows.first.bounding_box()["y"] < LAPTOP["height"]
    assert rows.last.bounding_box()["y"] < tab.locator("#notes").bounding_box()["y"]

    # The folders are known too where the input is the imported store.
    tab.get_by_role("button", name="Stack").click()
    submitted(tab)
    ends_as(tab, "failed")
    tab.get_by_label("Find").fill("ann")
    expect(rows).to_have_text([re.compile("^sub-.*scans/Ann")])
    assert "scans/Ann" not in (root / "imported-results.html").read_text()


@pytest.fixture(scope="module")
def slow(root):
    """A cohort that takes long enough to be interrupted."""
    for number in range(SUBJECTS):
        tiny(number + 1).to_zarr(
            root / "slow.zarr", mode="a", group=f"s{number}", consolidated=False
        )


@pytest.mark.usefixtures("slow")
def test_an_export_waits_for_its_input_and_a_retry_keeps_what_was_finished(tab, root, server):
    def results():
        return {
            file: file.stat().st_mtime_ns for file in root.glob("slow-results.zarr/s*/zarr.json")
        }

    with joined(server.addresses[0]) as client:
        client.wait_for_workers(1, timeout=60)
        (worker,) = map(psutil.Process, client.run(os.getpid).values())
    worker.suspend()  # so that the first job cannot end before the second is seen to wait
    try:
        stacking = submit(tab, "stack", input="slow.zarr")
        tab.get_by_role("button", name="Export").click()
        exporting = submitted(tab)
        expect(tab.locator("#standing")).to_contain_text("It waits for stack slow-results.zarr")
    finally:
        worker.resume()
    tab.goto(stacking)
    expect(tab.locator("#counts .good, #counts .doubtful").first).to_be_visible(timeout=LONG)
    tab.goto(exporting)
    expect(tab.locator("#title")).to_contain_text("export")
    ends_as(tab, "done")
    assert len(list(root.glob("slow-results-export/*/volumes.nii.gz"))) == SUBJECTS

    first = results()
    tab.goto(stacking)
    tab.get_by_role("button", name="Edit as a new job").click()
    tab.get_by_label("Overwrite").check()
    stacking = submitted(tab)
    export = server.post("form", command="export", input="slow-results.zarr", output="never")
    server.until(lambda: len(results().items() - first.items()) >= 2)
    tab.click("#cancel")
    ends_as(tab, "cancelled")
    assert "stack job that writes its input was cancelled" in server.ended(export)["reason"]
    finished = tab.locator("#subjects tr", has_not=tab.locator(".stopped")).count()
    second = results()
    assert 0 < finished < SUBJECTS
    tab.click("#retry")
    tab.wait_for_url(lambda url: url != stacking)
    ends_as(tab, "done")
    expect(tab.locator("#subjects").get_by_text("from an earlier run")).to_have_count(finished)
    assert len(results().items() & second.items()) == finished
    assert not results().items() & first.items()


@pytest.mark.usefixtures("slow")
def test_a_job_waits_for_a_run_that_is_no_job_and_says_why_it_was_killed(tab, root, server):
    store = Location.of(root / "slow.zarr")
    Claim(store).take()
    try:
        with locked(store):
            submit(tab, "stack", input="slow.zarr", output="killed.zarr")
            expect(tab.locator("#notes")).to_contain_text("waiting for the run", timeout=LONG)
            job = tab.url.partition("#")[2]
            (process,) = (one for one in server.process.children() if job in one.cmdline()[-1])
            process.kill()
    finally:
        Claim(store).give_up()
    ends_as(tab, "interrupted")
    expect(tab.locator("#standing")).to_contain_text(re.compile("signal 9.*memory"))
    expect(tab.locator("#log pre")).to_be_visible()
    expect(tab.locator("#log pre")).to_contain_text(f"process {process.pid} started")


def test_a_double_click_makes_one_job(tab, server):
    before = len(server.get("list")["jobs"])
    fill_in(tab, "stack", input="cohort.zarr")
    tab.get_by_label("Dry run").check()
    tab.locator("#submitting button").dblclick()
    tab.click("#cancel")
    ends_as(tab, "cancelled")
    assert len(server.get("list")["jobs"]) == before + 1


def test_a_phone_needs_no_sideways_scrolling(tab, server):
    tab.set_viewport_size({"width": 375, "height": 700})
    expect(tab.get_by_role("button", name="Submit")).to_be_in_viewport()
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_dasks_pages_work_and_link_to_jobs(server, page):
    with page.expect_websocket() as opened:
        page.goto(server.link.replace("/jobs?", "/workers?"))
    opened.value.wait_for_event("framereceived")
    page.click("a[href=jobs]")
    expect(page.locator("#form")).to_be_visible()


STACK = {"command": "stack", "input": "cohort.zarr", "output": "refused.zarr"}


@pytest.mark.parametrize(
    "path",
    ["/", "/jobs", "/jobs?token=wrong", "/jobs/list", "/jobs/browse", "/status/ws", "/metrics"],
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


@pytest.mark.usefixtures("scans")
def test_a_link_out_of_an_input_folder_stops_the_job(server):
    job = server.ended(server.post("form", **{**STACK, "input": "papers"}))
    assert job["state"] == "failed"
    assert "outside the roots" in job["refusal"]


def test_a_large_reports_pictures_are_served_to_it_alone(tab, server, root, run, monkeypatch):
    monkeypatch.setattr("distalign.reporting.cohort.MOST_BYTES", 0)
    nifti("a.nii")
    assert run(f"stack a.nii -o {root}/large.zarr")[0] == 0
    # As if this job had written that report.
    job = server.ended(
        server.post("form", command="report", input="large.zarr", output="small.html")
    )
    log = next(root.parent.glob(f"jobs*/{job['id']}/events.jsonl"))
    report = root / "large.html"
    EventWriter(log).wrote("report", Location.of(report), report.read_bytes())

    tab.goto(f"{server.base}/jobs#{job['id']}")
    drawn(page := opened_report(tab))
    (file,) = (root / "large.report-pictures").iterdir()
    folder = f"/jobs/{job['id']}/" + page.get_attribute("meta[name=pictures]", "content")
    assert server.request(f"{folder}/{file.name}", headers={})[0] == 200
    assert server.request(f"{folder}0/{file.name}", headers={})[0] == 403
    file.write_text(file.read_text() + "; alert(1)")
    assert server.request(f"{folder}/{file.name}", headers={})[0] == 404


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
