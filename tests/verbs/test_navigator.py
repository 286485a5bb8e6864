"""A navigator slice as evidence of the state."""

import numpy as np
import pytest
import xarray as xr

import distalign
from benchmarks.navigators import INTERVAL_S, with_navigator
from distalign.phantoms import torso
from tests.formats.dicom_files import write_series

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


@pytest.fixture(scope="module")
def phantom():
    return torso(12, 24, 64, seed=4, protocol="sequential", interval_s=INTERVAL_S)


@pytest.fixture(scope="module")
def scan(phantom):
    return with_navigator(phantom).compute()


@pytest.fixture(scope="module")
def without(scan):
    """The state from the slices alone."""
    return distalign.stack(scan.drop_vars(["navigator", "navigator_place"]))["state"]


@pytest.fixture(scope="module")
def small():
    phantom = torso(4, 16, 32, seed=4, protocol="sequential", interval_s=INTERVAL_S)
    return with_navigator(phantom).compute()


def test_it_cuts_the_error(phantom, scan, without):
    result = distalign.stack(scan)
    assert phantom.excess_error(result["state"]) < 0.6 * phantom.excess_error(without)
    quality = result.attrs["quality"]
    assert (quality["navigator"], quality["verdict"]) == ("used", "good")


def test_it_gives_one_state_from_memory_dicom_and_a_store(small, run):
    pictures, affine = small["navigator"].values[None], np.array(small.attrs["affine"])
    one_study = {"StudyInstanceUID": "1.2", "FrameOfReferenceUID": "1.3"}
    times = small["time"].values + INTERVAL_S / 2
    write_series("in/a", small["image"].values, affine, times, series_per="slice", **one_study)
    between = INTERVAL_S * np.arange(pictures.shape[1])[None]
    write_series("in/b", pictures, affine, between, SeriesNumber=99, **one_study)
    assert "are a navigator" in run("stack in -o direct.zarr")[1]
    assert run("import in -o c.zarr")[0] == run("stack c.zarr -o r.zarr")[0] == 0
    direct, stored = (
        next(iter(xr.open_datatree(name, consolidated=False).children.values()))
        for name in ("direct.zarr", "r.zarr")
    )
    assert direct.attrs["quality"]["navigator"] == "used"
    xr.testing.assert_equal(direct["state"], stored["state"])
    assert direct.attrs["input"]["pixels"] == stored.attrs["input"]["pixels"]
    np.testing.assert_allclose(direct["state"], distalign.stack(small)["state"], atol=1e-3)


def test_one_that_does_not_follow_the_slices_is_not_used(scan, without):
    shuffled = scan.isel(
        navigator_frame=np.random.default_rng(0).permutation(len(scan["navigator"]))
    )
    result = distalign.stack(shuffled)
    assert result.attrs["quality"]["navigator"] == "not used"
    xr.testing.assert_equal(result["state"], without)


def spoilt(scan):
    scan = scan.copy(deep=True)
    scan["navigator"][50:53], scan["navigator_place"][:, -1] = 0, np.nan
    return scan


def test_spoilt_and_uncovered_frames_do_no_harm(phantom, scan, without):
    state = distalign.stack(spoilt(scan))["state"]
    assert phantom.excess_error(state) < 0.7 * phantom.excess_error(without)


def test_a_model_takes_one_and_notices_its_change(small, write_cohort, cli):
    scan = spoilt(small)
    cohort = write_cohort({"a": scan})
    command = "model", cohort, "-o", cohort.with_name("m.zarr"), "--spacing", 20, "--bins", 2
    assert cli(*command)[0] == 0
    scan["navigator"][0] = 0
    scan.to_zarr(cohort, group="a", mode="a", consolidated=False)
    assert "earlier run" not in cli(*command)[1]
