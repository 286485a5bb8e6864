"""The report as a whole, in Chromium: its cohort, its address, its keys and its print."""

import re
import shutil
import subprocess
from datetime import datetime

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

import distalign
from distalign.cli import main
from distalign.reporting import cohort
from tests.scans import nifti, tiny
from tests.viewing import drawn

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")

MARKUP = '<img src=x onerror="window.hit=1"><!--<script>$rows & \'é#%'


@pytest.fixture(scope="module")
def report(phantom, tmp_path_factory):
    """The address of one with two good subjects, a failed one and one with no result."""
    folder, subject = tmp_path_factory.mktemp("report"), phantom.dataset
    noise = np.random.default_rng(0).normal(100, 5, subject["image"].shape)
    subjects = {
        MARKUP: subject,
        "v2": subject.isel(frame=slice(20)),
        "v9": subject.assign(image=subject["image"].copy(data=noise)),
        "v10": subject.isel(frame=[0]),
    }
    for name, one in subjects.items():
        one.to_zarr(folder / "cohort.zarr", group=name, mode="a", consolidated=False)
    command = [
        "stack",
        f"{folder}/cohort.zarr",
        "-o",
        f"{folder}/study.zarr",
        "--exclude-first",
        "1",
    ]
    assert main(command) == 1
    return (folder / "study.html").as_uri()


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """The report of 600 subjects, of which the first three have pictures, in its folder."""
    result = distalign.stack(tiny()).compute()
    subjects = {f"s{number}": result for number in range(600)}
    target, draw = tmp_path_factory.mktemp("many") / "many.html", cohort._draw

    def draw_few(panel, folder, share, name, member):
        if name in ("s0", "s1", "s599"):
            return draw(panel, folder, 0, name, member)
        return cohort.Outcome("done", "", value=cohort._Drawn(None))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cohort, "_draw", draw_few)
        distalign.report(subjects, target)
    return target


def column(page, number):
    return page.locator(f"#table td:nth-child({number})")


def test_it_opens_at_the_cohort_with_the_run_and_its_warnings(page, report):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report)
    expect(page.locator("h1")).to_have_text("study.zarr")
    stored, version = re.fullmatch(
        "Stored (.*) · distalign (.*)", page.inner_text("#made")
    ).groups()
    assert abs(datetime.now() - datetime.fromisoformat(stored)).total_seconds() < 3600
    assert version == distalign.__version__
    expect(page.locator("#settings")).to_contain_text("method: auto")
    expect(page.locator("#settings b")).to_have_text(["exclude first: 1"])
    warnings = page.locator("#warnings .notice")
    expect(warnings).to_contain_text(["with no result: v10", "do not measure on their results: v9"])
    assert warnings.last.bounding_box()["y"] < page.locator("#table").bounding_box()["y"]
    warnings.last.get_by_role("link").click()
    expect(page.locator("#subject .notice").first).to_contain_text("no motion")
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []


def test_the_table_is_in_natural_order_and_sorts_by_any_measure(page, report):
    page.goto(report)
    expect(column(page, 1)).to_have_text([MARKUP, "v2", "v9", "v10"])
    page.get_by_role("button", name="verdict").click()
    expect(column(page, 2)).to_have_text(["error", "failed", "good", "good"])
    frames = page.locator("#table th").all_inner_texts().index("frames") + 1
    for order in (["160", "240", "240", ""], ["240", "240", "160", ""]):
        page.locator("#table th button").nth(frames - 1).click()
        expect(column(page, frames)).to_have_text(order)
    page.get_by_label("Filter the table").fill("FAILED")
    expect(column(page, 1)).to_have_text(["v9"])


def test_the_address_names_the_subject(page, report):
    page.goto(report)
    column(page, 1).first.get_by_role("link").click()
    page.reload()
    expect(page.locator("h2")).to_have_text(MARKUP)
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("h2")).to_have_text(MARKUP)
    assert other.evaluate("window.hit") is None
    page.go_back()
    expect(page.locator("#table")).to_be_visible()
    page.goto(f"{report}#subject=nobody")
    expect(page.locator("#unknown")).to_contain_text("no subject “nobody”")


def test_tab_leads_to_play_and_arrows_to_other_subjects(page, report):
    page.goto(report)
    page.locator("#list a", has_text="v9").wait_for(state="attached")
    column(page, 2).nth(2).click()
    drawn(page)
    page.keyboard.press("Tab")
    expect(page.locator(".play")).to_be_focused()

    page.locator("#list a", has_text="v9").click()
    page.keyboard.press("ArrowDown")
    expect(page.locator("h2")).to_have_text(MARKUP)
    drawn(page)
    page.keyboard.press("Tab")
    expect(page.locator(".play")).to_be_focused()
    page.keyboard.press("Space")
    expect(page.locator(".play")).to_have_text("Play")
    expect(page.locator("h2")).to_have_text(MARKUP)


def test_a_phone_needs_no_sideways_scrolling(page, report):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(report)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.goto(f"{report}#subject=v2")
    assert drawn(page).locator("canvas").first.bounding_box()["width"] > 150
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_large_cohort_has_every_row_and_loads_pictures_when_asked(page, many):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(many.as_uri())
    page.get_by_role("button", name="subject").click()
    expect(column(page, 1).first).to_have_text("s599")
    expect(column(page, 3).first).to_have_text(re.compile(r"\d\.\d"))
    column(page, 1).last.scroll_into_view_if_needed()
    expect(column(page, 1)).to_have_count(600)
    assert not [url for url in requests if "report-pictures" in url]
    column(page, 1).first.click()
    drawn(page)
    assert len([url for url in requests if "report-pictures" in url]) == 1


def test_a_report_without_its_folder_says_so(page, many, tmp_path):
    shutil.copy(many, tmp_path / "sent.html")
    page.goto((tmp_path / "sent.html").as_uri() + "#subject=s1")
    expect(page.locator("#subject")).to_contain_text("in the folder many.report-pictures")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler's programs on the PATH")
def test_print_has_every_row_in_true_proportions_and_dark_on_white(page, many, tmp_path):
    page.goto(many.as_uri() + "#subject=s1")
    canvas = drawn(page).locator("canvas").first
    page.pdf(path=tmp_path / "a.pdf")

    def poppler(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    text = poppler("pdftotext", "-layout", "a.pdf", "-")
    assert set(re.findall(r"^\W*s(\d+) ", text, re.MULTILINE)) == set(map(str, range(600)))
    images = [line.split() for line in poppler("pdfimages", "-list", "a.pdf").splitlines()[2:]]
    assert len(images) >= 6
    for *_, x_ppi, y_ppi, _size, _ratio in images:
        assert int(x_ppi) == pytest.approx(int(y_ppi), rel=0.01)
    poppler("pdftoppm", "-gray", "-r", "200", "-f", "6", "-singlefile", "a.pdf", "rows")
    rows = cv2.imread(str(tmp_path / "rows.pgm"), cv2.IMREAD_GRAYSCALE)
    assert np.median(rows) == 255
    assert np.quantile(rows[rows < 255], 0.05) < 30
    expect(canvas).to_be_visible()


def test_the_folder_keeps_only_current_pictures_and_is_taken_for_no_scan(
    run, monkeypatch, tmp_path
):
    def files():
        return {file.name: file.stat().st_mtime_ns for file in folder.iterdir()}

    monkeypatch.setattr(cohort, "MOST_BYTES", 0)
    folder = tmp_path / "in/r.report-pictures"
    for mark, name in enumerate("ab", 1):
        nifti(f"in/{name}/{name}.nii", mark)
    assert run("stack in -o in/r.zarr")[0] == 0
    (folder / "mine.js").write_text("mine")
    before = files()
    assert len(before) == 3
    assert run("stack in -o in/r.zarr")[0] == 0
    assert files() == before
    nifti("in/b/b.nii", 3)
    assert run("stack in -o in/r.zarr")[0] == 0
    assert (len(files()), len(files().items() & before.items())) == (3, 2)
    monkeypatch.undo()
    assert run(f"report {tmp_path}/in/r.zarr -o {tmp_path}/in/r.html")[0] == 0
    assert list(files()) == ["mine.js"]


def test_only_our_own_report_is_replaced(cli, write_cohort, tmp_path):
    results, report = tmp_path / "results.zarr", tmp_path / "results.html"
    report.write_text("my own page")
    status, _, err = cli("stack", write_cohort({"a": tiny()}), "-o", results)
    assert (status, "no report was written" in err) == (0, True)
    assert cli("report", results, "-o", report)[0] == 2
    assert report.read_text() == "my own page"
    report.unlink()
    assert [cli("report", results, "-o", report)[0] for _ in range(2)] == [0, 0]


def test_an_error_about_a_file_has_its_reason_and_no_path(page, cli, phantom, tmp_path):
    from tests.formats.dicom_files import write_series

    folder = tmp_path / "Surname, Given: 1970"
    write_series(folder, phantom.dataset["image"].values[:3, :5], phantom.affine)
    file = next(path for path in folder.rglob("*") if path.is_file())
    file = file.rename(file.with_name("Given Surname 1.dcm"))
    file.write_bytes(file.read_bytes()[:-100])
    status, _, err = cli("stack", folder, "-o", tmp_path / "results.zarr")
    assert (status, file.name in err) == (1, True)
    assert not re.search("Surname|Given", (tmp_path / "results.html").read_text())
    page.goto((tmp_path / "results.html").as_uri())
    expect(page.locator("#subject .notice")).to_contain_text(re.compile("a file .*cut short"))
