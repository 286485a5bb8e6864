"""Fusion from input to store, export and report, against a plain NumPy average."""

import nibabel as nib
import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect

import distalign
from distalign import DataError, UsageError
from distalign.cli import main
from distalign.fusion import methods, sketch
from distalign.verbs.fuse import plan as fusing
from distalign.verbs.fuse import slabs as fuse_slabs
from distalign.verbs.fuse import tasks, work
from distalign.verbs.fuse.settings import FuseSettings
from tests.viewing import drawn


def scene(shape=(20, 23), count=12, seed=0):
    rng = np.random.default_rng(seed)
    mask = np.zeros((count, *shape), bool)
    for window in mask:
        starts = [rng.integers(side // 2) for side in shape]
        window[tuple(slice(a, a + n * 2 // 3) for a, n in zip(starts, shape, strict=True))] = True
    dims = ("patch", *("depth", "row", "col")[-len(shape) :])
    values = (rng.uniform(0, 100, shape) + rng.normal(0, 5, mask.shape)).astype("f4")
    return xr.Dataset({"patches": (dims, values), "mask": (dims, mask)})


def average(given):
    return given["patches"].where(given["mask"]).mean("patch").fillna(0).values


def stored(given, folder):
    given.to_zarr(folder / "patches.zarr", group="one", mode="w", consolidated=False)
    return str(folder / "patches.zarr")


@pytest.mark.parametrize("shape", [(20, 23), (7, 9, 11)])
@pytest.mark.parametrize("slab", [100, 500, 2**24])
def test_any_slabs_and_chunks_give_the_average(tmp_path, monkeypatch, shape, slab):
    monkeypatch.setattr(fuse_slabs, "SLAB_VALUES", slab * 2)
    monkeypatch.setattr(fusing, "_HELD_VALUES", slab)
    given = scene(shape)
    given["patches"][2, 5] = np.nan
    source = stored(given.chunk(patch=5, col=12).transpose("col", ...), tmp_path)
    result = distalign.fuse(source, tmp_path / "fused.zarr", method="average")["one"]
    np.testing.assert_allclose(result["fused"][0], average(given), atol=1e-3)
    seen = (given["mask"] & given["patches"].notnull()).sum("patch")
    np.testing.assert_allclose(result["coverage"][0], seen)
    assert not (tmp_path / "fused.zarr/one/scratch").exists()


def test_cropped_patches_give_the_sketch_of_whole_ones(monkeypatch):
    given, seen, fit = scene(), [], methods.fit
    monkeypatch.setattr(tasks, "sketch_factor", lambda *_: 3)
    monkeypatch.setattr(methods, "fit", lambda one, *rest: seen.append(one) or fit(one, *rest))
    distalign.fuse(given, method="average")
    for k in range(12):
        values, mask = sketch.coarse(given["patches"].values[k], given["mask"].values[k], 3)
        np.testing.assert_allclose(seen[0].values[k], values, rtol=1e-5)
        np.testing.assert_array_equal(seen[0].mask[k], mask)


def test_pictures_at_patches_and_points(tmp_path):
    given = scene()
    every = distalign.fuse(given, method="mds", components=2, at="all")
    assert every["pose_of"].values.tolist() == list(range(12))
    some = distalign.fuse(given, method="mds", components=2, at=[7, every["embedding"].values[3]])
    np.testing.assert_allclose(some["fused"], every["fused"][[7, 3]], atol=1e-2)
    assert some["pose_of"].values[[7, 3]].tolist() == [0, 1]
    command = ["fuse", stored(given, tmp_path), "-o", str(tmp_path / "f.zarr"), "--method", "mds"]
    assert main([*command, "--components", "2", "--at", "3", "-0.5,1"]) == 0
    for at, message in [(12, "0 to 11"), ([(1, 2, 3)], "3 coordinate")]:
        with pytest.raises(DataError, match=message):
            distalign.fuse(given, method="mds", components=2, at=at)


@pytest.mark.parametrize("at", ["some", -1, [], ["all", 3], "1,nan", [[]]])
def test_a_wrong_place_is_refused(at):
    with pytest.raises(UsageError, match="at "):
        FuseSettings(at=at)


def test_empty_and_isolated_patches_are_named():
    given = scene()
    given["mask"][:, :2], given["mask"][3:5] = False, False
    given["mask"][4, :2] = True
    with pytest.warns(UserWarning, match="patch 3: the mask is empty"):
        result = distalign.fuse(given, method="average")
    assert result.attrs["quality"]["isolated_patches"] == [4]
    np.testing.assert_allclose(result["fused"][0], average(given), atol=1e-3)


def test_what_cannot_be_fused_says_why(monkeypatch):
    given = scene()
    with pytest.raises(DataError, match="mask is empty"):
        distalign.fuse(given.assign(mask=given["mask"] & False))
    with pytest.raises(DataError, match="one grid"):
        distalign.fuse(given.assign(mask=given["mask"].rename(row="y")))
    monkeypatch.setattr(work, "_MOST_HELD_BYTES", 10_000)
    with pytest.raises(DataError, match="give an output store"):
        distalign.fuse(given, at="all")


@pytest.mark.parametrize(("seed", "found"), [(0, b"weights"), (1, None)])
def test_a_checkpoint_serves_only_the_same_input(tmp_path, monkeypatch, seed, found):
    fit, loaded = methods.fit, []

    def train(one, settings, progress, checkpoint):
        loaded.append(checkpoint.load())
        progress(0.5)
        checkpoint.save(b"weights")
        if len(loaded) == 1:
            raise DataError("stopped")
        return fit(one, FuseSettings(method="average"))

    monkeypatch.setattr(methods, "fit", train)
    monkeypatch.setattr(methods, "check_available", lambda _: None)
    with pytest.raises(DataError, match="stopped"):
        distalign.fuse(scene(), tmp_path / "f.zarr", method="vae")
    distalign.fuse(scene(seed=seed), tmp_path / "f.zarr", method="vae")
    assert loaded == [None, found]
    assert not (tmp_path / "f.zarr/subject/checkpoint").exists()


@pytest.mark.parametrize("shape", [(20, 23), (7, 9, 11)])
def test_export_and_resume(tmp_path, capsys, shape):
    given, output, folder = scene(shape), str(tmp_path / "f.zarr"), tmp_path / "out"
    command = ["fuse", stored(given, tmp_path), "-o", output, "--method", "average"]
    assert main([*command, "--at", "0", "1"]) == main([*command, "--at", "0", "1"]) == 0
    assert "from an earlier run" in capsys.readouterr().out
    for format, status in {"nifti": 0, "nrrd": 0, "ome-zarr": 0, "dicom": 2, "csv": 0}.items():
        assert main(["export", output, "-o", str(folder), "--format", format]) == status
    voxels = nib.load(folder / "one/fused.nii.gz").get_fdata()
    np.testing.assert_allclose(voxels.T[1].squeeze(), average(given), atol=1e-3)
    assert (folder / "one/coverage.nii.gz").exists()


def test_the_report_has_a_gallery(tmp_path, page):
    distalign.fuse(scene((7, 9, 11)), tmp_path / "f.zarr", method="average", at=[0, 1, 2])
    page.goto((tmp_path / "f.html").as_uri())
    page.locator(".gallery button").nth(2).click()
    expect(page.locator(".gallery button[aria-pressed=true]")).to_contain_text("Pose 2")
    expect(page.locator(".player output")).to_contain_text("Pose 2")


def test_the_report_shows_noise_as_dark(tmp_path, page):
    quality = distalign.fuse(scene(), tmp_path / "f.zarr").attrs["quality"]
    page.goto((tmp_path / "f.html").as_uri())
    assert f"the noise is {quality['noise']:.3g}" in page.locator(".cards").inner_text()
    brightest = """canvas => Math.max(...canvas.getContext("2d").getImageData(
        canvas.width / 2 - 20, canvas.height / 2 - 20, 40, 40).data.filter((_, k) => k % 4 == 0))"""
    assert 5 < drawn(page).locator("canvas").nth(2).evaluate(brightest) < 40


def test_the_fusion_demo(cli, tmp_path):
    status, out, _ = cli("demo", "fuse", "-o", tmp_path)
    averaged, fused = (float(line.split()[1]) for line in out.splitlines() if line[:2] == "  ")
    assert status == 0
    assert fused < 0.2 * averaged
    assert (tmp_path / "nifti/fetus/fused.nii.gz").exists()
