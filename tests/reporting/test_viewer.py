"""The pictures of a stacked subject, in Chromium and in Firefox."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation
from selenium import webdriver
from selenium.webdriver import Keys

import distalign
from distalign.phantoms import BulkMotion, Spikes, kicking_fetus, torso
from distalign.reporting import cohort
from tests.scans import tiny
from tests.viewing import colours, decoded, drawn, greys, middle_of, without_colour

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")

SLICE, ROW, COLUMN = 2, 44, 22  # of a bright marker that lies off every midline
RED = (0xFF, 0x6B, 0x62)


@pytest.fixture
def show(page, tmp_path):
    """Opens the report of a result, at rest."""

    def show(result):
        distalign.report(result, tmp_path / "a.html")
        page.emulate_media(reduced_motion="reduce")
        page.goto((tmp_path / "a.html").as_uri())
        return drawn(page)

    return show


def marked(subject):
    subject = subject.copy(deep=True)
    subject["image"][SLICE, :, ROW - 1 : ROW + 2, COLUMN - 1 : COLUMN + 2] = 3000
    return subject


@pytest.fixture(scope="module")
def stacked(phantom):
    """The result of the phantom with its marker."""
    return distalign.stack(marked(phantom.dataset)).compute()


def plane(page, number):
    return drawn(page).locator(".plane").nth(number)


def narrow_window(page):
    """So that only the marker is white."""
    for name, end in (("Level", "End"), ("Width", "Home")):
        page.get_by_label(name, exact=True).press(end)
    for _ in range(2):
        page.get_by_label("Level", exact=True).press("PageDown")


@pytest.mark.parametrize(
    ("orientation", "upside_down"), [("sagittal", False), ("coronal", True), ("axial", False)]
)
def test_a_place_off_the_midline_is_found_in_three_linked_planes(
    page, show, orientation, upside_down
):
    scan = torso(10, 12, 64, orientation=orientation, upside_down=upside_down)
    show(distalign.stack(marked(scan.dataset)))
    titles = ["Coronal", "Sagittal", "Axial"]
    expect(page.locator(".plane b")).to_have_text(titles)
    narrow_window(page)
    page.get_by_label("Cross-hair").uncheck()
    own = titles.index(orientation.title())
    page.get_by_label(f"{titles[own]}: slice").fill(str(SLICE))
    canvas = plane(page, own).locator("canvas").last
    box = canvas.bounding_box()
    x, y = middle_of(greys(canvas) > 200) * [box["width"], box["height"]]
    canvas.click(position={"x": x, "y": y})
    expect(page.locator(".position")).to_contain_text(f"slice {SLICE}, row {ROW}, column {COLUMN}")
    place = (scan.affine @ [COLUMN, ROW, SLICE, 1])[:3]
    expect(page.locator(".position")).to_contain_text(", ".join(f"{mm:.1f}" for mm in place))

    # Before and after, it lies where a radiologist expects it, on one scale.
    corners = scan.affine[:3] @ np.array([[-0.5, -0.5, -0.5, 1], [63.5, 63.5, 9.5, 1]]).T
    left, back, head = place - corners.mean(axis=1)
    scale = min(box["width"], box["height"]) / np.ptp(corners, axis=1).max()
    for number, offset in enumerate([(left, -head), (back, -head), (left, back)]):
        for one in plane(page, number).locator("canvas").all():
            seen = (middle_of(greys(one) > 200) - 0.5) * [box["width"], box["height"]]
            np.testing.assert_allclose(seen, scale * np.array(offset), atol=2)


def test_zoom_window_and_keys(page, show, stacked):
    viewer = show(stacked)
    page.get_by_label("Cross-hair").uncheck()
    for name, number in (
        ("Sagittal: slice", SLICE),
        ("Axial: row", ROW),
        ("Coronal: column", COLUMN),
    ):
        page.get_by_label(name).fill(str(number))
    canvas = plane(page, 1).locator("canvas").last
    usual = greys(canvas)
    narrow_window(page)
    drawn(page)
    area = (greys(canvas) > 128).sum()
    assert area < (usual > 128).sum() / 10
    page.get_by_label("Zoom").fill("4")
    drawn(page)
    assert (greys(canvas) > 128).sum() == pytest.approx(16 * area, rel=0.25)
    np.testing.assert_allclose(middle_of(greys(canvas) > 128), 0.5, atol=0.01)
    page.get_by_role("button", name="Reset").click()
    drawn(page)
    np.testing.assert_array_equal(greys(canvas), usual)

    canvas.press("ArrowDown")
    canvas.press("PageDown")
    canvas.hover()
    page.mouse.wheel(0, 100)
    expect(viewer.locator(".plane output")).to_contain_text(["slice 0 of 0", f"row {ROW + 1} of"])
    width = canvas.bounding_box()["width"]
    page.get_by_label("Planes").select_option("Sagittal")
    assert drawn(page).locator("canvas:visible").first.bounding_box()["width"] > 1.4 * width


def test_the_pictures_are_those_of_the_volume_and_the_frame_that_they_name(page, show, phantom):
    # A frame's number is written in its brightness, in a patch that does not move.
    subject = phantom.dataset.copy(deep=True)
    subject["image"][..., 2:12, 2:12] = (20 + 4 * np.arange(30))[:, None, None]
    result = distalign.stack(subject)
    show(result)
    page.get_by_label("Sagittal: slice").fill("1")
    level, width = (
        float(page.get_by_label(n, exact=True).input_value()) for n in ("Level", "Width")
    )
    for step in (0, 11, 23):
        page.get_by_label("Position").fill(str(step))
        sagittal = plane(page, 1)
        volume = int(re.match(r"Volume (\d+)", page.inner_text(".player output"))[1])
        frame = int(re.search(r"frame (\d+)", sagittal.locator("figcaption").first.inner_text())[1])
        shown = zip(
            sagittal.locator("canvas").all(), [frame, result["source"][volume, 1]], strict=True
        )
        for canvas, expected in shown:
            picture = greys(canvas)
            side = picture.shape[0]
            patch = picture[side * 7 // 64, (picture.shape[1] - side) // 2 + side * 7 // 64]
            value = level + width * (patch / 255 - 0.5)
            assert (value - 20) / 4 == pytest.approx(int(expected), abs=1)


def test_it_plays_until_it_is_paused(page, show, stacked):
    show(stacked)
    page.click(".play")
    page.wait_for_function("() => +document.querySelector('.player input').value > 1")
    page.get_by_label("Position").fill("0")
    expect(page.locator(".play")).to_have_text("Play")


@pytest.mark.parametrize("bin_by", ["amplitude", "phase"])
def test_bins_are_named_and_their_filled_slices_marked(page, show, subject, bin_by):
    result = distalign.stack(subject, bins=20, bin_by=bin_by)
    show(result)
    title = page.locator(".player output")
    expect(title).to_contain_text(f"Bin 0 · 0% {bin_by} · end-inhale")
    expect(page.locator("figcaption").first).to_have_text(re.compile(r"frame \d+ of every slice"))
    missing = result["missing"].values
    number = int(np.flatnonzero(missing.sum(axis=1) == 1)[0])
    page.get_by_label("Position").fill(str(number))
    expect(title).to_contain_text(f"Bin {number} · {5 * number}% {bin_by}")
    filled = missing[number].argmax()
    expect(page.locator(".filled")).to_contain_text(f"nearest frame: slice {filled}.")

    before, after = plane(page, 0).locator("canvas").all()
    assert not (colours(before) == RED).all(axis=-1).any()
    box = after.bounding_box()
    across = middle_of((colours(after) == RED).all(axis=-1))[0]
    after.click(position={"x": across * box["width"], "y": box["height"] / 2})
    expect(page.locator(".position")).to_contain_text(f"slice {filled},")


def test_computed_pixels_are_called_computed(page, show):
    result = distalign.stack(tiny(), bins=20, compensate=True)
    show(result)
    page.get_by_label("Go to a gap").select_option(index=1)
    expect(page.locator("#subject > .note")).to_contain_text("pixels are computed")
    expect(page.locator("figcaption").nth(1)).to_contain_text("pixels are computed")
    expect(page.locator(".filled")).to_contain_text("computed from frames of other states")
    assert "with the nearest frame" not in page.inner_text("#subject")


@pytest.mark.parametrize(("orientation", "axis"), [("sagittal", "x"), ("axial", "y")])
@pytest.mark.parametrize("step", [1, -1])
def test_a_gap_in_the_map_leads_to_its_volume_and_slice(page, show, orientation, axis, step):
    subject = torso(6, 12, 32, orientation=orientation).dataset.isel(slice=slice(None, None, step))
    subject.attrs["affine"] = (np.array(subject.attrs["affine"]) * [1, 1, step, 1]).tolist()
    result = distalign.stack(subject)
    show(result)
    gaps = np.argwhere(result["missing"].values)
    outermost, on_picture = (gaps[:, 1].argmin(), gaps[:, 1].argmax()), []
    on_map = [page.locator(".gap").nth(number).bounding_box()[axis] for number in outermost]
    for number in outermost:
        page.locator(".gap").nth(number).click()
        volume, own = gaps[number]
        expect(page.locator(".player output")).to_contain_text(f"Volume {volume} ")
        expect(page.locator(".position")).to_contain_text(f"slice {own},")
        expect(page.locator(".viewer .notice")).to_contain_text(f"Volume {volume}, slice {own}")
        pixels = colours(plane(page, 0).locator("canvas").first)
        green = (pixels[..., 1] > pixels[..., 0] + 20) & (pixels[..., 1] > pixels[..., 2] + 10)
        on_picture.append(green.sum(axis="xy".index(axis)).argmax())
    assert np.sign(np.diff(on_map)) == np.sign(np.diff(on_picture)) != 0


def test_an_oblique_scan_is_called_oblique(page, show):
    subject = tiny()
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("z", 35, degrees=True).as_matrix()
    show(distalign.stack(subject.assign_attrs(affine=(turn @ subject.attrs["affine"]).tolist())))
    titles = ["Oblique, 35° from coronal", "Oblique, 35° from sagittal", "Axial"]
    expect(page.locator(".plane b")).to_have_text(titles)


@pytest.mark.parametrize("method", ["rank", "wks"])
def test_the_other_methods_are_drawn(page, show, method):
    show(distalign.stack(tiny().drop_vars("time"), method=method))
    expect(page.locator("#settings")).to_contain_text(f"method: {method}")
    assert "NaN" not in page.inner_html("#subject")


def test_a_selection_shows_only_what_was_selected(page, show, stacked):
    show(stacked.isel(volume=[7, 3], row=slice(10, 50)))
    expect(page.locator(".plane output").last).to_contain_text("of 0\N{EN DASH}39")
    expect(page.locator("figcaption")).to_have_text(["Stacked"] * 3)
    expect(page.locator(".player output")).to_contain_text(re.compile("Volume [37] "))


def test_the_error_and_the_frames_left_out_are_shown(page, show):
    phantom = torso(10, 36, 64, mishaps=[Spikes(at=((2, 3), (5, 9))), BulkMotion(at=0.8)])
    result = distalign.stack(phantom.dataset.drop_vars("time"))
    show(result)
    error = f"{result.attrs['quality']['error_mm']:.1f} mmestimated error"
    for text in (error, "2 with an artefact", "The patient moved by", "Not checked: the period"):
        expect(page.locator("#subject")).to_contain_text(text)


def test_a_real_sweep_is_a_volume_with_a_scale(page, public_data, tmp_path):
    distalign.fuse(public_data / "ultrasound/plus_spine_phantom", tmp_path / "f.zarr", spacing=0.5)
    page.add_init_script("""
        const fillText = CanvasRenderingContext2D.prototype.fillText;
        CanvasRenderingContext2D.prototype.fillText = function (...given) {
            (window.labels ??= []).push(given[0]);
            fillText.apply(this, given);
        };""")
    page.goto((tmp_path / "f.html").as_uri())
    assert drawn(page).locator(".plane").count() == 3
    assert re.fullmatch(r"\d+ mm", page.evaluate("labels.at(-1)"))
    for number in range(3):
        before = greys(plane(page, number).locator("canvas").first)
        assert (before > 20).mean() > 0.01
        plane(page, number).get_by_role("slider").press("PageUp")
        assert np.abs(greys(plane(page, number).locator("canvas").first) - before).max() > 50


@pytest.fixture(scope="module")
def firefox():
    """Playwright drives only its own build of Firefox, so Selenium drives the real one."""
    program, driver = (
        shutil.which("firefox") or shutil.which("firefox-esr"),
        shutil.which("geckodriver"),
    )
    if not (program and driver):
        pytest.skip("needs Firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(30)
        browser.set_window_size(1366, 900)
        yield browser


@pytest.mark.parametrize("most_bytes", [cohort.MOST_BYTES, 0], ids=["one file", "with a folder"])
def test_firefox(firefox, stacked, tmp_path, monkeypatch, most_bytes):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def brightest(number):
        find(".viewer[aria-busy=false]")
        canvas = firefox.find_elements("css selector", ".plane canvas")[number]
        url = firefox.execute_script("return arguments[0].toDataURL()", canvas)
        return (without_colour(decoded(url)) > 200).sum()

    monkeypatch.setattr(cohort, "MOST_BYTES", most_bytes)
    distalign.report({"a": stacked, "b": stacked}, tmp_path / "a.html")
    firefox.get((tmp_path / "a.html").as_uri())
    find("#table th button").click()
    find("#table a").click()
    find(".viewer[aria-busy=false]")
    firefox.refresh()
    assert find("h2").text == "b"
    find(".viewer[aria-busy=false]")
    webdriver.ActionChains(firefox).send_keys(Keys.TAB).perform()
    assert firefox.switch_to.active_element.text == "Pause"
    find(".play").click()
    find("[aria-label=Level]").send_keys(Keys.END, Keys.PAGE_DOWN, Keys.PAGE_DOWN)
    find("[aria-label=Width]").send_keys(Keys.HOME)
    seen = []
    find("[aria-label='Sagittal: slice']").send_keys(Keys.HOME)
    for _ in range(4):
        seen.append(brightest(3) > 0)
        find("[aria-label='Sagittal: slice']").send_keys(Keys.UP)
    assert seen == [number == SLICE for number in range(4)]
    assert len(firefox.find_elements("css selector", ".chart path")) > 20


def test_fused_poses_in_two_dimensions_have_one_plane(page, show):
    show(
        distalign.fuse(
            kicking_fetus(patches=16, size=32, window=20, poses=2).dataset, positions="keep"
        )
    )
    expect(page.locator("figcaption")).to_contain_text(["Fused", "Coverage", "Disagreement"])
    assert page.locator(".plane").count() == 1
