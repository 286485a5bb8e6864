import csv
import json
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pydicom
import pytest
import xarray as xr

import distalign
from distalign.data.digests import concealed_uid
from distalign.engine.outcome import Quiet
from distalign.errors import UsageError
from distalign.exports import content
from distalign.verbs.export.plan import run as export_results
from distalign.verbs.export.settings import FORMATS, ExportSettings
from tests.formats.dicom_files import edit, write_series
from tests.scans import contents

NAME = "山田^ファントム"
UIDS = np.array([[f"1.2.3.{s + 1}.{t + 1}" for t in range(30)] for s in range(8)])
needs_dciodvfy = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy")


@pytest.fixture(scope="module")
def stacked(phantom):
    return distalign.stack(phantom.dataset, bins=5).compute()


@pytest.fixture
def result(stacked):
    """Five phase bins of a doubtful, compensated subject. Bin 2 misses slice 3."""
    result = stacked.copy(deep=True)
    result["missing"][:] = False
    result["missing"][2, 3], result["missing_mm"][2, 3] = True, 4.2
    result.attrs["settings"]["bin_by"] = "phase"
    result.attrs["quality"] |= {"verdict": "doubtful", "reasons": ["a reason"]}
    return result.assign_attrs(compensated=True)


@pytest.fixture(scope="module")
def scanner_files(stacked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scanner")
    write_series(
        folder,
        np.zeros((8, 30, 2, 2), "u2"),
        np.array(stacked.attrs["affine"]),
        SpecificCharacterSet=["", "ISO 2022 IR 87"],
        PatientName=NAME,
        SOPInstanceUID=lambda s, t: str(UIDS[s, t]),
    )
    return folder


@pytest.fixture
def originals(result, scanner_files, tmp_path):
    """The files that `result` is then said to come from."""
    result["instance"] = ("slice", "frame"), UIDS
    return shutil.copytree(scanner_files, tmp_path / "originals")


@pytest.fixture
def export(tmp_path):
    def run(result, format="nifti", **options):
        return export_results(
            {"a": result}, tmp_path / "out", Quiet(), ExportSettings(format, **options)
        )["a"]

    return run


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out/a"


def assert_valid(folder):
    for path in folder.glob("dicom/*/0004.dcm"):
        said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
        assert "MRImage" in said.stderr
        assert "Error" not in said.stderr, said.stderr


@pytest.mark.parametrize(
    ("format", "path", "said"),
    [
        ("nifti", "volumes.nii.gz", None),
        ("nrrd", "volumes.seq.nrrd", b"DOUBTFUL, 1 slices filled in, compensated"),
        ("ome-zarr", "volumes.ome.zarr/zarr.json", b"DOUBTFUL, 1 slices filled in, compensated"),
        ("dicom", "dicom/bin-02/0004.dcm", b"40% phase, DOUBTFUL, 1 slices filled in, compensated"),
        ("csv", "frames.csv", b"doubtful"),
    ],
)
def test_doubts_travel_with_every_format(format, path, said, result, export, out):
    message = export(result, format).message
    assert all(word in message for word in ("doubtful", "a reason", "compensated", "1 of 40"))
    record = json.loads((out / "distalign.json").read_text())["exports"][format]
    assert (record["missing"], record["quality"]["verdict"]) == ({"2": [3]}, "doubtful")
    assert record["missing_mm"] == {"2": [4.2]}
    assert (said or b"") in (out / path).read_bytes()


def test_a_stand_in_is_called_what_it_is(result, export, out):
    older = result.drop_vars("missing_mm").copy(deep=True)
    older["source"][2, 3], older["volumes"][2, 3] = -1, 0
    for one, said, label in [
        (result, "computed from frames of other states; its nearest frame is 4.2 mm", "filled in"),
        (result.assign_attrs(compensated=False), "taken from the nearest state", "filled in"),
        (older, "filled with zeros", "missing"),
    ]:
        assert said.split(";")[0] in export(one.isel(volume=[2]), "dicom").message
        image = pydicom.dcmread(out / "dicom/bin-02/0004.dcm")
        assert said in image.ImageComments
        assert f"1 slices {label}" in image.SeriesDescription


def test_volumes_keep_their_order_across_runs(result, export, out, monkeypatch):
    monkeypatch.setattr(content, "_RUN_BYTES", 2 * result["volumes"][0].nbytes)
    result["volumes"].encoding["preferred_chunks"] = {"volume": 3}
    export(result)
    for name in ("volumes", "average", "maximum", "minimum", "mid_ventilation"):
        image = nib.load(out / f"{name}.nii.gz")
        np.testing.assert_array_equal(np.asarray(image.dataobj).T, result[name])
        assert b"DOUBTFUL" in image.header["descrip"].item()


def test_bins_without_direction_end_at_50_percent(result, export, out):
    result.attrs["settings"]["bin_by"] = "amplitude"
    result["volume_direction"][:] = 0
    export(result, "dicom")
    assert pydicom.dcmread(out / "dicom/bin-04/0001.dcm").SeriesDescription[:13] == "50% amplitude"


def test_the_table_has_every_frame(result, originals, export, out):
    export(result, "csv")
    assert "1.2.3" not in (out / "frames.csv").read_text()
    export(result, "csv", originals=originals)
    rows = list(csv.DictReader((out / "frames.csv").read_text().splitlines()))
    assert len(rows) == 240
    assert [rows[67][key] for key in ("slice", "frame", "instance")] == ["2", "7", "1.2.3.3.8"]
    assert np.float32(rows[67]["depth_mm"]) == np.float32(result["amplitude"][2, 7])


@pytest.mark.parametrize("format", FORMATS[:4])
def test_our_earlier_export_is_replaced_whole(format, result, export, out):
    export(result, "csv")
    export(result, format, split=True)
    assert list(out.rglob("bin-04*"))
    assert export(result.isel(volume=slice(4)), format, split=True).status == "done"
    assert not list(out.rglob("bin-04*")) + list(out.glob(".*"))
    assert (out / "frames.csv").exists()


@pytest.mark.parametrize(
    "theirs", ["dicom/contours.dcm", "dicom/bin-00/0001.dcm", "distalign.json"]
)
def test_other_peoples_files_are_kept(theirs, result, export, out):
    export(result, "dicom")
    (out / theirs).write_text("theirs")
    before = contents(out)
    assert "did not write it" in export(result, "dicom").message
    assert contents(out) == before


def test_a_failed_export_leaves_the_earlier_one(result, export, out):
    export(result, "dicom")
    before = contents(out)
    result["average"][0, 0, 0] = np.nan
    assert export(result, "dicom").status == "error"
    assert contents(out) == before


def test_dicom_files_with_its_study(result, originals, export, out):
    result["source"][2, 3] = -1  # as in older stores
    outcome = export(result, "dicom", originals=originals)
    theirs = pydicom.dcmread(next(originals.iterdir()))
    ours = [pydicom.dcmread(path) for path in sorted(out.glob("dicom/*/*.dcm"))]
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert all(one.get(keyword) == theirs.get(keyword) for one in ours)
    assert ours[0].PatientName == NAME
    assert len({one.SOPInstanceUID for one in ours}) == 9 * 8
    assert len({one.SeriesInstanceUID for one in ours} - {theirs.SeriesInstanceUID}) == 9
    (source,) = pydicom.dcmread(out / "dicom/bin-01/0003.dcm").SourceImageSequence
    assert source.ReferencedSOPInstanceUID == result["instance"][2, result["source"][1, 2]]
    blank = pydicom.dcmread(out / "dicom/bin-02/0004.dcm")
    assert "zeros" in blank.ImageComments
    assert "SourceImageSequence" not in blank
    assert "PHANTOM" not in outcome.message + (out / "distalign.json").read_text()


def test_frames_of_a_multi_frame_original_are_referenced(result, originals, export, out):
    edit(originals / "001-1.dcm", SOPClassUID=pydicom.uid.EnhancedMRImageStorage)
    result["instance"] = ("slice", "frame"), np.full((8, 30), "1.2.3.1.1#7")
    export(result, "dicom", originals=originals)
    (source,) = pydicom.dcmread(out / "dicom/bin-01/0003.dcm").SourceImageSequence
    assert (source.ReferencedSOPInstanceUID, source.ReferencedFrameNumber) == ("1.2.3.1.1", 7)


def test_another_patients_fields_are_never_taken(result, originals, export, out):
    def refusal(result):
        return export(result, "dicom", originals=originals).message

    used = originals / f"001-{int(result['source'][0, 0]) * 8 + 1}.dcm"
    moved = np.array(result.attrs["affine"]) + 50 * np.eye(4, k=3)
    assert "another scan" in refusal(result.assign_attrs(affine=moved.tolist()))
    assert "no DICOM instance UIDs" in refusal(result.drop_vars("instance"))
    edit(shutil.copy(used, originals / "copy"), PatientID="OTHER")
    assert "differ in patient" in refusal(result)
    (originals / "copy").unlink()
    used.unlink()
    assert "not among the originals" in refusal(result)
    assert not out.exists()


def test_wrong_use_is_refused(result, export, tmp_path):
    for format, options in [
        ("png", {}),
        ("csv", {"split": True}),
        ("nifti", {"originals": tmp_path / "elsewhere"}),
        ("dicom", {"originals": tmp_path / "absent"}),
        ("dicom", {"originals": tmp_path}),
    ]:
        with pytest.raises(UsageError):
            export(result, format, **options)


def test_bins_are_a_sequence_to_a_viewer(result, export, out):
    export(result, "dicom")
    series = [pydicom.dcmread(path) for path in sorted(out.glob("dicom/bin-*/0002.dcm"))]
    assert [one.NominalPercentageOfRespiratoryPhase for one in series] == [0, 20, 40, 60, 80]
    assert [one.TemporalPositionIdentifier for one in series] == [1, 2, 3, 4, 5]
    for times in ([one.SeriesTime for one in series], [one.AcquisitionTime for one in series]):
        assert times == sorted(set(times))


@needs_dciodvfy
def test_dciodvfy_finds_no_error(result, originals, export, out):
    assert "anonymous" in export(result, "dicom").message
    assert_valid(out)
    assert export(result, "dicom", originals=originals).status == "done"
    assert_valid(out)


@needs_dciodvfy
@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_a_real_scan_gives_valid_dicom(cli, public_data, tmp_path):
    folder, store = public_data / "scanner/ge_cardiac_cine", tmp_path / "results.zarr"
    cli("stack", folder, "-o", store)
    ((name, outcome),) = export_results(
        store, tmp_path, Quiet(), ExportSettings("dicom", originals=folder)
    ).items()
    assert outcome.status == "done", outcome.message
    assert_valid(tmp_path / name)
    every = map(pydicom.dcmread, folder.glob("*.dcm"))
    files = {concealed_uid(one.SOPInstanceUID): one for one in every}
    result = xr.open_zarr(store, group=name, consolidated=False).compute()
    assert len(list(tmp_path.glob("*/dicom/*"))) == result.sizes["volume"]
    for ours in map(pydicom.dcmread, sorted(tmp_path.glob("*/dicom/volume-0007/*"))):
        number = ours.InstanceNumber - 1
        theirs = files[result["instance"].values[number, result["source"].values[7, number]]]
        assert theirs.SOPInstanceUID in str(
            [ours.get("ImageComments"), *ours.get("SourceImageSequence", [])][-1]
        )
        np.testing.assert_array_equal(ours.pixel_array, theirs.pixel_array)
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"):
            np.testing.assert_allclose(ours.get(keyword), theirs.get(keyword), atol=0.01)
        assert (ours.StudyInstanceUID, ours.EchoTime) == (theirs.StudyInstanceUID, 1.676)
        assert ours.FrameOfReferenceUID in {one.FrameOfReferenceUID for one in files.values()}


def test_a_selection_keeps_its_place_and_its_labels(result, export, out):
    part = result.isel(volume=[1, 2], slice=slice(2, 5), row=slice(1, None, 2))
    assert export(part, "dicom").status == "done"
    first = pydicom.dcmread(out / "dicom/bin-02/0001.dcm")
    affine = np.array(result.attrs["affine"])
    assert first.SeriesDescription.startswith("40% phase")
    np.testing.assert_allclose(first.ImagePositionPatient, (affine @ [0, 1, 2, 1])[:3], atol=1e-4)
    np.testing.assert_allclose(first.PixelSpacing[0], 2 * np.linalg.norm(affine[:3, 1]), atol=1e-4)
    assert "uneven" in export(result.isel(slice=[0, 1, 3])).message
    assert "select with a list" in export(result.isel(volume=0)).message
