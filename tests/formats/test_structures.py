"""Points, masks and structure sets, as people and programs save them."""

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from distalign.errors import DistalignError
from distalign.exports.dicom_study import Study
from distalign.exports.picture import Label
from distalign.exports.rtstruct import write_structure_set
from distalign.formats.structures.masks import read_masks
from distalign.formats.structures.points import read_points
from distalign.formats.structures.rtstruct import read_structure_set

FCSV = (
    "# Markups fiducial file version = 4.11\n# CoordinateSystem = {}\n# columns = id,x,y,z,label\n"
)


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,z\nlesion,1.5,-2,30\n",
        "\ufeffPoints of Monday\r\n\r\nZ (mm);Name;X [mm];y_mm\r\n30;lesion;1,5;\u22122\r\n;;;\r\n",
        "label\tr\ta\ts\nlesion\t-1.5\t2\t3e1",
        'label,l,p,s,defined\n"lesion",1.5,-2,30,1\nunplaced,0,0,0,0\n',
        FCSV.format("LPS") + "7,1.5,-2,30,lesion\n",
        FCSV.format("0") + "7,-1.5,2,30,lesion\n",
    ],
)
def test_a_table_gives_the_same_point_however_it_was_saved(text, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    (point,) = read_points(tmp_path / "p.csv")[None]
    assert (point.name, point.affine[:3, 3].tolist()) == ("lesion", [1.5, -2, 30])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("1,2,3\n", "needs a header"),
        ("x (cm),y (cm),z (cm)\n1,2,3\n", "in LPS mm"),
        ("x,y,z\n", "no points"),
        ("x,y,z\n1,2,3\n1,two,3\n", "line 3"),
        ("x,y,z\n1,5,2,5,3,5\n", "more cells"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(text, said, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(DistalignError, match=said):
        read_points(tmp_path / "p.csv")


def oblique(seed=0):
    affine = np.eye(4)
    affine[:3] = np.c_[Rotation.random(rng=seed).as_matrix() * [1.5, 2, 4], [10, -20, 30]]
    return affine


def centre_of(structure):
    return (structure.affine @ [*np.argwhere(structure.mask).mean(axis=0)[::-1], 1])[:3]


@pytest.mark.parametrize("name", ["m.nii", "m.nii.gz", "m.mha", "m.nrrd"])
def test_a_damaged_mask_is_refused(tmp_path, name):
    mask = np.random.default_rng(0).random((30, 40, 40)) > 0.5
    sitk.WriteImage(sitk.GetImageFromArray(mask.astype("u1")), path := tmp_path / name, True)
    whole = path.read_bytes()
    assert read_masks(path)[0].mask.sum() == mask.sum()
    damaged = [whole[: len(whole) * 2 // 3]]
    if name != "m.nii":  # which has no checksum
        for at in len(whole) // 2 + 7 * np.arange(4):
            damaged.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(DistalignError, match=r"cut short|cannot read"):
            read_masks(path)


def test_labels_keep_their_place_in_every_format(tmp_path):
    labels = np.zeros((5, 6, 7), np.int16)
    labels[1, 2, 3], labels[4, 0, 6] = 2, 5
    nib.save(nib.Nifti1Image(labels.T, np.diag([-1, -1, 1, 1]) @ oblique()), tmp_path / "m.nii.gz")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "m.nii.gz"), tmp_path / "m.nrrd")
    for name in ("m.nii.gz", "m.nrrd"):
        two, five = read_masks(tmp_path / name)
        assert (two.name, five.name) == ("label 2", "label 5")
        np.testing.assert_allclose(centre_of(five), (oblique() @ [6, 0, 4, 1])[:3], atol=1e-3)


def test_overlapping_segments_keep_their_names(tmp_path):
    layers = np.zeros((2, 4, 5, 6), np.uint8)
    layers[0, 1:3], layers[1, 2, 3, 4] = 1, 1
    header = {"space": "RAS", "kinds": ["list", *["domain"] * 3], "space origin": [1, 2, 3]}
    header["space directions"] = np.r_[np.full((1, 3), np.nan), np.eye(3)]
    for n, name in enumerate(("liver", "GTV")):
        header |= {f"Segment{n}_Name": name, f"Segment{n}_Layer": n, f"Segment{n}_LabelValue": 1}
    nrrd.write(str(tmp_path / "s.seg.nrrd"), layers, header)
    liver, lesion = read_masks(tmp_path / "s.seg.nrrd")
    assert (liver.name, liver.mask.sum(), lesion.name) == ("liver", 60, "GTV")
    np.testing.assert_allclose(centre_of(lesion), [-3, -5, 7])


@pytest.mark.parametrize(
    ("values", "affine", "said"),
    [
        (np.zeros((3, 3, 3)), np.eye(4), "empty"),
        (np.arange(125.0).reshape(5, 5, 5), np.eye(4), "a picture"),
        (np.ones((3, 3, 3, 2)), np.eye(4), "not one volume"),
        (np.ones((3, 3, 3)), None, "where it lies"),
    ],
)
def test_what_is_not_a_mask_is_refused(values, affine, said, tmp_path):
    nib.save(nib.Nifti1Image(values, affine), tmp_path / "m.nii")
    with pytest.raises(DistalignError, match=said):
        read_masks(tmp_path / "m.nii")


@given(st.integers(0, 10_000), st.floats(0.3, 0.9))
def test_any_mask_in_any_plane_comes_back_from_a_structure_set(tmp_path_factory, seed, share):
    mask, affine = np.random.default_rng(seed).random((3, 9, 8)) < share, oblique(seed)
    path, study = tmp_path_factory.mktemp("rt") / "s.dcm", Study.anonymous("a")
    write_structure_set(path, {"GTV": mask}, affine, study, "image", Label("a"))
    (found,) = read_structure_set(path).structures(["GTV"], [affine])
    index = np.c_[np.argwhere(np.ones(mask.shape))[:, ::-1], np.ones(mask.size)]
    there = np.rint(index @ (np.linalg.inv(found.affine) @ affine).T)[:, 2::-1].astype(int)
    there = there.clip(0, np.subtract(found.mask.shape, 1))
    np.testing.assert_array_equal(found.mask[tuple(there.T)], mask.ravel())


@pytest.mark.parametrize(("planes", "filled"), [([0, 10], 2), ([0, 2, 4, 5], 6), ([3], 1)])
def test_planes_have_their_series_thickness_and_short_gaps_are_filled(planes, filled, tmp_path):
    mask, affine = np.zeros((11, 9, 9), bool), np.diag([2.0, 2, 4, 1])
    mask[planes, 2:7, 2:7] = True
    write_structure_set(
        tmp_path / "s", {"Печень": mask}, affine, Study.anonymous("a"), "i", Label("a")
    )
    (found,) = read_structure_set(tmp_path / "s").structures(["Печень"], [affine])
    assert found.mask.sum() * abs(np.linalg.det(found.affine)) == pytest.approx(
        400 * filled, rel=0.04
    )


def test_a_bare_array_and_text_of_another_encoding_are_refused(tmp_path):
    nrrd.write(str(tmp_path / "m.nrrd"), np.ones((3, 3, 3), "u1"))
    with pytest.raises(DistalignError, match="where it lies"):
        read_masks(tmp_path / "m.nrrd")
    (tmp_path / "p.csv").write_text("name,x,y,z\nLäsion,1,2,3", "cp1252")
    with pytest.raises(DistalignError, match="not UTF-8"):
        read_points(tmp_path / "p.csv")
