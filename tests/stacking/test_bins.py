import numpy as np
import pytest

import distalign
from distalign.phantoms import torso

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


@pytest.mark.parametrize("compensate", [False, True])
def test_a_bin_that_a_slice_never_saw_is_marked_and_blank(phantom, tmp_path, compensate):
    valid = np.ones(phantom.depth.shape, bool)
    valid[5] = phantom.depth[5] < 9
    subject = phantom.dataset.assign(valid=(("slice", "frame"), valid))
    result = distalign.stack(subject, tmp_path / "results.zarr", bins=6, compensate=compensate)
    missing, volumes = result["missing"].values, result["volumes"].values
    assert missing[0, 5]
    np.testing.assert_array_equal(missing, result["source"] < 0)
    np.testing.assert_array_equal(missing, ~volumes.any(axis=(2, 3)))
    assert result.attrs["quality"]["completeness"] == pytest.approx(1 - missing.mean(), abs=1e-3)
    assert result.attrs["compensated"] == compensate
    assert result["minimum"][5].any()


def test_projections(phantom):
    result = distalign.stack(phantom.dataset, bins=4).compute()
    image, binned = phantom.dataset["image"].values[4], result["bin"].values[4] >= 0
    np.testing.assert_allclose(result["average"][4], image[binned].mean(axis=0), rtol=1e-5)
    shown = np.concatenate([result["volumes"][:, 4], result["mid_ventilation"][[4]]])
    np.testing.assert_array_equal(result["maximum"][4], shown.max(axis=0))
    np.testing.assert_array_equal(result["minimum"][4], shown.min(axis=0))
    (frame,) = np.flatnonzero((image == shown[-1]).all(axis=(1, 2)))
    assert phantom.depth[4, frame] == pytest.approx(phantom.depth[result["bin"] >= 0].mean(), abs=2)
