"""`model`, against the phantom's true paths."""

import numpy as np
import pytest
import xarray as xr

import distalign
from benchmarks.modelling import lesion_paths
from distalign.phantoms import Spikes, torso

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")


def scanned(**options):
    return torso(**{"slices": 30, "frames": 24, "size": 80, "seed": 80, "period_s": 3.4, **options})


@pytest.fixture(scope="module")
def two_stacks():
    sagittal, coronal = (scanned(orientation=plane, size=64) for plane in ("sagittal", "coronal"))
    return {"sagittal": sagittal.dataset, "coronal": coronal.dataset}


@pytest.mark.parametrize(
    "options",
    [{}, {"orientation": "oblique", "frames": 40, "flicker": 0.08, "mishaps": [Spikes()]}],
    ids=["sagittal", "oblique, with flicker and spikes"],
)
def test_the_lesion_is_followed(options):
    phantom = scanned(**options)
    result = distalign.model(phantom.dataset)
    coefficient = result["coefficient"].values
    np.testing.assert_array_equal(np.isnan(coefficient[..., 0]), phantom.spoilt)
    np.testing.assert_allclose(np.nanmean(coefficient, axis=(0, 1)), 0, atol=1e-4)
    modelled, true = lesion_paths(result, phantom)
    assert np.linalg.norm(modelled - true, axis=1).mean() < 1.25
    np.testing.assert_allclose(np.ptp(modelled, axis=0), np.ptp(true, axis=0), atol=3.3)
    assert result.attrs["quality"]["verdict"] == "good"


def test_two_stacks_are_stored_resumed_and_reported(cli, page, two_stacks, write_cohort, tmp_path):
    cohort = write_cohort({f"a/{name}": stack for name, stack in two_stacks.items()})
    store = tmp_path / "model.zarr"
    assert cli("model", cohort, "-o", store, "--spacing", 8)[0] == 0
    assert "earlier run" in cli("model", cohort, "-o", store, "--spacing", 8)[1]
    subject = xr.open_datatree(store, engine="zarr", consolidated=False)["a"]
    assert subject.attrs["quality"]["verdict"] == "good"
    assert np.diag(subject["midposition"].attrs["affine"]).tolist() == [8, 8, 8, 1]
    assert [child["coefficient"].shape for child in subject.children.values()] == [(30, 24, 3)] * 2
    assert (tmp_path / "model.csv").read_text().startswith("subject,verdict,reasons,error_mm")
    page.goto((tmp_path / "model.html").as_uri())
    assert page.locator("h3").first.inner_text() == "Mid-position image"

    returned = distalign.model(cohort, store, spacing=8)
    xr.testing.assert_identical(returned["a"]["motion"].compute(), subject["motion"].compute())
    distalign.report(returned, tmp_path / "again.html")
    status, _, err = cli("export", store, "-o", tmp_path / "out")
    assert (status, "is a model store" in err) == (2, True)
    assert cli("model", cohort, "-o", store, "--spacing", 9, "--overwrite")[0] == 0


def test_stacks_in_different_postures_are_not_good(two_stacks):
    moved = two_stacks["coronal"].copy()
    moved.attrs["affine"] = np.array(moved.attrs["affine"]) + np.outer([6, 0, 10, 0], [0, 0, 0, 1])
    subject = xr.DataTree.from_dict({"a/sagittal": two_stacks["sagittal"], "a/coronal": moved})
    quality = distalign.model(subject)["a"].attrs["quality"]
    assert "do not show one anatomy" in " ".join(quality["reasons"])


def test_pixels_outside_a_mask_and_a_blank_slice_do_no_harm():
    subject = scanned(slices=8, size=32).dataset.astype("f4")
    subject["image"][..., :4], subject["image"][0] = np.nan, 0
    result = distalign.model(subject)
    assert all(np.isfinite(result[name]).all() for name in ("midposition", "motion", "coefficient"))


def test_a_grid_past_the_limit_is_refused(subject):
    with pytest.raises(distalign.DataError, match="use a wider spacing"):
        distalign.model(subject, spacing=0.2)
