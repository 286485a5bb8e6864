from functools import cache

import numpy as np
import pytest
from numpy.random import default_rng

import distalign
from benchmarks import real_cines
from benchmarks.tables import geometric_mean
from distalign.phantoms import torso

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


@cache
def scanned(**options):
    return torso(**{"slices": 12, "frames": 40, "size": 64, "seed": 21, **options})


@cache
def stacked(phantom):
    return distalign.stack(phantom.dataset)


@cache
def stacked_without_times(phantom):
    return distalign.stack(phantom.dataset.drop_vars("time"))


def error(phantom, result):
    return phantom.excess_error(result["state"].values)


# Each bound is about 15% above the measured error, which is less than any step of the method adds.
@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({}, 0.028),
        ({"protocol": "odd-even"}, 0.024),
        ({"protocol": "sequential"}, 0.046),
        ({"protocol": "gated"}, 0.021),
        ({"orientation": "coronal", "upside_down": True}, 0.015),
        ({"orientation": "oblique", "flicker": 0.1}, 0.027),
        ({"symmetric": True}, 0.025),
        ({"deep_breaths": 2, "drift_mm": 4}, 0.034),
    ],
    ids=str,
)
def test_it_sorts_the_frames_and_measures_the_breath(options, most):
    phantom = scanned(**options)
    result = stacked(phantom)
    assert result.attrs["quality"]["verdict"] == "good"
    assert error(phantom, result) < most

    moving = ~result["still"].values
    amplitude, depth = result["amplitude"].values[moving], phantom.depth[moving]
    assert np.corrcoef(amplitude.ravel(), depth.ravel())[0, 1] > 0.97
    assert 0.9 < np.polyfit(depth.ravel(), amplitude.ravel(), 1)[0] < 1.1
    under_way = (depth > np.quantile(depth, 0.5)) & (depth < np.quantile(depth, 0.75))
    right = (result["direction"].values[moving] > 0) == phantom.inhaling[moving]
    assert right[under_way].mean() > 0.9


def test_calibration_rescues_a_scan_that_nearly_keeps_step_with_the_breath():
    phantom = scanned(slices=20, period_s=3.8)
    assert error(phantom, stacked(phantom)) < 0.075


def test_time_gives_a_state_to_slices_with_no_visible_motion():
    phantom = scanned(slices=16)
    subject = phantom.dataset.copy(deep=True)
    subject["image"][:2] = default_rng(0).rayleigh(20, subject["image"][:2].shape)
    result = distalign.stack(subject)
    assert result["still"].any()
    assert np.corrcoef(result["amplitude"].values.ravel(), phantom.depth.ravel())[0, 1] > 0.97


def test_without_times_direction_is_not_guessed():
    phantom = scanned()
    result = stacked_without_times(phantom)
    assert error(phantom, result) < 0.043
    assert not result["direction"].any()


WRONG_TIMES = {
    "scrambled": lambda t: default_rng(0).permutation(t.ravel()).reshape(t.shape),
    "slices in another order": lambda t: t[[11, 9, 6, 10, 7, 2, 0, 4, 3, 1, 5, 8]],
    "whole seconds": np.floor,
    "one for each volume": lambda t: np.broadcast_to(t[0], t.shape),
    "all alike": np.zeros_like,
    "jittered": lambda t: t + default_rng(0).normal(0, 0.2, t.shape),
    "another protocol's": lambda t: 0.18 * np.arange(t.size).reshape(t.shape),
    "one slice's reversed": lambda t: np.where(np.arange(len(t))[:, None] == 6, t[:, ::-1], t),
    "some unknown": lambda t: np.where(t > 50, np.nan, t),
}


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        *(({}, fault) for fault in WRONG_TIMES),
        *(
            ({"protocol": "sequential"}, fault)
            for fault in ("slices in another order", "one for each volume", "jittered")
        ),
    ],
    ids=str,
)
def test_wrong_times_are_no_worse_than_none(options, fault):
    phantom = scanned(**options)
    wrong = phantom.dataset.assign(time=(("slice", "frame"), WRONG_TIMES[fault](phantom.time)))
    with_none = error(phantom, stacked_without_times(phantom))
    assert error(phantom, distalign.stack(wrong)) < with_none + 0.02


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"orientation": "coronal"}, lambda t: np.roll(t, 4, axis=0)),
        ({"slices": 6}, lambda t: t + (np.arange(6)[:, None] == 2) * (t[0, 1] - t[0, 0])),
    ],
    ids=["begun at another slice", "one slice a frame late"],
)
def test_times_that_are_nearly_right_do_not_link_slices(options, fault):
    phantom = scanned(**options)
    wrong = phantom.dataset.assign(time=(("slice", "frame"), fault(phantom.time)))
    assert distalign.stack(wrong).attrs["quality"]["time"] != "links slices"


@pytest.mark.parametrize(
    "order",
    [
        [9, 2, 7, 4, 5, 11, 0, 3, 6, 10, 8, 1],
        np.roll(range(12), 6),
        np.r_[0:12:2, 1:12:2].argsort(),
    ],
    ids=["shuffled", "one join is broken", "odd then even"],
)
def test_sequential_slices_are_not_joined_where_they_did_not_follow_each_other(order):
    phantom = scanned(protocol="sequential")
    wrong = phantom.dataset.assign(time=(("slice", "frame"), phantom.time[order]))
    with_none = error(phantom, stacked_without_times(phantom))
    assert error(phantom, distalign.stack(wrong)) < with_none + 0.04


def test_slice_order_does_not_matter():
    phantom = scanned()
    flipped = phantom.dataset.isel(slice=slice(None, None, -1))
    flipped.attrs = {"affine": phantom.affine * [1, 1, -1, 1]}
    state = distalign.stack(flipped)["state"].values[::-1]
    assert phantom.excess_error(state) == pytest.approx(error(phantom, stacked(phantom)), abs=0.01)


def test_confidence_falls_where_the_amplitude_is_wrong():
    phantom = scanned(slices=24, noise=0.15, orientation="axial")
    result = distalign.stack(phantom.dataset.drop_vars("time"))
    amplitude, sure = result["amplitude"].values, result["confidence"].values > 0.7
    miss = np.abs(
        np.polyval(np.polyfit(amplitude[sure], phantom.depth[sure], 1), amplitude) - phantom.depth
    )
    assert 0.05 < sure.mean() < 0.95
    assert miss[sure].mean() < 0.4 * miss[~sure].mean()


@pytest.mark.parametrize("seed", range(12))
def test_small_and_strange_scans_give_finite_results(seed):
    rng = default_rng(seed)
    shape = (rng.integers(2, 5), rng.integers(4, 20), *rng.choice([1, 3, 9, 40], 2))
    subject = scanned().dataset.isel(slice=slice(4, 4 + shape[0]), frame=slice(shape[1]))
    subject = subject.isel(row=slice(24, 26 + shape[2]), col=slice(20, 20 + shape[3]))
    if seed % 3 == 0:
        subject["image"] = subject["image"].copy(data=rng.normal(size=subject["image"].shape))
    result = distalign.stack(subject)
    for name in ("state", "amplitude", "confidence"):
        assert np.isfinite(result[name].values[result["valid"].values]).all()


@pytest.mark.parametrize(
    ("make", "folder", "most"),
    [(real_cines.liver, "liver_cine", 0.11), (real_cines.heart, "cardiac_cine", 0.32)],
)
def test_real_cines_are_sorted_keep_their_frames_and_show_no_uptake(
    public_data, make, folder, most
):
    errors = []
    for scan in map(make, sorted((public_data / folder).glob("*.npz"))):
        result = distalign.stack(scan.dataset)
        assert result["valid"].mean() > 0.99
        assert "enhancement" not in result
        errors.append(error(scan, result))
    assert geometric_mean(errors) < most
