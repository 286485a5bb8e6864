"""Sweeps: gaps against the volume that was swept and against PLUS, and the verdict."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import distalign
from benchmarks.fusion_cases import SweptScene, texture
from distalign.verbs.fuse import slabs


def parallel_frames(depths_mm):
    """Each frame is a ramp, which rises by 10 for each mm of its depth."""
    poses = np.tile(np.diag([0.5, 0.5, 0.5, 1]), (len(depths_mm), 1, 1))
    poses[:, 2, 3] = depths_mm
    ramp = 20.0 + np.arange(30) + 2 * np.arange(24)[:, None]
    return SweptScene(ramp + 10 * np.reshape(depths_mm, (-1, 1, 1)), poses), ramp


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("gap", "filled_to"), [(5, 8), (2, 3), (0, 0)])
def test_gaps_are_filled_up_to_the_stated_distance(monkeypatch, gap, filled_to):
    monkeypatch.setattr(slabs, "SLAB_VALUES", 4000)
    depths = [0, 1, 3, 8, 14]
    sweep, ramp = parallel_frames(depths)
    result = sweep.fused(max_gap=gap)
    mm = result["depth_mm"].values[:, None, None]
    measured = np.isin(mm, depths)
    expected = (ramp + 10 * mm) * (measured | (mm < filled_to))
    np.testing.assert_allclose(result["fused"][0], expected, atol=1e-3)
    np.testing.assert_array_equal(result["coverage"][0], np.broadcast_to(measured, expected.shape))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_sweep_is_good_until_its_poses_are_wrong():
    rng = np.random.default_rng(0)
    sweep = SweptScene.through(texture((70, 70, 70), rng), rng, noise=5)
    assert sweep.fused().attrs["quality"]["verdict"] == "good"
    shuffled = replace(sweep, poses=rng.permutation(sweep.poses))
    assert shuffled.fused().attrs["quality"]["verdict"] == "failed"

    frozen = replace(sweep, values=sweep.values[np.minimum(np.arange(len(sweep.values)), 12)])
    assert "frozen" in frozen.fused().attrs["quality"]["reasons"][-1]
    sweep.poses[15:, 0, 3] += 9
    assert "mm sideways at patch 15" in " ".join(sweep.fused().attrs["quality"]["reasons"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_papers_methods_take_a_sweep_too():
    sweep, _ = parallel_frames([0, 0.1, 0.5, 0.6, 1, 1.1])
    ours, theirs = sweep.fused(), sweep.fused(method="mds", neighbors=6)
    np.testing.assert_allclose(theirs["fused"][0], ours["fused"][0], atol=0.6)
    np.testing.assert_allclose(ours["disagreement"], 0.5, atol=1e-2)


def test_the_spine_phantom_is_filled_as_plus_fills_it(public_data):
    folder = public_data / "ultrasound" / "plus_spine_phantom"
    (result,) = distalign.fuse(folder).children.values()
    theirs = sitk.GetArrayFromImage(
        sitk.ReadImage(folder / "SpinePhantomFreehandReconstructed.mha")
    )
    both = tuple(map(slice, np.minimum(theirs.shape, result["fused"].shape[1:])))
    theirs, ours, coverage = (
        theirs[both],
        *(result[k].values[0][both] for k in ("fused", "coverage")),
    )
    filled = (ours != 0) & (coverage == 0) & (theirs > 0)
    assert result.attrs["quality"]["verdict"] == "good"
    assert ((ours == 0) & (coverage == 0))[theirs > 0].mean() < 0.065
    assert np.corrcoef(ours[filled], theirs[filled])[0, 1] > 0.98
