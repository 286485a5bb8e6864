import numpy as np
import pytest

import distalign
from distalign.phantoms import BulkMotion, Spikes, torso
from distalign.verbs.stack.cut_view import cut_view

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")

MARKUP = '<img src=x onerror="window.hit=1"><!--<script>$rows & \'é'


def picture(page, number):
    return page.locator(".pair canvas").nth(number).evaluate("canvas => canvas.toDataURL()")


def test_the_report_in_a_browser(page, cli, subject, write_cohort, tmp_path):
    noise = np.random.default_rng(0).normal(100, 5, subject["image"].shape)
    subjects = {
        MARKUP: subject,
        "flat": subject.assign(image=subject["image"].copy(data=noise)),
        "short": subject.isel(frame=[0]),
    }
    assert cli("stack", write_cohort(subjects), "-o", tmp_path / "results.zarr")[0] == 1
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "results.html").as_uri())

    assert page.locator("tbody b").all_inner_texts() == ["short", "flat", MARKUP]
    assert page.locator("tbody .verdict").all_inner_texts() == ["error", "failed", "good"]
    assert "1 usable frame" in page.locator(".reasons").inner_text()
    page.locator("tbody tr").nth(1).click()
    assert "no motion" in page.locator(".reasons").inner_text()
    page.keyboard.press("ArrowDown")
    assert page.locator("h2").inner_text() == MARKUP
    assert page.locator("h3").all_inner_texts() == [
        "Coronal cut across the slices",
        "Aligned manifold",
        "Breathing signal",
        "Slice weights",
        "Missing states",
    ]

    slider = page.get_by_label("Position")
    page.wait_for_function("() => +document.querySelector('.controls input').value > 1")
    slider.fill("0")
    assert page.locator(".play").inner_text() == "Play"
    inhaled = picture(page, 1), page.locator("output").inner_text()
    assert picture(page, 0) != inhaled[0]
    slider.fill("15")
    assert picture(page, 1) != inhaled[0]
    depths = [
        float(text.split(" · ")[1][:-3])
        for text in (inhaled[1], page.locator("output").inner_text())
    ]
    assert depths[0] > depths[1] + 5

    page.get_by_label("Filter subjects").fill("FAILED")
    assert page.locator("tbody tr:visible").count() == 1
    assert page.evaluate("window.hit") is None
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []


@pytest.mark.parametrize(
    "settings", [{"bins": 20, "compensate": True}, {"method": "rank"}, {"method": "wks"}], ids=str
)
def test_results_in_memory_of_every_kind_are_drawn(page, subject, tmp_path, settings):
    distalign.report(distalign.stack(subject.drop_vars("time"), **settings), tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    assert page.locator("canvas").count() == 6
    assert ("motion-compensated" in page.locator(".pair").inner_text()) == ("bins" in settings)


@pytest.mark.parametrize(
    ("orientation", "sides"), [("sagittal", "HFRL"), ("coronal", "HFAP"), ("axial", "HFRL")]
)
@pytest.mark.parametrize("upside_down", [False, True])
def test_the_cut_is_upright_and_its_sides_are_true(orientation, sides, upside_down):
    subject = torso(8, 8, 48, orientation=orientation, upside_down=upside_down).dataset
    result = distalign.stack(subject).compute()
    cut, affine = result.attrs["cut"], np.array(result.attrs["affine"])
    number, along = np.mgrid[:8, :48]
    fixed = np.full_like(along, cut["index"])
    index = [fixed, along] if cut["line"] == "col" else [along, fixed]
    place = np.tensordot(affine[:3], [*index, number, np.ones_like(number)], 1)
    seen = []
    for coordinate in (-place[2], place["RA".index(sides[2])]):
        result["volume_profile"] = result["volume_profile"].copy(
            data=np.repeat(coordinate[:, None], 8, 1)
        )
        seen.append(cut_view(result))
    assert "".join(seen[0].sides) == sides
    down, across = np.diff(seen[0].after[0], axis=0), np.diff(seen[1].after[0], axis=1)
    assert seen[0].size_mm == pytest.approx(
        (down.mean() * (len(down) + 1), across.mean() * (across.shape[1] + 1))
    )


def test_the_error_and_the_frames_left_out_are_shown(page, tmp_path):
    phantom = torso(10, 36, 64, mishaps=[Spikes(at=((2, 3), (5, 9))), BulkMotion(at=0.8)])
    result = distalign.stack(phantom.dataset.drop_vars("time"))
    distalign.report(result, tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    shown = page.locator("#subject").inner_text()
    assert f"{result.attrs['quality']['error_mm']:.1f} mm\nestimated error" in shown
    for text in ("2 with an artefact", "The patient moved by", "Not checked: the period"):
        assert text in shown


def test_only_our_own_report_is_replaced(cli, subject, write_cohort, tmp_path):
    results, report = tmp_path / "results.zarr", tmp_path / "results.html"
    report.write_text("my own page")
    status, _, err = cli("stack", write_cohort({"a": subject}), "-o", results)
    assert (status, "no report was written" in err) == (0, True)
    assert cli("report", results, "-o", report)[0] == 2
    assert report.read_text() == "my own page"
    report.unlink()
    assert [cli("report", results, "-o", report)[0] for _ in range(2)] == [0, 0]


def test_a_path_in_an_error_stays_out_of_the_report(cli, phantom, tmp_path):
    from tests.formats.dicom_files import write_series

    folder = tmp_path / "Surname^Given"
    write_series(folder, phantom.dataset["image"].values[:3, :5], phantom.affine)
    file = next(path for path in folder.rglob("*") if path.is_file())
    file.write_bytes(file.read_bytes()[:-100])
    status, _, err = cli("stack", folder, "-o", tmp_path / "results.zarr")
    assert (status, file.name in err) == (1, True)
    assert "Surname" not in (tmp_path / "results.html").read_text()
