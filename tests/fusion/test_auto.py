import numpy as np
import pytest
from scipy import ndimage

from distalign.fusion import auto
from distalign.fusion.sketch import Sketch, coarse
from distalign.phantoms import kicking_fetus


def fused(values, mask, factor=1):
    """The fusion, and each patch's pictures."""
    values = np.where(mask, values, 0).astype("f4")
    small = zip(*(coarse(v, m, factor) for v, m in zip(values, mask, strict=True)), strict=True)
    fusion = auto.fit(Sketch(*map(np.stack, small), factor, mask.shape[1:]))
    places, own = np.unique(fusion.embedding, axis=0, return_inverse=True)
    flat = (x.reshape(len(x), -1) for x in (values, mask))
    pictures = fusion.render(places, *flat, tuple(slice(0, side) for side in mask.shape[1:]))
    return fusion, *(x[own].reshape(mask.shape) for x in pictures)


def average(values, mask):
    return np.broadcast_to((values * mask).sum(0) / np.maximum(mask.sum(0), 1), mask.shape)


def windows(rng, count, side, size):
    mask = np.zeros((count, side, side), bool)
    for one, (row, col) in zip(
        mask, rng.integers(-size // 2, side - size // 2, (count, 2)), strict=True
    ):
        one[max(row, 0) : row + size, max(col, 0) : col + size] = True
    return mask


@pytest.mark.parametrize(
    ("ndim", "poses", "factor", "scale", "most"),
    [(2, 8, 1, 1e-3, 0.2), (2, 8, 2, 1, 0.3), (3, 4, 1, 1, 0.4)],
)
def test_a_kicking_fetus_keeps_its_poses(ndim, poses, factor, scale, most):
    fetus = kicking_fetus(ndim, seed=30, patches={2: 280, 3: 120}[ndim], poses=poses)
    values, mask = fetus.dataset["patches"].values, fetus.dataset["mask"].values
    fusion, pictures, _, _ = fused(values * scale, mask, factor)
    assert poses <= len(fusion.poses) <= 1.25 * poses
    assert fetus.ghosting(pictures / scale) < most * fetus.ghosting(average(values, mask))
    assert fetus.poses_kept(pictures / scale) > 0.95


@pytest.mark.parametrize("kind", ["clipped", "speckled"])
def test_noise_may_depend_on_brightness(kind):
    fetus = kicking_fetus(seed=31, patches=140, poses=4)
    values, mask = fetus.dataset["patches"].values, fetus.dataset["mask"].values
    black = np.quantile(fetus.whole, 0.6) * (kind == "clipped")
    speckle = np.random.default_rng(0).normal(1, 0.06 * (kind == "speckled"), mask.shape)
    fusion, *_ = fused(np.maximum(values * speckle, black), mask)
    assert (fusion.summary, 4 <= len(fusion.poses) <= 5) == ("sudden motion", True)


@pytest.mark.parametrize("shuffled", [False, True])
def test_continuous_motion_is_predicted_outside_each_patch(shuffled):
    rng = np.random.default_rng(0)
    texture = 1000 * ndimage.gaussian_filter(rng.random((48, 48)), 2)
    shifts = 2.5 * np.sin(0.37 * np.arange(150))
    whole = np.stack([ndimage.shift(texture, (s, 0), mode="nearest") for s in shifts])
    whole, mask = rng.permutation(whole) if shuffled else whole, windows(rng, 150, 48, 26)
    values = whole + rng.normal(0, 2, whole.shape)
    fusion, pictures, _, _ = fused(values, mask)
    ours, plain = (
        np.sqrt(np.mean((x - whole)[~mask] ** 2)) for x in (pictures, average(values, mask))
    )
    assert fusion.summary == "continuous motion"
    assert ours < 0.3 * plain


@pytest.mark.parametrize("noise", [0, 5])
def test_noise_is_not_a_pose(noise):
    rng = np.random.default_rng(1)
    mask = windows(rng, 80, 48, 24)
    values = 100 * rng.random((48, 48)) + rng.normal(0, noise, mask.shape)
    fusion, pictures, coverage, _ = fused(values, mask)
    assert len(fusion.poses) == 1
    np.testing.assert_allclose(pictures, average(values, mask), atol=1e-3)
    np.testing.assert_array_equal(coverage[0], mask.sum(axis=0))


def test_what_a_pose_never_saw_is_borrowed_and_marked():
    levels = np.repeat([0.0, 60, 200], 6)
    values = np.random.default_rng(2).normal(0, 1, (18, 30, 30))
    values[:, 5:12, 5:25] += levels[:, None, None]
    mask = np.ones(values.shape, bool)
    mask[12:, :, 15:] = mask[:, 25:] = False
    fusion, pictures, coverage, disagreement = fused(values, mask)
    assert len(set(fusion.pose_of[[0, 6, 12]])) == len(fusion.poses) == 3
    assert (coverage[12, 8, 8], coverage[12, 8, 20], coverage[12, 20, 20]) == (6, 0, 12)
    assert pictures[12, 8, 8] == pytest.approx(200, abs=2)
    assert 40 < pictures[12, 8, 20] < 61
    assert disagreement[12, 8, 8] < 2
    assert not pictures[:, 25:].any()


@pytest.mark.parametrize("seed", range(20))
def test_few_empty_or_lonely_patches_give_finite_pictures(seed):
    rng = np.random.default_rng(seed)
    mask = windows(rng, rng.choice([1, 2, 5, 20]), 12, rng.choice([1, 4, 12]))
    mask[rng.random(len(mask)) < 0.2] = False
    values = rng.normal(size=mask.shape) * rng.choice([0, 1, 50], (len(mask), 1, 1))
    _, *pictures = fused(values, mask)
    assert np.isfinite(pictures).all()


def test_slivers_of_overlap_are_no_evidence_of_poses():
    mask = np.zeros((12, 62, 30), bool)
    for k, one in enumerate(mask):
        one[5 * k : 5 * k + 5 + (k == 3)] = True
    fusion, *_ = fused(np.random.default_rng(0).uniform(0, 200, mask.shape), mask)
    assert len(fusion.poses) == 1
    assert "overlap too little" in fusion.doubts[0]
