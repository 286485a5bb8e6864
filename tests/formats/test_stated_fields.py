"""Fields of NRRD, NIfTI, PAR and PLUS files that bear on place, value or kind."""

import json

import nibabel as nib
import nrrd
import numpy as np
import pytest
from nibabel.parrec import load

from distalign.data.geometry import LPS_TO_RAS
from distalign.errors import DataError
from distalign.formats.mr.survey import survey
from distalign.formats.ultrasound.sweeps import open_sweep
from tests.formats.dicom_files import pixels
from tests.formats.test_protocols import AFFINE, IMAGE, moved, only, scans

IN_FILE = IMAGE.transpose(3, 2, 0, 1)


@pytest.mark.parametrize("axis", [0, 2, 3])
@pytest.mark.parametrize(
    ("space", "signs"),
    [("RAS", [-1, -1, 1]), ("left-anterior-superior-time", [1, -1, 1]), ("RAST", [-1, -1, 1])],
)
def test_nrrd_keeps_its_space_units_and_kinds(tmp_path, space, signs, axis):
    timed, stated = space.lower().endswith(("t", "time")), (AFFINE[:3].T * signs) / 10
    stated = np.c_[stated, np.zeros(4)] if timed else stated
    along_time = [0, 0, 0, 1] if timed else np.full(3, np.nan)
    header = {
        "space": space,
        "space directions": np.insert(stated[:3], axis, along_time, axis=0),
        "space origin": stated[3],
        "space units": ["cm"] * 3 + ["s"] * timed,
        "kinds": np.insert(["space"] * 3, axis, "time").tolist(),
    }
    nrrd.write(str(tmp_path / "a.nrrd"), np.moveaxis(IN_FILE, 3, axis), header)
    only(tmp_path, times=None)


def test_nrrd_with_no_space_has_the_ends_of_its_axes(tmp_path):
    header = {
        "axis mins": [10, 0, 0, 0],
        "axis maxs": [34, 20, 30, 7],
        "centerings": ["cell", "cell", "node", "node"],
    }
    nrrd.write(str(tmp_path / "a.nrrd"), IN_FILE, header)
    only(tmp_path, times=None, affine=np.diag([2, 2, 6, 1]) + np.outer([11, 1, 0, 0], [0, 0, 0, 1]))


def test_milliseconds_are_not_taken_for_metres(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), IN_FILE, {"units": ["mm", "mm", "ms", "mm"]})
    assert "unit of length" in str(*scans(tmp_path))


def save(path, voxels=IN_FILE, affine=AFFINE, **sidecar):
    nib.save(nib.Nifti1Image(voxels, LPS_TO_RAS @ affine), path.with_suffix(".nii"))
    path.with_suffix(".json").write_text(json.dumps(sidecar))


def test_a_series_on_the_fifth_axis_among_its_phases(tmp_path):
    save(tmp_path / "arterial_phase", IN_FILE[:, :, :, None], SliceThickness=5)
    save(tmp_path / "other", ImageType=["ORIGINAL", "PRIMARY", "P"])
    save(tmp_path / "flow", ImageType=["DERIVED", "PRIMARY", "VELOCITY"])
    save(tmp_path / "scan_ph_t300")
    assert only(tmp_path, times=None).thickness_mm == 5


def test_a_diffusion_series_is_refused(tmp_path):
    save(tmp_path / "a")
    (tmp_path / "a.bval").write_text("50 400 " * 4)
    assert "differ in b-value" in str(*scans(tmp_path))


def test_a_file_for_each_slice_is_one_scan_unless_one_is_missing(tmp_path):
    for number in range(6):
        save(tmp_path / f"v01_cine_{14 - number}", IN_FILE[:, :, [number]], moved(number))
    only(tmp_path, times=None)
    assert survey([tmp_path]).found[0].name == "v01_cine"
    (tmp_path / "v01_cine_12.nii").unlink()
    assert "evenly spaced" in str(*scans(tmp_path))


@pytest.mark.parametrize(("name", "step"), [("scan{}", 0), ("sub-0{}_cine", 3)])
def test_lone_slices_at_one_place_or_of_other_people_stay_subjects(tmp_path, name, step):
    for number in range(3):
        save(tmp_path / name.format(number), IN_FILE[:, :, [number]], moved(step * number))
    assert len(scans(tmp_path)) == 3


@pytest.mark.parametrize("fault", ["numbered from the other end", "gap"])
def test_par_slices_lie_where_they_say(public_data, tmp_path, fault):
    source = public_data / "scanner/parrec_dynamic/phantom_EPI_asc_CLEAR_2_1.PAR"
    (right,), thickness = scans(source), load(source).header.image_defs["slice thickness"][0]
    lines = [
        line.split() if line.strip()[:1].isdigit() else [line]
        for line in source.read_text().splitlines()
    ]
    for cells in (cells for cells in lines if len(cells) > 1):
        cells[23 if fault == "gap" else 0] = str(
            -thickness if fault == "gap" else 10 - int(cells[0])
        )
    (tmp_path / "a.PAR").write_text("\n".join(map(" ".join, lines)))
    (tmp_path / "a.REC").write_bytes(source.with_suffix(".REC").read_bytes())
    (found,) = scans(tmp_path)
    np.testing.assert_array_equal(pixels(found), pixels(right))
    np.testing.assert_allclose(found.affine, right.affine, atol=0.02)


def sweep(folder, depths, spacing=1.0, invalid=()):
    header = {"kinds": ["domain", "domain", "list"], "spacings": [spacing, spacing, np.nan]}
    for n, depth in enumerate(depths):
        pose = np.eye(4) + np.outer([0, 0, depth, 0], [0, 0, 0, 1])
        header[f"Seq_Frame{n:04}_ImageToReferenceTransform"] = " ".join(map(str, pose.ravel()))
        header[f"Seq_Frame{n:04}_Status"] = "INVALID" if n in invalid else "OK"
    nrrd.write(str(folder / "a.igs.nrrd"), np.full((31, 41, len(depths)), 99, "u1"), header)
    return open_sweep(folder / "a.igs.nrrd", None, 0.5)


def test_frozen_and_invalid_frames_are_skipped_and_the_pixel_size_is_used(tmp_path):
    found = sweep(tmp_path, [0, 1, 1, 1, 2, 3, 4], spacing=0.5, invalid=[5])
    assert (found.count, found.shape) == (4, (9, 41, 31))
    assert "2 frames are skipped: each has the same pose" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("depths", "said"), [([2] * 5, "same pose"), ([0, 0.01, 0.02], "one place")]
)
def test_a_sweep_that_goes_nowhere_is_refused(tmp_path, depths, said):
    with pytest.raises(DataError, match=said):
        sweep(tmp_path, depths)
