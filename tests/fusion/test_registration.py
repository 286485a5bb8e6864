"""Registration against known transforms, and its interpolation against SciPy's."""

import numpy as np
import pytest
from scipy import ndimage

import distalign
from benchmarks.fusion_cases import Scene, cines, fetus_scene, texture
from distalign.data.patches import Patch
from distalign.fusion.registration import poses, rigid
from distalign.fusion.registration.layout import Layout
from distalign.fusion.registration.resampling import resampled
from distalign.fusion.registration.smoothing import Level
from distalign.phantoms import kicking_fetus


def still(shape, count, seed=0):
    return np.repeat(texture(shape, np.random.default_rng(seed))[None], count, axis=0)


def distances(scene, result):
    return scene.distances(result["transform"].values)


@pytest.mark.parametrize("seed", range(6))
def test_interpolation_is_exact_on_whole_pixels_and_follows_a_spline_between(seed):
    rng, axes = np.random.default_rng(seed), 2 + seed % 2
    picture = texture((24,) * axes, rng)
    mask = ndimage.gaussian_filter(rng.normal(size=picture.shape), 3) > -0.03
    patch = Patch((3,) * axes, np.where(mask, picture, 1e6), mask)
    shifted = resampled(patch, rigid.translation(np.full(axes, 2.0)))
    assert shifted.start == (5,) * axes
    np.testing.assert_array_equal(shifted.mask, mask)
    assert (np.abs(shifted.values - picture)[mask] < 1e-3).mean() > 0.995  # all but ragged corners

    pivots = rigid.Pivots(np.full((1, axes), 15.0), 7.0)
    matrix = pivots.matrices(rng.normal(size=pivots.zeros().shape))[0]
    turned = resampled(patch, matrix)
    points = rigid.applied(np.linalg.inv(matrix), np.argwhere(turned.mask) + turned.start) - 3
    spline = ndimage.map_coordinates(picture, points.T, order=5, mode="reflect")
    error = np.abs(turned.values[turned.mask] - spline)
    assert np.median(error) < 0.2
    assert error.max() < 10  # nothing leaks in from outside the mask


@pytest.mark.parametrize(("shape", "count"), [((90, 100), 30), ((36, 40, 44), 16)])
def test_a_still_scene_is_put_right_and_stays_where_it_was(shape, count):
    scene = Scene.of(still(shape, count), 0.65, 1, shift=2, degrees=3, noise=5)
    result = scene.fused()
    assert distances(scene, result).max() < 0.15
    assert result.attrs["quality"]["verdict"] == "good"
    error = (result["fused"].values[0] - scene.whole[0])[scene.mask.any(axis=0)]
    assert np.median(np.abs(error)) < 2.2
    assert result["fused"].values[0][scene.mask.any(axis=0)].all()  # the rim that they left too


@pytest.mark.parametrize(
    ("options", "error", "most"),
    [
        ({"seed": 40, "patches": 100, "size": 96, "window": 36}, 3, 0.24),
        ({"seed": 41, "patches": 100, "size": 96, "window": 36}, 0.25, 0.18),
        ({"seed": 40, "patches": 80, "ndim": 3}, 3, 0.48),
    ],
    ids=["2D", "a quarter of a pixel", "3D"],
)
def test_a_kicking_leg_does_not_drag_the_registration(options, error, most):
    fetus, in_place = (kicking_fetus(poses=4, shift=e, degrees=e, **options) for e in (error, 0))
    result = Scene.of_fetus(fetus).fused()
    pictures = result["fused"].values[result["pose_of"].values]
    average = in_place.dataset["patches"].where(in_place.dataset["mask"]).mean("patch").fillna(0)
    assert fetus.ghosting(pictures) < most * fetus.ghosting(average.values[None])
    assert fetus.poses_kept(pictures) > 0.95
    assert result.attrs["quality"]["verdict"] == "good"


@pytest.mark.parametrize("axes", [2, 3])
def test_a_patch_is_registered_to_the_picture_of_its_pose(axes):
    shape, rng = (24,) * axes, np.random.default_rng(0)
    pictures = still(shape, 4) + rng.normal(0, 3, (4, *shape)).astype("f4")
    patches = [Patch((0,) * axes, one, np.ones(shape, bool)) for one in pictures]
    layout = Layout.of(patches, np.eye(axes + 1))
    level, none = Level.of(patches, layout.frames, 1), layout.pivots.zeros()
    stage = poses._Stage.of(level, layout.pivots, none, np.eye(axes + 1), shape, steps=4)
    each_number = 0.7 * np.eye(none.shape[1])
    pose, likely = np.zeros(len(each_number), int), np.full(len(each_number), 3.0)
    found, _ = stage.registered(0, pose, each_number, likely)
    assert np.abs(found).max() < 0.05


@pytest.mark.parametrize("seed", [26, 42])
def test_patches_in_place_stay_exactly_there(seed):
    scene = fetus_scene(2, seed=seed, patches=120)
    result = scene.fused()
    np.testing.assert_array_equal(result["transform"], scene.transforms)


def test_patches_that_stay_are_not_resampled():
    scene = Scene.of(still((50, 60), 12), 0.6, 2, noise=5)
    np.testing.assert_array_equal(scene.fused()["fused"], scene.fused(positions="keep")["fused"])


def test_one_patch_astray_is_moved_alone():
    scene, astray = (Scene.of(still((90, 100), 30), 0.6, 2, e, e, noise=5) for e in (0, 3))
    scene.values[7], scene.transforms[7] = astray.values[7], astray.transforms[7]
    apart = distances(scene, scene.fused())
    assert apart[7] < 0.1
    assert not np.delete(apart, 7).any()


def test_corrections_are_rigid_in_mm_on_an_oblique_grid_of_long_pixels():
    scene = Scene.of(still((120, 100), 24), 0.6, 3, shift=2, degrees=3, noise=3)
    to_mm = np.array([[0, 0.5, 0, 7], [0.3, 0, 0.8, -2], [0.4, 0, -0.6, 30], [0, 0, 0, 1]])
    halved = scene.dataset.isel(row=slice(0, None, 2))
    halved.attrs["affine"] = to_mm @ np.diag([1, 2, 1, 1])
    found = distalign.fuse(halved)["transform"].values
    np.testing.assert_allclose(np.linalg.svd(found[:, :3, :3])[1], 1, atol=1e-9)
    assert scene.distances(np.linalg.inv(to_mm) @ found @ to_mm).max() < 0.2


@pytest.mark.parametrize(
    ("shape", "count", "degrees"), [((90, 100), 12, 10), ((90, 100), 3, 0), ((40, 40, 44), 8, 3)]
)
def test_patches_with_no_positions_are_placed_and_a_stranger_is_named(shape, count, degrees):
    scene = Scene.of(still(shape, count + 1), 0.72, 4, 0, degrees, noise=5).without_positions()
    scene.values[1] = texture(scene.values.shape[1:], np.random.default_rng(9))
    with pytest.warns(UserWarning, match="patch 1: left out"):
        result = scene.fused()
    found = result["transform"].values
    assert np.isnan(found[1]).all()
    # No place is the right one for the whole, so the first patch's is taken as given.
    assert np.nanmax(scene.distances(scene.transforms[0] @ np.linalg.inv(found[0]) @ found)) < 0.3
    assert result.attrs["quality"]["held_out_error"] < 8
    # The stored affine says where the larger grid lies among the transformed patches.
    centre = np.array(scene.values.shape[1:]) // 2
    at = np.linalg.solve(
        result.attrs["affine"], found[0] @ np.r_[centre[::-1], [0] * (3 - len(shape)), 1]
    )
    there = ndimage.map_coordinates(result["fused"].values[0], at[: len(shape), None][::-1])
    assert there[0] == pytest.approx(scene.values[0][tuple(centre)], abs=15)


@pytest.mark.parametrize("name", ["echo", "liver KS81"])
def test_real_cines_are_fused_nearly_as_well_as_in_place(public_data, name):
    true, given = (Scene.of(cines(public_data)[name][:60], 0.55, 5, e, e) for e in (0, 4))
    results = true.fused(at="all", positions="keep"), given.fused(at="all")
    in_place, misplaced = (true.unseen_error(one["fused"].values) for one in results)
    assert misplaced < 1.3 * in_place
    assert {one.attrs["quality"]["verdict"] for one in results} == {"good"}


@pytest.mark.parametrize("name", ["echo", "liver JY02", "liver KS81"])
def test_motion_in_a_few_patches_is_not_taken_for_misplacement(public_data, name):
    scene = Scene.of(cines(public_data)[name][:30], 0.55, 1)
    assert not distances(scene, scene.fused()).any()


def test_one_patch_astray_is_moved_alone_where_nothing_is_still(public_data):
    scene, astray = (Scene.of(cines(public_data)["echo"][:30], 0.55, 1, e, e) for e in (0, 4))
    scene.values[7], scene.transforms[7] = astray.values[7], astray.transforms[7]
    with pytest.warns(UserWarning, match="patch 7: motion and misplacement cannot be told apart"):
        apart = distances(scene, scene.fused())
    assert apart[7] < 1.3  # pixels, from 5
    assert not np.delete(apart, 7).any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("frames", [np.s_[:60], np.s_[::2], np.s_[:60:2]], ids=str)
def test_motion_that_is_nearly_rigid_moves_no_patch(public_data, frames):
    scene = Scene.of(cines(public_data)["echo"][frames], 0.55, 5)
    assert not distances(scene, scene.fused()).any()


def test_corrections_that_mostly_undo_motion_are_doubtful(public_data):
    scene = Scene.of(cines(public_data)["liver PS11"][:120:4], 0.55, 3)
    with pytest.warns(UserWarning, match="motion and misplacement cannot be told apart"):
        assert scene.fused().attrs["quality"]["verdict"] == "doubtful"


def test_part_of_a_breath_is_not_silently_taken_for_a_pan(public_data):
    frames = cines(public_data)["liver KS81"][:30, 24:104, 24:104]
    with pytest.warns(UserWarning, match="may be a cine"):
        result = Scene.of(frames, 1, 0).fused()
    assert result.attrs["quality"]["verdict"] == "doubtful"


def test_the_frames_of_a_cine_are_not_taken_to_have_no_positions(public_data):
    scene = Scene.of(cines(public_data)["liver KS81"][:60, 24:104, 24:104], 1, 0)
    assert not distances(scene, scene.fused()).any()


def test_patches_of_different_sizes_that_start_together_have_no_positions():
    picture = still((150, 150), 1)[0]
    mask = np.zeros((4, 150, 150), bool)
    values = np.zeros(mask.shape, np.float32)
    for k, (first, side) in enumerate([(0, 50), (10, 130), (60, 60), (90, 60)]):
        mask[k, :side, :side] = True
        values[k, :side, :side] = picture[first : first + side, first : first + side]
    found = Scene(values, mask, values, None).fused()["transform"].values[:, 0, 3]
    np.testing.assert_allclose(found - found[0], [0, 10, 60, 90], atol=0.2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(16))
def test_any_few_patches_give_finite_pictures(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([12, 20, 28], rng.choice([2, 3])))
    whole = still(shape, rng.choice([1, 2, 3, 9]), seed) * rng.choice([0, 1e-6, 1, 1e4])
    scene = Scene.of(whole, rng.choice([0.3, 0.6, 1]), seed, rng.choice([0, 2]), 0, seed % 2)
    scene.mask[1:] &= rng.random(scene.mask[1:].shape) < rng.choice([0, 0.7, 1, 1])
    result = scene.fused()
    assert all(np.isfinite(result[name]).all() for name in ("fused", "coverage", "disagreement"))
