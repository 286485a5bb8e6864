import json
from functools import cache

import numpy as np
import pydicom
import pytest

from distalign.data.digests import concealed_uid
from distalign.formats.mr.survey import survey
from tests.formats.dicom_files import pixels


@pytest.mark.parametrize(
    "name",
    [
        "siemens_series_per_slice",
        "philips_classic_dynamic",
        "philips_classic_multiphase",
        "ge_classic_interleaved",
        "siemens_classic_sagittal",
    ],
)
def test_classic_dicom(public_data, name):
    folder = public_data / "scanner" / name
    expected = json.loads((folder / "expected.json").read_text())[0]
    (found,) = survey([folder / "dicom"]).found
    scan = found.scan
    assert list(scan.shape) == expected["shape_slice_time_row_col"]
    np.testing.assert_allclose(scan.affine, expected["affine_col_row_slice_to_LPS"], atol=1e-3)
    assert (scan.time is not None) == (name == "siemens_classic_sagittal")
    image = pixels(scan)
    for s, t in np.ndindex(scan.shape[:2]):
        file = pydicom.dcmread(folder / "dicom" / expected["order_slice_time"][s][t][0])
        assert scan.instance[s, t] == concealed_uid(file.SOPInstanceUID)
        values = file.pixel_array * float(file.get("RescaleSlope", 1))
        assert np.allclose(image[s, t], values)


def test_cardiac_cine(public_data):
    (found,) = survey([public_data / "scanner/ge_cardiac_cine"]).found
    assert found.scan.shape == (10, 20, 256, 256)
    assert found.scan.time is None
    assert np.linalg.norm(found.scan.affine[:3, 2]) == pytest.approx(8, abs=1e-3)
    assert pixels(found.scan).sum() == 1004281618


def test_nifti(public_data):
    timed, untimed = (found.scan for found in survey([public_data / "scanner/nifti_4d"]).found)
    assert pixels(timed).shape[:2] == (36, 6)
    assert timed.time.max() == pytest.approx(5 * 3.2 + 2.605)
    assert pixels(untimed).shape[:2] == (24, 2)
    assert untimed.time is None


@pytest.mark.parametrize("name", ["siemens_xa10_enhanced", "philips_enhanced_two_scalings"])
def test_enhanced_dicom(public_data, name):
    folder = public_data / "scanner" / name
    expected = json.loads((folder / "expected.json").read_text())[0]
    (found,) = survey([folder / "dicom"]).found
    scan, image = found.scan, pixels(found.scan)
    assert list(scan.shape) == expected["shape_slice_time_row_col"]
    np.testing.assert_allclose(scan.affine, expected["affine_col_row_slice_to_LPS"], atol=1e-3)
    read = cache(pydicom.dcmread)
    for s, t in np.ndindex(scan.shape[:2]):
        file, index = expected["order_slice_time"][s][t]
        file = read(folder / "dicom" / file)
        assert scan.instance[s, t] == f"{concealed_uid(file.SOPInstanceUID)}#{index + 1}"
        slope = expected["rescale_slope_intercept"][0][0]
        assert np.allclose(image[s, t], file.pixel_array[index] * slope)


@pytest.mark.parametrize("name", ["T2_", "T2_-interleaved"])
def test_three_formats_agree(public_data, name):
    folder = public_data / "scanner/philips_same_scan_three_formats"
    files = f"dicom/{name}.dcm", f"parrec/{name}.PAR", f"ref/{name}.nii.gz"
    dicom, parrec, nifti = (survey([folder / file]).found[0].scan for file in files)
    assert dicom.shape == (10, 2, 80, 80)
    for other, mm in ((parrec, 0.02), (nifti, 1)):
        np.testing.assert_allclose(other.affine, dicom.affine, atol=mm)
        np.testing.assert_allclose(pixels(other), pixels(dicom), rtol=1e-5)


def test_nrrd(public_data):
    (found,) = survey([public_data / "scanner/nrrd_4d"]).found
    assert pixels(found.scan).shape == (1, 60, 12, 9)
    np.testing.assert_allclose(found.scan.affine[:3, 3], [-128.578, -145.59, -66.973], atol=1e-3)


def test_transfer_syntaxes(public_data):
    files = list((public_data / "scanner/transfer_syntaxes").rglob("*.dcm"))
    assert len(files) == 5
    for file in files:
        scan = survey([file]).found[0].scan
        assert pixels(scan).sum() == 4493276
        assert "Geometry is unknown" in scan.notes[0]
