"""Transforms from files, through a store and its export, and back in again."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import distalign
from benchmarks.fusion_cases import Scene, texture
from distalign import DataError
from distalign.data.patches import bounds
from distalign.verbs.fuse import plan, slabs

TO_MM = np.array([[0, 0.5, 0, 7], [0.5, 0, 0, -2], [0, 0, -0.5, 30], [0, 0, 0, 1]])


def saved_scene(folder, positions=True):
    """NIfTI files of which the third is of something else."""
    whole = np.repeat(texture((34, 38, 40), np.random.default_rng(0))[None], 11, axis=0)
    scene = Scene.of(whole, 0.75, 0, shift=1.5, degrees=3, noise=4)
    scene.values[2] = texture(whole.shape[1:], np.random.default_rng(1))
    folder.mkdir(parents=True)
    for k, (values, mask) in enumerate(zip(scene.values, scene.mask, strict=True)):
        box, placed = bounds(mask), np.eye(4)
        placed[:3, 3] = [side.start * positions for side in box][::-1]
        image = nib.Nifti1Image(values[box].T, np.diag([-1, -1, 1, 1]) @ TO_MM @ placed)
        nib.save(image, folder / f"Jones {k}.nii")
    return scene


def only(tree):
    (subject,) = tree.children.values()
    return subject.to_dataset().load()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("positions", [True, False])
def test_an_exported_table_gives_the_same_picture_again(tmp_path, monkeypatch, cli, positions):
    monkeypatch.setattr(plan, "_HELD_VALUES", 1000)
    monkeypatch.setattr(slabs, "SLAB_VALUES", 100_000)
    saved_scene(tmp_path / "in", positions)
    first = only(distalign.fuse(tmp_path / "in", tmp_path / "a.zarr"))
    assert first.attrs["quality"]["left_out_patches"] == [2]
    assert cli("export", tmp_path / "a.zarr", "-o", tmp_path / "out", "--format", "csv")[0] == 0
    (table,) = tmp_path.glob("out/*/transforms.csv")
    assert "Jones" not in table.read_text()

    again = only(distalign.fuse(tmp_path / "in", transforms=table))
    used = np.arange(11) != 2
    np.testing.assert_allclose(again["transform"][used], first["transform"][used], atol=1e-9)
    assert again.attrs["quality"]["empty_patches"] == [2]
    # The grid is now that of the first image as the table turns it.
    seen = np.argwhere(first["coverage"].values[0] > 3)
    between = np.linalg.solve(again.attrs["affine"], first.attrs["affine"])
    there = (seen[:, ::-1] @ between[:3, :3].T + between[:3, 3]).T[::-1]
    theirs = ndimage.map_coordinates(again["fused"].values[0], there)
    assert np.median(np.abs(theirs - first["fused"].values[0][tuple(seen.T)])) < 0.5


def test_a_numbered_table_fits_one_folder_of_so_many_patches(tmp_path):
    saved_scene(tmp_path / "in/a")
    (tmp_path / "t.csv").write_text("patch,tx,ty\n" + "".join(f"{k},0,0\n" for k in range(10)))
    with pytest.raises(DataError, match="numbers 10 patches"):
        distalign.fuse(tmp_path / "in", transforms=tmp_path / "t.csv")
    (tmp_path / "in/a/Jones 0.nii").unlink()
    saved_scene(tmp_path / "in/b")
    (tmp_path / "in/b/Jones 1.nii").unlink()
    with pytest.raises(DataError, match="give its folder alone"):
        distalign.fuse(tmp_path / "in", transforms=tmp_path / "t.csv")
