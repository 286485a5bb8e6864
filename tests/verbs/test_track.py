"""From an oblique scan's DICOM to an ITV: against the truth, SimpleITK and plastimatch."""

import csv
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from playwright.sync_api import expect

import distalign
from distalign.phantoms import torso
from distalign.phantoms.scoring import balls, dice
from tests.formats.dicom_files import write_series
from tests.scans import contents

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|is not recognized)")
needs_plastimatch = pytest.mark.skipif(not shutil.which("plastimatch"), reason="needs plastimatch")
needs_dciodvfy = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("track")
    phantom = torso(30, 20, 96, seed=81, period_s=3.4, orientation="oblique")
    write_series(folder / "scans", phantom.dataset["image"].values, phantom.affine, phantom.time)
    store = folder / "model.zarr"
    ((name, result),) = distalign.model(folder / "scans", store, bins=4, spacing=4).children.items()
    for format in ("nifti", "nrrd", "dicom"):
        originals = folder / "scans" if format == "dicom" else None
        distalign.export(store, folder / "out", format=format, split=True, originals=originals)
    shape, affine = result["midposition"].shape, np.array(result["midposition"].attrs["affine"])
    lesion, swept = phantom.lesion_masks(shape, affine)
    out = folder / "out" / name
    save(lesion, out / "midposition.nrrd", folder / "lesion.nii.gz")
    tracks = distalign.track(
        store, folder / "tracks", mask=folder / "lesion.nii.gz", originals=folder / "scans"
    )
    track, files = tracks[name].to_dataset().isel(structure=0), folder / "tracks" / name
    return SimpleNamespace(**locals())


def save(mask, like, path):
    image = sitk.GetImageFromArray(mask.astype(np.uint8))
    image.CopyInformation(sitk.ReadImage(like))
    sitk.WriteImage(image, path)


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def plastimatch(*words):
    subprocess.run(["plastimatch", *map(str, words)], check=True, capture_output=True)


def unlikeness(one, other):
    """Away from the edge, where programs differ in what lies outside."""
    inner = (slice(8, -8),) * 3
    return np.abs(one - other)[inner].mean() / other[inner].std()


def test_the_lesion_and_its_itv_are_near_the_truth(case):
    true = case.phantom.lesion_path(case.track["time_s"].values)
    assert np.linalg.norm(case.track["path"].values - true, axis=1).mean() < 1.2
    breath = np.ptp(np.quantile(true, [0.05, 0.95], axis=0), axis=0)
    np.testing.assert_allclose(case.track["breath"], breath, atol=1)
    itv, bins = voxels(case.files / "mask_itv.nii.gz"), voxels(case.files / "mask_bins.nii.gz")
    assert dice(itv, case.swept) > 0.9
    np.testing.assert_array_equal(voxels(case.files / "mask_midposition.nii.gz"), case.lesion)
    assert (bins <= itv).all()
    assert case.track["itv"] == pytest.approx(itv.sum() * 0.064)
    for number, own in enumerate(bins):
        centre = case.phantom.lesion_path(case.phantom.time[case.result["bin"] == number]).mean(0)
        ball = balls(case.shape, case.affine, [centre], case.phantom.lesion_mm / 2)
        # The lesion has about 100 voxels, so each one counts for 0.01.
        assert dice(own, ball) > 0.86
    table = rows(case.files / "paths.csv")
    assert [float(row["z_mm"]) for row in table] == case.track["path"].values[:, 2].tolist()
    assert rows(case.folder / "tracks/track.csv")[0]["verdict"] == "good"


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd"])
def test_simpleitk_warps_both_ways_with_the_fields(case, suffix):
    def transform(name):
        field = sitk.ReadImage(
            next(case.out.glob(f"fields-*/{name}.{suffix}")), sitk.sitkVectorFloat64
        )
        return sitk.DisplacementFieldTransform(field)

    middle, inhale = (case.out / f"{name}.{suffix}" for name in ("midposition", "bin-00"))
    assert unlikeness(voxels(middle), voxels(inhale)) > 0.03
    onto = sitk.Resample(sitk.ReadImage(middle), transform("midposition_to_bin-00"))
    assert unlikeness(sitk.GetArrayFromImage(onto), voxels(inhale)) < 1e-4
    back = sitk.Resample(sitk.ReadImage(inhale), transform("bin-00_to_midposition"))
    assert unlikeness(sitk.GetArrayFromImage(back), voxels(middle)) < 0.025  # interpolated twice
    moved = transform("bin-00_to_midposition").TransformPoint(case.track["midposition"].values)
    true = case.phantom.lesion_path(case.phantom.time[case.result["bin"] == 0]).mean(axis=0)
    np.testing.assert_allclose(moved, true, atol=1)


@needs_plastimatch
@pytest.mark.parametrize("grid", ["axial", "acquired"])
def test_plastimatch_warps_the_dicom_onto_a_bin(case, grid, tmp_path):
    distalign.export(case.store, tmp_path, format="nrrd", split=True, grid=grid)
    fixed = tmp_path / case.name / f"{'acquired_' * (grid == 'acquired')}bin-00.nrrd"
    given = ["--input", case.out / "midposition.nii.gz", "--fixed", fixed, "--default-value", 0]
    field = case.out / "fields-nrrd/midposition_to_bin-00.nrrd"
    plastimatch("warp", *given, "--xf", field, "--output-img", tmp_path / "warped.nrrd")
    plastimatch("warp", *given, "--output-img", tmp_path / "still.nrrd")
    warped, still = (
        unlikeness(voxels(tmp_path / f"{k}.nrrd"), voxels(fixed)) for k in ("warped", "still")
    )
    assert warped < (0.5 if grid == "acquired" else 0.01) * still  # its slices have a thickness


@needs_plastimatch
def test_plastimatch_reads_the_structure_set_back_to_the_masks(case, tmp_path):
    hollow = balls(case.shape, case.affine, [case.track["midposition"].values], 30) & ~case.lesion
    save(hollow, case.out / "midposition.nrrd", tmp_path / "hollow.nrrd")
    distalign.track(
        case.store, tmp_path, mask=tmp_path / "hollow.nrrd", originals=case.folder / "scans"
    )
    for files in (case.files, tmp_path / case.name):
        series = ["--referenced-ct", case.out / "dicom/midposition"]
        plastimatch(
            "convert",
            "--input",
            files / "structures.dcm",
            *series,
            "--output-prefix",
            tmp_path / "p",
        )
        for name in ("ITV", "midposition"):
            (theirs,) = (tmp_path / "p").glob(f"mask?{name}.*")
            ours = sitk.ReadImage(files / f"mask_{name.lower()}.nii.gz")
            np.testing.assert_allclose(
                sitk.ReadImage(theirs).GetOrigin(), ours.GetOrigin(), atol=0.01
            )
            np.testing.assert_array_equal(voxels(theirs), sitk.GetArrayFromImage(ours))


@needs_plastimatch
def test_a_structure_set_drawn_on_a_bin_says_so_and_goes_back_to_its_study(case, run):
    Path("drawn").mkdir()
    save(voxels(case.files / "mask_bins.nii.gz")[0], case.out / "bin-00.nrrd", "drawn/GTV.nrrd")
    plastimatch(
        "convert",
        "--input-prefix",
        "drawn",
        "--referenced-ct",
        case.out / "dicom/bin-00",
        "--output-dicom",
        "rt",
    )
    (drawn,) = Path("rt").iterdir()
    assert "'GTV', drawn on bin-00" in run(f"track {case.store} -o t --mask {drawn}")[1]
    assert dice(voxels(f"t/{case.name}/GTV_midposition.nii.gz"), case.lesion) > 0.9
    ours, image = (
        pydicom.dcmread(one)
        for one in (f"t/{case.name}/structures.dcm", case.out / "dicom/midposition/0001.dcm")
    )
    for key in ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert ours[key].value == image[key].value
    assert "and not on bin-02" in run(f"track {case.store} -o u --mask {drawn} --drawn-on 2")[1]

    plastimatch(
        "convert", "--input-prefix", "drawn", "--fixed", "drawn/GTV.nrrd", "--output-dicom", "other"
    )
    (foreign,) = Path("other").glob("rtss*")
    assert (
        "not drawn on a series of this model" in run(f"track {case.store} -o u --mask {foreign}")[1]
    )
    assert run(f"track {case.store} -o u --mask {foreign} --drawn-on 'Bin 0'")[0] == 0


@needs_dciodvfy
@pytest.mark.parametrize("anonymous", [False, True])
def test_the_structure_set_is_valid_and_refers_to_the_exported_series(case, anonymous, tmp_path):
    out, files = case.out, case.files
    if anonymous:
        distalign.export(case.store, tmp_path, format="dicom")
        distalign.track(case.store, tmp_path, mask=case.folder / "lesion.nii.gz")
        out = files = tmp_path / case.name
    for path in (files / "structures.dcm", out / "dicom/bin-01/0009.dcm"):
        said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
        assert "Error" not in said.stderr, said.stderr
    images = [pydicom.dcmread(path) for path in sorted((out / "dicom/midposition").iterdir())]
    assert (images[0].SliceThickness, images[0].SeriesDescription) == (4, "mid-position, computed")
    heights = {one.SOPInstanceUID: one.ImagePositionPatient[2] for one in images}
    for contour in pydicom.dcmread(files / "structures.dcm").ROIContourSequence[1].ContourSequence:
        height = heights[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        assert contour.ContourData[2] == pytest.approx(height, abs=0.001)


def test_an_instant_shows_the_frame_that_was_taken_then(case, run):
    depth, frames = case.phantom.depth[15], case.phantom.dataset["image"].values[15]
    times = case.phantom.time[15, [depth.argmin(), depth.argmax()]]
    line = f"export {case.store} -o out --grid acquired --times"
    assert run(f"{line} {times[0]} {times[1]}")[0] == 0
    exhale, inhale = voxels(f"out/{case.name}/acquired_instants.nii.gz")[:, 15]
    right, wrong = (np.std(one - frames[depth.argmax()]) for one in (inhale, exhale))
    assert right < 0.5 * wrong
    assert "no usable frames lie around 9000 s" in run(f"{line} 9000")[1]


def test_a_run_resumes_and_keeps_the_tracks_of_other_points(case, run, page):
    x, y, z = case.track["bin_path"].values[2]
    Path("p.csv").write_text(f"name,x,y,z\n=<b>1</b>,{x},{y},{z}\n")
    line = f"track {case.store} -o t --points p.csv"
    assert run(f"{line} --drawn-on 2")[0] == 0
    (row,) = rows(f"t/{case.name}/motion.csv")
    assert (row["structure"], row["itv_ml"]) == ("'=<b>1</b>", "")
    assert float(row["z_mm"]) == pytest.approx(case.track["midposition"].values[2], abs=0.3)
    before = contents("t")
    assert "earlier run" in run(f"{line} --drawn-on 2")[1]
    assert "other points or masks" in run(line)[1]
    assert contents("t") == before
    assert run(f"{line} --mask {case.folder}/lesion.nii.gz --overwrite")[0] == 0
    page.goto(Path("t/track.html").resolve().as_uri())
    expect(page.locator("h2")).to_have_text([case.name, "mask", "=<b>1</b>"])


def test_one_anatomys_marks_never_serve_another(case, run):
    cohort = {name: case.result.to_dataset() for name in ("a", "b", "c")}
    point = case.track["midposition"].values
    for given in ({"points": [point]}, {"mask": case.folder / "lesion.nii.gz"}):
        with pytest.raises(distalign.UsageError, match="there are 3 subjects"):
            distalign.track(cohort, "t", **given)
    Path("masks").mkdir()
    shutil.copy(case.folder / "lesion.nii.gz", "masks/B.nii.gz")
    assert list(distalign.track(cohort, "t", mask="masks").children) == ["b"]
    distalign.track(cohort, "t", points=[point], subjects=["a"])
    assert [row["subject"] for row in rows("t/track.csv")] == ["a", "b"]


def test_points_whose_subject_is_written_in_two_cases_are_all_followed(case, run):
    place = ",".join(map(str, case.track["midposition"].values))
    Path("p.csv").write_text(f"subject,name,x,y,z\nv01,one,{place}\nV01,two,{place}\n")
    tracks = distalign.track({"v01": case.result.to_dataset()}, "t", points="p.csv")
    assert tracks["v01"]["structure"].values.tolist() == ["one", "two"]


def test_places_that_the_model_cannot_speak_for_are_not_good(case, tmp_path):
    model = case.result.to_dataset()
    with pytest.raises(distalign.DataError, match="outside its slices"):
        distalign.track(model, tmp_path, points=[case.affine[:3, 3]])
    in_air = distalign.track(model, tmp_path, points=[(case.phantom.affine @ [3, 3, 2, 1])[:3]])
    assert "no signal" in in_air.attrs["quality"]["reasons"][0]
    for selection in (model.isel(z=slice(9, None)), model.isel(slice=[1, 2])):
        with pytest.raises(distalign.DataError, match="a selection"):
            distalign.track(selection, tmp_path, points=[[0, 0, 0]])


def test_a_mask_thinner_than_a_voxel_is_kept_and_doubted(case, tmp_path):
    sheet = sitk.GetImageFromArray(np.ones((1, 30, 30), np.uint8))
    layer = np.rint((case.track["midposition"].values[2] - case.affine[2, 3]) / 4) + 0.5
    sheet.SetOrigin([*case.track["midposition"].values[:2] - 15, case.affine[2, 3] + 4 * layer])
    sitk.WriteImage(sheet, tmp_path / "sheet.nrrd")
    track = distalign.track(case.result.to_dataset(), tmp_path, mask=tmp_path / "sheet.nrrd")
    assert track["volume"] > 0.9
    assert "was drawn with 0.9 ml" in track.attrs["quality"]["reasons"][0]


def test_marks_of_another_subject_are_refused(case, run):
    file = pydicom.dcmread(case.files / "structures.dcm")
    del file.ReferencedFrameOfReferenceSequence
    file.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = "1.2.3"
    file.save_as("other.dcm")
    line = f"track {case.store} -o t --drawn-on midposition"
    said = run(f"{line} --mask other.dcm --originals {case.folder}/scans")[1]
    assert "another scan or patient" in said
    Path("p.csv").write_text(f"subject,x,y,z\n{case.name},0,0,0\nv02,0,0,0")
    assert "'v02', which has no model" in run(f"{line} --points p.csv")[1]
