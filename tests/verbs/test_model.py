"""`model`, against the phantom's true paths."""

import re

import nrrd
import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation

import distalign
from distalign.cli import main
from distalign.exports.nifti import write_nifti
from distalign.exports.picture import Label, Picture
from distalign.phantoms import Spikes, torso
from distalign.verbs.model.stored import StoredModel
from tests.scans import cropped
from tests.viewing import drawn, greys

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")


def scanned(**options):
    return torso(**{"slices": 30, "frames": 24, "size": 80, "seed": 80, "period_s": 3.4, **options})


@pytest.fixture(scope="module")
def two_stacks():
    sagittal, coronal = (scanned(orientation=plane, size=64) for plane in ("sagittal", "coronal"))
    return {
        "sagittal": cropped(sagittal.dataset, (20, 52), (10, 54)),
        "coronal": cropped(coronal.dataset, (20, 52), (4, 60)),
    }


def with_second_moved(stacks, move):
    moved = (move @ stacks["coronal"].attrs["affine"]).tolist()
    second = stacks["coronal"].assign_attrs(affine=moved)
    return xr.DataTree.from_dict({"a/first": stacks["sagittal"], "a/second": second})


@pytest.fixture(scope="module")
def shifted(two_stacks, tmp_path_factory):
    """The stored cohort and model of a patient who moved between stacks."""
    folder = tmp_path_factory.mktemp("shifted")
    cohort, store = folder / "cohort.zarr", folder / "model.zarr"
    move = np.eye(4) + np.outer([4, 0, -6, 0], [0, 0, 0, 1])
    with_second_moved(two_stacks, move).to_zarr(cohort, consolidated=False)
    assert main(["model", str(cohort), "-o", str(store), "--spacing", "8"]) == 0
    return cohort, store


def test_the_lesion_is_followed_through_flicker_and_spikes(tmp_path):
    phantom = scanned(orientation="oblique", frames=40, flicker=0.08, mishaps=[Spikes()])
    result = distalign.model(cropped(phantom.dataset, (24, 64), (10, 70)))
    coefficient = result["coefficient"].values
    np.testing.assert_array_equal(np.isnan(coefficient[..., 0]), phantom.spoilt)
    np.testing.assert_allclose(np.nanmean(coefficient, axis=(0, 1)), 0, atol=1e-4)
    true = phantom.lesion_path(np.sort(phantom.time[~phantom.spoilt]))
    modelled = distalign.track(result, tmp_path, points=true.mean(axis=0))["path"].values[0]
    assert np.linalg.norm(modelled - true, axis=1).mean() < 1.25
    breaths = (np.ptp(np.quantile(one, [0.05, 0.95], axis=0), axis=0) for one in (modelled, true))
    np.testing.assert_allclose(*breaths, atol=1.2)
    assert result.attrs["quality"]["verdict"] == "good"


def test_two_stacks_are_stored_resumed_and_reported(cli, page, two_stacks, shifted, tmp_path):
    cohort, store = shifted
    assert "earlier run" in cli("model", cohort, "-o", store, "--spacing", 8)[1]
    subject = xr.open_datatree(store, engine="zarr", consolidated=False)["a"]
    assert np.diag(subject["midposition"].attrs["affine"]).tolist() == [8, 8, 8, 1]
    assert [child["coefficient"].shape for child in subject.children.values()] == [(30, 24, 3)] * 2
    assert store.with_suffix(".csv").read_text().startswith("subject,verdict,reasons,error_mm")
    page.goto(store.with_suffix(".html").as_uri())
    expect(page.locator(".notice.note")).to_contain_text("pixels are computed")
    page.get_by_label("Position", exact=True).fill("0")
    expect(page.locator(".player output")).to_contain_text("Bin 0 · 0% amplitude · end-inhale")
    inhaled = greys(drawn(page).locator("canvas").nth(1))
    page.get_by_label("Position", exact=True).fill("5")
    assert np.abs(greys(drawn(page).locator("canvas").nth(1)) - inhaled).max() > 50
    page.get_by_label("Motion", exact=True).check()
    expect(page.locator("figcaption").nth(2)).to_contain_text(re.compile(r"white is [12]\d mm"))

    returned = distalign.model(cohort, store, spacing=8)
    xr.testing.assert_identical(returned["a"]["motion"].compute(), subject["motion"].compute())
    distalign.report(returned, tmp_path / "again.html")
    distalign.export(returned, tmp_path / "out", format="nrrd", grid="acquired")
    for name, stack in zip(("first", "second"), two_stacks.values(), strict=True):
        bins = nrrd.read(str(tmp_path / f"out/a/{name}_acquired_bins.seq.nrrd"))[0].T
        mean = stack["image"].values.mean(axis=1)
        assert np.corrcoef(bins.mean(axis=0).ravel(), mean.ravel())[0, 1] > 0.95


def test_a_model_of_two_stacks_is_replaced(cli, two_stacks, write_cohort, tmp_path):
    parts = {name: stack.isel(slice=slice(10, 13)) for name, stack in two_stacks.items()}
    cohort = write_cohort({f"a/{k}": cropped(one, (6, 22), (12, 28)) for k, one in parts.items()})
    store = tmp_path / "model.zarr"
    for spacing in (8, 9):
        assert cli("model", cohort, "-o", store, "--spacing", spacing, "--overwrite")[0] == 0
    subject = xr.open_datatree(store, engine="zarr", consolidated=False)["a"]
    assert (subject["midposition"].attrs["affine"][0][0], len(subject.children)) == (9, 2)


def test_a_shift_between_stacks_is_found_and_undone(shifted, tmp_path):
    result = xr.open_datatree(shifted[1], engine="zarr", consolidated=False)["a"]
    np.testing.assert_allclose(result["second"].attrs["shift_mm"], [-4, 0, 6], atol=0.5)
    assert result.attrs["quality"]["reasons"] == ["the patient moved by 7 mm between stacks"]
    affine, mask = np.array(result["second"].attrs["affine"]), np.zeros((30, 32, 56), "u1")
    mask[14:17, 14:18, 16:20] = 1
    write_nifti(tmp_path, Picture.of("mask", Label("mask"), mask, affine))
    track = distalign.track({"a": result}, tmp_path, mask=tmp_path / "mask.nii.gz", drawn_on=2)["a"]
    drawn = (affine @ [17.5, 15.5, 15, 1])[:3]
    np.testing.assert_allclose(track["bin_path"][0, 2] - drawn, [-4, 0, 6], atol=0.6)


def test_stacks_that_no_shift_brings_together_are_not_good(two_stacks):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("z", 6, degrees=True).as_matrix()
    brief = {name: stack.isel(frame=slice(10)) for name, stack in two_stacks.items()}
    quality = distalign.model(with_second_moved(brief, turn), spacing=8)["a"].attrs["quality"]
    assert "do not show one anatomy" in " ".join(quality["reasons"])


def real_liver(path):
    """Its exhale and two inhales as shuffled slices; each frame's state; and the file's content."""
    given, rng = np.load(path), np.random.default_rng(0)
    state = np.array([rng.permutation([0] * 6 + [1] * 3 + [2] * 3) for _ in given["volumes"][0]])
    image = 4.0 * given["volumes"][state, np.arange(len(state))[:, None]]
    image = np.hypot(image + rng.normal(0, 12, image.shape), rng.normal(0, 12, image.shape))
    dims, attributes = ("slice", "frame", "row", "col"), {"affine": given["affine"].tolist()}
    return xr.Dataset({"image": (dims, image)}, attrs=attributes), state, given


def test_bright_ribs_that_rise_do_not_turn_a_real_livers_inhale_into_exhale(public_data):
    scan, state, _ = real_liver(public_data / "liver_landmarks/19.npz")
    amplitude = distalign.stack(scan)["amplitude"].values
    assert amplitude[state > 0].mean() > amplitude[state == 0].mean() + 3


def test_a_real_liver_that_slides_by_21_mm_is_followed(public_data):
    scan, state, given = real_liver(public_data / "liver_landmarks/18.npz")
    result = distalign.model(scan)
    motion = StoredModel(result, {"": result}).motion
    exhale, inhale = (np.median(result["coefficient"].values[state == k], axis=0) for k in (0, 1))
    for marks in (given[kind][..., ::-1] for kind in ("liver", "outside")):
        modes = motion.grid.sampled(motion.modes, motion.origins(marks[0], exhale))
        assert np.linalg.norm(marks[0] + (inhale - exhale) @ modes - marks[1], axis=1).mean() < 2.5


def test_pixels_outside_a_mask_and_a_blank_slice_do_no_harm():
    subject = cropped(scanned(slices=8, size=32).dataset, (10, 24), (6, 24)).astype("f4")
    subject["image"][..., :4], subject["image"][0] = np.nan, 0
    result = distalign.model(subject)
    assert all(np.isfinite(result[name]).all() for name in ("midposition", "motion", "coefficient"))
    assert "mm apart, so much of the image is interpolated" in str(result.attrs["quality"])


def test_a_strip_of_two_rows_is_modelled(subject):
    assert np.isfinite(distalign.model(subject.isel(row=[30, 31]))["motion"]).all()


def test_a_grid_past_the_limit_is_refused(subject):
    with pytest.raises(distalign.DataError, match="use a wider spacing"):
        distalign.model(subject, spacing=0.2)


def test_the_demo_tracks_the_lesion(cli, tmp_path):
    status, out, _ = cli("demo", "model", "-o", tmp_path)
    tracked, true = (
        np.array(line.split()[1:], float) for line in out.splitlines() if line[:2] == "  "
    )
    np.testing.assert_allclose(tracked, true, atol=1)
    assert (status, float(out.split("coefficient of ")[1][:4]) > 0.92) == (0, True)
