import numpy as np
import pytest

from distalign.errors import UsageError
from distalign.phantoms import kicking_fetus


@pytest.mark.parametrize(("ndim", "count", "side", "window"), [(2, 280, 128, 40), (3, 240, 40, 24)])
def test_patches_are_noisy_windows_on_eight_poses(ndim, count, side, window):
    fetus = kicking_fetus(ndim)
    patches, mask = fetus.dataset["patches"].values, fetus.dataset["mask"].values
    assert patches.shape == (count, *[side] * ndim)
    assert (mask.reshape(count, -1).sum(axis=1) == window**ndim).all()
    assert not patches[~mask].any()
    assert (patches - fetus.whole)[mask].std() == pytest.approx(5, rel=0.02)
    assert len({truth.tobytes() for truth in fetus.truths}) == 8
    assert 0 <= fetus.truths.min() < fetus.truths.max() <= 255


def test_the_seed_decides_everything():
    first, again, other = (kicking_fetus(seed=seed, patches=16) for seed in (1, 1, 2))
    assert first.dataset.identical(again.dataset)
    assert not np.allclose(first.truths, other.truths)
    assert not first.dataset["mask"].equals(other.dataset["mask"])


def test_scores_tell_the_truth_from_a_blur_and_from_a_wrong_pose():
    fetus = kicking_fetus(patches=80)
    assert (fetus.ghosting(fetus.whole), fetus.poses_kept(fetus.whole)) == (0, 1)
    wrong = fetus.truths[fetus.pose - 1]
    assert (fetus.ghosting(wrong), fetus.poses_kept(wrong)) == (0, 0)
    assert fetus.ghosting(fetus.truths.mean(axis=0, keepdims=True)) > 10


@pytest.mark.parametrize("options", [{"ndim": 4}, {"window": 200}, {"patches": 3}])
def test_impossible_phantoms_are_refused(options):
    with pytest.raises(UsageError):
        kicking_fetus(**options)
