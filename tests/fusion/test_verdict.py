"""The verdict on sound and spoilt patches, and its figures against what they must be."""

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.fusion_cases import Scene, fetus_scene, texture
from benchmarks.fusion_verdicts import FAULTS, spoilt

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def still_scene(noise=8):
    whole = np.repeat(texture((70, 80), np.random.default_rng(0))[None], 24, axis=0)
    return Scene.of(whole, 0.6, 0, noise=noise)


def test_the_held_out_error_of_an_average_is_that_of_its_noise():
    scene = still_scene(noise=20)
    result = scene.fused()
    quality, looks = result.attrs["quality"], scene.mask.sum(axis=0)
    others = 0.8 * (looks[looks > 3] - 1)
    expected = 20 * np.sqrt(1 + np.average(1 / others, weights=looks[looks > 3]))
    assert quality["verdict"] == "good"
    assert quality["noise"] == pytest.approx(20, rel=0.03)
    assert quality["held_out_error"] == pytest.approx(expected, rel=0.03)
    assert quality["average_error"] == pytest.approx(quality["held_out_error"], rel=1e-4)
    np.testing.assert_allclose(result["patch_error"], expected, rtol=0.12)


@pytest.mark.parametrize("fault", FAULTS)
def test_spoilt_patches_are_never_good(fault):
    scene = spoilt(still_scene(), fault, np.random.default_rng(1))
    quality = scene.fused(positions="keep" if "kept" in fault else None).attrs["quality"]
    assert quality["verdict"] in (("failed",) if fault == "noise alone" else ("failed", "doubtful"))


@pytest.mark.parametrize("stranger", ["blank", "foreign"])
def test_a_stranger_among_placed_patches_leaves_no_trace(stranger):
    scene = still_scene()
    scene.values[5] = texture((70, 80), np.random.default_rng(3)) * (stranger == "foreign")
    result = scene.fused()
    assert result.attrs["quality"]["left_out_patches"] == [5]
    scene.mask[5] = False
    without = scene.fused(positions="keep")
    np.testing.assert_allclose(result["fused"], without["fused"], atol=1e-3)


def test_speckle_is_not_blur():
    scene = still_scene(noise=2)
    white = np.random.default_rng(0).normal(size=scene.mask.shape)
    speckle = ndimage.gaussian_filter(white, (0, 1.2, 1.2))
    scene.values[:] += 13 * speckle / speckle.std()
    assert scene.fused().attrs["quality"]["verdict"] == "good"


def test_another_scene_is_not_a_pose():
    scene = still_scene()
    scene.values[::3] = Scene.of(scene.whole[:, ::-1], 0.6, 0, noise=8).values[::3]
    assert scene.fused(positions="keep").attrs["quality"]["verdict"] != "good"


def test_a_lone_patch_is_not_doubted_for_being_untested():
    scene = still_scene()
    quality = Scene(scene.values[:1], scene.mask[:1], None, None).fused().attrs["quality"]
    assert (quality["verdict"], quality["held_out_error"]) == ("good", None)


def test_an_average_that_blurs_motion_is_doubtful():
    scene = fetus_scene(2, seed=43, patches=60, size=64, window=32, poses=3)
    ours, plain = (scene.fused(method=one).attrs["quality"] for one in ("auto", "average"))
    assert (ours["verdict"], plain["verdict"]) == ("good", "doubtful")
    assert plain["held_out_error"] > 3 * ours["held_out_error"]
    assert ours["average_error"] == pytest.approx(plain["held_out_error"], rel=0.2)
