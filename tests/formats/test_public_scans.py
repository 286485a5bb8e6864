import json

import numpy as np
import pydicom
import pytest

from distalign.errors import UsageError
from distalign.formats.survey import survey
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
        assert scan.instance[s, t] == file.SOPInstanceUID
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


def test_multi_frame_files_are_refused(public_data):
    with pytest.raises(UsageError, match="multi-frame"):
        survey([public_data / "scanner/siemens_xa10_enhanced/dicom"])
