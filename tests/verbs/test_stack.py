from functools import cache

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import cdist

import distalign
from distalign.verbs.stack.settings import StackSettings

METHODS = StackSettings.options()["method"][0].choices
pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


@cache
def stacked(phantom, method):
    return distalign.stack(phantom.dataset, method=method)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_its_accuracy_and_stacks_by_its_state(phantom, method):
    result = stacked(phantom, method)
    state, source = result["state"].values, result["source"].values
    measured = {"auto": 0.026, "rank": 0.096, "hks": 0.183, "wks": 0.212, "rw": 0.55}[method]
    assert phantom.excess_error(state) < 1.2 * measured
    for number, own in enumerate(state):
        apart = cdist(state[result.attrs["reference_slice"]], own)
        np.testing.assert_allclose(
            apart[range(30), source[:, number]], apart.min(axis=1), atol=1e-6
        )
    image = phantom.dataset["image"].values
    np.testing.assert_array_equal(result["volumes"], image[np.arange(8), source])
    assert result["volumes"].dtype == image.dtype


@pytest.mark.parametrize("method", METHODS)
def test_a_faint_intensity_scale_does_not_matter(phantom, subject, method):
    faint = distalign.stack(subject.assign(image=subject["image"] * 1e-6), method=method)
    assert (faint["source"] == stacked(phantom, method)["source"]).mean() > 0.97


@pytest.mark.parametrize("method", METHODS)
def test_frame_order_and_a_bright_scale_do_not_matter(phantom, subject, method):
    order = np.random.default_rng(0).permuted(np.tile(np.arange(30), (8, 1)), axis=1)
    shuffled = subject.assign(image=subject["image"] * 37.5).isel(
        slice=xr.DataArray(np.arange(8), dims="slice"),
        frame=xr.DataArray(order, dims=("slice", "frame")),
    )
    plain, result = stacked(phantom, method), distalign.stack(shuffled, method=method)
    picked = order[np.arange(8), result["source"].values]
    picked = picked[np.argsort(picked[:, result.attrs["reference_slice"]])]
    # Calibration counts a slice's independent frames by their order, which can tip a near tie.
    assert (picked == plain["source"].values).mean() > 0.95


@pytest.fixture(scope="module")
def with_choices(phantom):
    return distalign.stack(phantom.dataset, max_weight=3, reference_slice=5)


def test_weights_favour_the_slices_that_move(with_choices):
    weight = with_choices["weight"].values
    assert (weight.min(), weight.max()) == (1, 3)
    assert weight[[0, -1]].max() < weight[2:-2].mean()


def test_the_user_can_choose_the_reference(with_choices):
    assert with_choices.attrs["reference_slice"] == 5
    assert list(with_choices["source"].values[:, 5]) == list(range(30))


def test_frames_of_the_same_number_can_be_kept_apart(subject):
    subject["image"][:] = subject["image"][2].values  # every slice saw the very same states
    options = {"method": "wks", "reference_slice": 0}
    assert (np.arange(30) == distalign.stack(subject, **options)["source"].values.T).all()
    apart = distalign.stack(subject, exclude_same_frame=True, **options)["source"].values
    assert (apart.T[1:] != np.arange(30)).all()


def test_a_mu_that_collapses_the_embedding_fails_the_subject(subject):
    quality = distalign.stack(subject, method="wks", mu=0.001).attrs["quality"]
    assert quality["verdict"] == "failed"
    assert "tells slices apart" in " ".join(quality["reasons"])


@pytest.mark.parametrize("method", METHODS)
def test_missing_and_blank_frames_are_never_stacked(phantom, subject, method):
    valid = np.ones((8, 30), bool)
    valid[3:, 22:] = False
    subject["valid"] = (("slice", "frame"), valid)
    subject["image"][2, 7] = 0
    result = distalign.stack(subject, method=method, reference_slice=2)
    source = result["source"].values
    assert len(source) == 29
    assert 7 not in source[:, 2]
    assert valid[np.arange(8), source].all()
    unsorted = np.broadcast_to(source[:, [2]], source.shape)
    assert phantom.stacking_error_mm(source, 2) < 0.8 * phantom.stacking_error_mm(unsorted, 2)


@pytest.mark.parametrize("method", METHODS)
def test_empty_frozen_and_repeating_slices_leave_the_others_right(phantom, subject, method):
    image = subject["image"].values
    image[0] = 0
    image[7] = image[7, 0]
    image[1] = image[1, np.arange(30) % 3]
    result = distalign.stack(subject, method=method, reference_slice=2)
    assert np.isfinite(result["state"]).all()
    depth = phantom.depth[np.arange(8), result["source"].values]
    assert np.corrcoef(depth[:, 2], depth[:, 5])[0, 1] > 0.7


def test_a_mask_of_nan_is_ignored_and_kept(subject):
    subject["image"] = subject["image"].astype("f4")
    subject["image"][..., :4] = 0
    plain = distalign.stack(subject.copy(deep=True))
    subject["image"][..., :4] = np.nan
    masked = distalign.stack(subject)
    np.testing.assert_array_equal(masked["source"], plain["source"])
    assert np.isnan(masked["volumes"][..., :4]).all()


def with_nan(subject):
    image = subject["image"].astype("f4")
    image[4, 9, 30, 30] = np.nan
    return subject.assign(image=image)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.isel(slice=[3]), "only 1 slice"),
        (lambda s: s.isel(frame=[0, 1]), "2 usable frame"),
        (lambda s: s.isel(row=[]), "empty"),
        (lambda s: s.drop_attrs(), "attribute `affine`"),
        (lambda s: s.assign_attrs(affine=np.zeros((4, 4))), "singular"),
        (lambda s: s.rename(row="y"), "has dimensions"),
        (lambda s: s.rename(image="pixels"), "no variable `image`"),
        (lambda s: s.assign(image=s["image"] * 1j), "magnitude"),
        (with_nan, "slice 4, frame 9 holds NaN"),
    ],
)
def test_bad_subjects_get_a_clear_error(subject, spoil, message):
    with pytest.raises(distalign.DataError, match=message):
        distalign.stack(spoil(subject))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "best"}, "choose from"),
        ({"max_weight": 0.5}, "from 1 to"),
        ({"method": "wks", "neighbors": 2.5}, "whole number"),
        ({"method": "wks", "mu": float("nan")}, "must be a number"),
        ({"method": "rank", "mu": 1}, "no effect"),
        ({"colour": 1}, "no setting 'colour'"),
        ({"reference_slice": 8}, "not among slices 0 to 7"),
    ],
)
def test_bad_settings_get_a_clear_error(subject, settings, message):
    with pytest.raises(distalign.DistalignError, match=message):
        distalign.stack(subject, **settings)


def test_one_bad_subject_does_not_stop_the_others(subject):
    with pytest.warns(UserWarning, match="bad: error: slice 4"):
        tree = distalign.stack({"bad": with_nan(subject), "fine": subject})
    assert list(tree.children) == ["fine"]
    assert list(tree.attrs["errors"]) == ["bad"]
