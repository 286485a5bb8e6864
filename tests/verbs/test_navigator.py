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


def test_it_cuts_the_error_from_dicom_and_from_a_store(phantom, run):
    pictures = with_navigator(phantom)["navigator"].values[None]
    one_study = {"StudyInstanceUID": "1.2", "FrameOfReferenceUID": "1.3"}
    times = INTERVAL_S * np.arange(pictures.shape[1])[None]
    write_series(
        "in/a",
        phantom.dataset["image"].values,
        phantom.affine,
        phantom.time + INTERVAL_S / 2,
        series_per="slice",
        **one_study,
    )
    write_series("in/b", pictures, phantom.affine, times, SeriesNumber=99, **one_study)
    assert "are a navigator" in run("stack in -o direct.zarr")[1]
    assert run("import in -o c.zarr")[0] == run("stack c.zarr -o r.zarr")[0] == 0
    direct, stored = (
        next(iter(xr.open_datatree(name, consolidated=False).children.values()))
        for name in ("direct.zarr", "r.zarr")
    )
    xr.testing.assert_equal(direct["state"], stored["state"])
    assert direct.attrs["input"]["pixels"] == stored.attrs["input"]["pixels"]
    without = phantom.excess_error(distalign.stack(phantom.dataset)["state"])
    assert phantom.excess_error(direct["state"]) < 0.6 * without
    assert (direct.attrs["quality"]["navigator"], direct.attrs["quality"]["verdict"]) == (
        "used",
        "good",
    )


def test_one_that_does_not_follow_the_slices_is_not_used(phantom):
    scan = with_navigator(phantom)
    shuffled = scan.isel(
        navigator_frame=np.random.default_rng(0).permutation(len(scan["navigator"]))
    )
    result = distalign.stack(shuffled)
    assert result.attrs["quality"]["navigator"] == "not used"
    xr.testing.assert_equal(result["state"], distalign.stack(phantom.dataset)["state"])


def test_spoilt_and_uncovered_frames_do_no_harm_and_a_change_is_noticed(phantom, write_cohort, cli):
    scan = with_navigator(phantom).copy(deep=True)
    scan["navigator"][50:53], scan["navigator_place"][:, -1] = 0, np.nan
    errors = [
        phantom.excess_error(distalign.stack(one)["state"]) for one in (scan, phantom.dataset)
    ]
    assert errors[0] < 0.7 * errors[1]
    cohort = write_cohort({"a": scan})
    assert cli("model", cohort, "-o", cohort.with_name("m.zarr"), "--spacing", 10)[0] == 0
    scan["navigator"][0] = 0
    scan.to_zarr(cohort, group="a", mode="a", consolidated=False)
    assert (
        "earlier run"
        not in cli("model", cohort, "-o", cohort.with_name("m.zarr"), "--spacing", 10)[1]
    )
