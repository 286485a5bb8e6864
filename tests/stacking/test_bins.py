from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import distalign
from distalign.phantoms import torso
from distalign.stacking.bins import by_phase, sorted_frames
from distalign.stacking.volumes import in_bins
from distalign.store.members import LONE_SUBJECT, members_of
from distalign.verbs.stack.panel import PANEL

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


@pytest.fixture(scope="module")
def phantom():
    return torso(slices=10, frames=60, size=64, seed=41, deep_breaths=2)


@pytest.mark.parametrize("by", ["amplitude", "phase"])
def test_bins_go_round_one_breath_and_leave_deep_ones_out(phantom, by):
    result = distalign.stack(phantom.dataset, bins=8, bin_by=by)
    of_frame = result["bin"].values
    depth = np.array([phantom.depth[of_frame == k].mean() for k in range(8)])
    turn = depth.argmin()
    assert (np.diff(depth[: turn + 1]) < 0).all()
    assert (np.diff(depth[turn:]) > 0).all()
    assert (
        phantom.inhaling[of_frame == 2].mean() < 0.1 < 0.9 < phantom.inhaling[of_frame == 6].mean()
    )
    assert list(result["volume_direction"].values[[0, 2, 6]]) == [0, -1, 1]
    assert np.corrcoef(result["volume_amplitude"], depth)[0, 1] > 0.99
    assert (of_frame[phantom.depth > 28] == -1).all()
    assert (of_frame >= 0).mean() > 0.8


def test_without_times_bins_are_levels_and_phase_is_refused(phantom):
    subject = phantom.dataset.drop_vars("time")
    result = distalign.stack(subject, bins=5)
    assert (np.diff(result["volume_amplitude"]) < 0).all()
    assert not result["volume_direction"].any()
    with pytest.raises(distalign.DataError, match="bin by amplitude"):
        distalign.stack(subject, bins=5, bin_by="phase")


def with_lesion(phantom):
    """A bright ball across slices 3 to 6, which moves down the rows as the diaphragm does."""
    subject = phantom.dataset.copy(deep=True)
    image, pixel_mm = subject["image"].values, np.linalg.norm(phantom.affine[:3, 1])
    bright = 1.5 * image.max()
    number, row, col = np.ogrid[:10, :64, :64]
    for frame, depth in enumerate(phantom.depth.T):
        down = row - 42 - depth[:, None, None] / pixel_mm
        radius = np.sqrt(down**2 + (col - 32) ** 2 + (2 * (number - 4.5)) ** 2)
        share = np.clip(5 - radius, 0, 1)
        image[:, frame] = (1 - share) * image[:, frame] + share * bright
    return subject, 0.75 * bright


@pytest.mark.parametrize("compensate", [False, True])
def test_a_lesion_keeps_its_volume_in_bins_that_its_slices_never_saw(phantom, compensate):
    subject, threshold = with_lesion(phantom)
    result = distalign.stack(subject.isel(frame=slice(30)), bins=16, compensate=compensate)
    missing, volumes = result["missing"].values, result["volumes"].values
    assert missing[:, 3:7].sum() > 5
    true = (subject["image"] > threshold).sum(["slice", "row", "col"]).mean()
    np.testing.assert_allclose((volumes > threshold).sum(axis=(1, 2, 3)), true, rtol=0.1)
    in_bin = result["bin"].values[np.arange(10), result["source"].values] == np.c_[:16]
    np.testing.assert_array_equal(missing, ~in_bin & ~result["still"].values)
    assert result.attrs["quality"]["completeness"] == pytest.approx(1 - missing.mean(), abs=1e-3)


def true_state(phantom, valid):
    """The phantom's own amplitude, and for hysteresis its direction, as a breathing state."""
    amplitude, direction = np.where(valid, phantom.depth, np.nan), np.where(phantom.inhaling, 1, -1)
    return SimpleNamespace(
        coordinates=np.stack([amplitude, direction / 2], axis=-1),
        amplitude=amplitude,
        direction=direction,
        valid=valid,
        known=np.ones(len(valid), bool),
        still=np.zeros(len(valid), bool),
    )


def binned(phantom, valid, count):
    state = true_state(phantom, valid)
    return in_bins(state, *sorted_frames([state], [None], count, "amplitude"), False)


def test_a_slice_gives_its_nearest_frame_and_says_how_far_that_is(phantom):
    valid = np.ones(phantom.depth.shape, bool)
    valid[5] = phantom.depth[5] < 9
    plan = binned(phantom, valid, 6).variables
    deepest = phantom.depth[5, valid[5]].max()
    assert plan["missing"][0].tolist() == [number == 5 for number in range(10)]
    assert phantom.depth[5, plan["source"][0, 5]] == deepest
    inhaled = phantom.depth[plan["bin"] == 0].mean()
    assert plan["missing_mm"][0, 5] == pytest.approx(inhaled - deepest)


def test_unbinned_volumes_say_how_far_each_frame_is(phantom):
    result = distalign.stack(phantom.dataset)
    apart, missing = result["missing_mm"].values, result["missing"].values
    assert not apart[:, result.attrs["reference_slice"]].any()
    assert apart[missing].min() > apart[~missing].max() > 0


def test_a_bin_that_no_slice_saw_has_its_own_amplitude(phantom):
    every = np.ones(phantom.depth.shape, bool)
    gap = (phantom.depth > 2) & (phantom.depth < 8) & ~phantom.inhaling
    whole, plan = (binned(phantom, valid, 16) for valid in (every, ~gap))
    unseen = np.setdiff1d(range(16), plan.variables["bin"])
    assert len(unseen) > 1
    assert plan.variables["missing"][unseen].all()
    assert (plan.variables["source"] >= 0).all()
    levels = [one.variables["volume_amplitude"][unseen] for one in (whole, plan)]
    np.testing.assert_allclose(*levels, atol=0.5)
    np.testing.assert_allclose(plan.targets[unseen], whole.targets[unseen], atol=0.5)
    assert plan.repeats_needed() is None


def test_phase_bins_stand_for_amplitudes_between_the_frames():
    seconds = np.arange(0, 80, 0.5)
    sorting = by_phase(5 + 5 * np.cos(seconds * np.pi / 2), seconds, 16)
    assert len(np.unique(sorting.of_frame[sorting.of_frame >= 0])) == 8
    true = 5 + 5 * np.cos(np.arange(16) * np.pi / 8)
    np.testing.assert_allclose(sorting.amplitude, true, atol=0.1)


@pytest.mark.parametrize("settings", [{}, {"bins": 6, "compensate": True}], ids=str)
def test_frames_that_are_left_out_influence_nothing(settings):
    subject = torso(slices=4, frames=24, size=32).dataset
    valid = np.random.default_rng(0).random(subject["time"].shape) > 0.2
    valid[:, 0] = False
    subject["valid"] = ("slice", "frame"), valid
    spoilt = subject.assign(image=subject["image"].where(subject["valid"], 30_000))
    clean, result = (distalign.stack(one, **settings).compute() for one in (subject, spoilt))
    xr.testing.assert_equal(clean.drop_vars("profile"), result.drop_vars("profile"))
    shown = (PANEL.sections(members_of(one)[LONE_SUBJECT]) for one in (clean, result))
    assert next(shown) == next(shown)


def test_projections(phantom):
    result = distalign.stack(phantom.dataset, bins=4).compute()
    image, binned = phantom.dataset["image"].values[4], result["bin"].values[4] >= 0
    np.testing.assert_allclose(result["average"][4], image[binned].mean(axis=0), rtol=1e-5)
    shown = np.concatenate([result["volumes"][:, 4], result["mid_ventilation"][[4]]])
    np.testing.assert_array_equal(result["maximum"][4], shown.max(axis=0))
    np.testing.assert_array_equal(result["minimum"][4], shown.min(axis=0))
    (frame,) = np.flatnonzero((image == shown[-1]).all(axis=(1, 2)))
    assert phantom.depth[4, frame] == pytest.approx(phantom.depth[result["bin"] >= 0].mean(), abs=2)
