import numpy as np
import pytest
from scipy import ndimage

from distalign.breathing.analysis import analyse, motion_variance, motion_weights
from distalign.motion.appearance import blurred, principal_components, shrunk
from distalign.verbs.stack.settings import StackSettings

SAGITTAL = np.array([[0, 0, -8, 0], [2, 0, 0, 0], [0, -2, 0, 0], [0, 0, 0, 1.0]])


def sliding(shifts, shape=(90, 70)):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), 2.5)
    texture = 100 + 900 * (texture - texture.min()) / np.ptp(texture)
    return np.stack([ndimage.shift(texture, (s, 0), mode="reflect") for s in shifts])


def analysed(frames, affine=SAGITTAL):
    return analyse(frames, np.zeros(len(frames), "u1"), 0, affine, StackSettings()).moving


@pytest.mark.parametrize("shape", [(90, 70), (120, 14), (200, 180)])
def test_motion_is_in_mm_towards_the_feet(shape):
    shifts = np.random.default_rng(1).uniform(0, 7, 30)
    footward = analysed(sliding(shifts, shape)).footward
    np.testing.assert_allclose(footward - footward.mean(), 2 * (shifts - shifts.mean()), atol=0.6)


def test_motion_follows_the_affine_when_rows_run_foot_to_head():
    shifts = np.linspace(0, 5, 12)
    footward = analysed(sliding(shifts), SAGITTAL * [1, -1, -1, 1]).footward
    assert np.corrcoef(footward, shifts)[0, 1] < -0.99


def test_flicker_is_not_motion():
    rng = np.random.default_rng(2)
    shifts = rng.uniform(0, 5, 30)
    frames = sliding(shifts) * rng.uniform(0.7, 1.3, (30, 1, 1))
    assert np.corrcoef(analysed(frames).footward, shifts)[0, 1] > 0.999


def test_motion_variance_is_that_of_the_vectors_lengths():
    depth = np.array([0, 0, 0, 0, 1, 3, 7.0])
    modes = np.broadcast_to(np.array([3.0, 4.0])[None, :, None, None], (1, 2, 9, 9))
    variance = motion_variance(modes, depth[:, None] - 2, np.ones((9, 9), bool))
    assert variance == pytest.approx((5 * depth).var())


def test_weights_run_from_1_to_c():
    assert list(motion_weights(np.array([2.0, 4, 10]), 3)) == [1, 1.5, 3]
    assert list(motion_weights(np.zeros(2), 3)) == [1, 1]


def test_thumbnails_agree_with_plain_numpy_and_scipy():
    frames = np.random.default_rng(0).integers(0, 999, (5, 20, 17)).astype("i2")
    means = frames[:, :18, :15].reshape(5, 6, 3, 5, 3).mean(axis=(2, 4))
    np.testing.assert_allclose(shrunk(frames, 3), means, rtol=1e-5)
    smooth = ndimage.gaussian_filter(means, (0, 0.8, 0.8), mode="nearest", radius=(0, 2, 2))
    np.testing.assert_allclose(blurred(means.astype("f4"), 0.8), smooth, rtol=1e-4)


@pytest.mark.parametrize("count", [20, 150])
def test_principal_components_agree_with_an_svd(count):
    frames = sliding(np.random.default_rng(0).uniform(0, 8, count), (40, 40)).astype("f4")
    singular = np.linalg.svd((frames - frames.mean(axis=0)).reshape(count, -1), compute_uv=False)
    ours = np.linalg.norm(principal_components(frames).scores, axis=0)
    np.testing.assert_allclose(ours[:4], singular[:4], rtol=1e-3)
