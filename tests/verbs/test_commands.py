import subprocess
import sys

import dask
import numpy as np
import pytest
import SimpleITK as sitk
import xarray as xr

from distalign.data.digests import concealed_uid
from distalign.phantoms import torso
from tests.scans import contents


@pytest.fixture(scope="module")
def phantom():
    return torso(slices=4, frames=24, size=32)


def opened(store):
    return xr.open_datatree(store, consolidated=False)


def test_a_missing_input_is_wrong_use(cli, tmp_path):
    for name in ("absent", "absent.zarr"):
        status, _, err = cli("stack", tmp_path / name, "-o", tmp_path / "results.zarr")
        assert status == 2
        assert name in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("output", ["cohort.zarr", "cohort.zarr/in.zarr", "other.zarr", "a", "a/b"])
def test_an_output_that_is_not_ours_is_left_alone(cli, subject, write_cohort, tmp_path, output):
    cohort = write_cohort({"one": subject})
    write_cohort({"one": subject}, "other.zarr")
    (tmp_path / "a").mkdir()
    (tmp_path / "a/b").write_text("a thesis")
    before = contents(tmp_path)
    assert cli("stack", cohort, "-o", tmp_path / output, "--overwrite")[0] == 2
    assert contents(tmp_path) == before


def test_running_again_resumes_and_notices_changes(cli, subject, write_cohort, tmp_path):
    cohort, results = write_cohort({"a": subject, "b": subject}), tmp_path / "results.zarr"
    command = ("stack", cohort, "-o", results)
    assert cli(*command)[0] == 0
    first = contents(results)

    (results / "b/zarr.json").unlink()
    lines = sorted(cli(*command)[1].splitlines())
    assert ["earlier run" in line for line in lines] == [True, False]
    assert contents(results) == first

    status, _, err = cli(*command, "--max-weight", 3)
    assert (status, "max_weight = 2.0" in err) == (2, True)
    other = write_cohort({"a": subject.assign(image=subject["image"] + 1)}, "other.zarr")
    status, _, err = cli("stack", other, "-o", results)
    assert (status, "from other input" in err) == (1, True)
    status, _, err = cli("stack", other, "-o", results, "--max-weight=3", "--overwrite")
    assert (status, "--overwrite" in err) == (2, False)
    assert contents(results) == first

    subject.isel(frame=slice(20)).to_zarr(cohort, group="a", mode="w", consolidated=False)
    assert "input has changed" in cli(*command)[2]
    assert opened(results)["a"].sizes["volume"] == 20
    cli(*command, "--max-weight", 3, "--overwrite")
    assert [float(one["weight"].max()) for one in opened(results).children.values()] == [3, 3]


def test_export_keeps_a_file_that_is_not_ours(cli, subject, write_cohort, tmp_path):
    cli("stack", write_cohort({"a": subject, "b": subject}), "-o", tmp_path / "results.zarr")
    theirs = tmp_path / "out/a/volumes.nii.gz"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("theirs")
    for _ in range(2):
        status, out, err = cli("export", tmp_path / "results.zarr", "-o", tmp_path / "out")
        assert (status, out[:7], theirs.read_text()) == (1, "b: done", "theirs")
        assert "did not write it" in err


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_real_dicom_becomes_volumes_in_the_scanners_geometry(cli, public_data, tmp_path):
    import pydicom

    folder, results = public_data / "scanner/ge_cardiac_cine", tmp_path / "results.zarr"
    assert cli("stack", folder, "-o", results)[0] == 0
    assert cli("export", results, "-o", tmp_path / "out", "--format", "nifti")[0] == 0
    ((name, result),) = opened(results).children.items()
    assert str(folder) in (tmp_path / "results.subjects.csv").read_text()
    image = sitk.ReadImage(tmp_path / "out" / name / "volumes.nii.gz")
    assert image.GetSize() == (256, 256, 10, 20)
    files = {concealed_uid(f.SOPInstanceUID): f for f in map(pydicom.dcmread, folder.iterdir())}
    for number, frame in enumerate(result["source"].values[7]):
        file = files[result["instance"].values[number, frame]]
        np.testing.assert_array_equal(
            sitk.GetArrayViewFromImage(image)[7, number], file.pixel_array
        )
        across, down = np.reshape(file.ImageOrientationPatient, (2, 3))
        corner = 255 * (across * file.PixelSpacing[1] + down * file.PixelSpacing[0])
        ours = image.TransformIndexToPhysicalPoint((255, 255, number, 0))[:3]
        np.testing.assert_allclose(ours, corner + file.ImagePositionPatient, atol=0.02)


def test_the_demo_runs_from_any_folder(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "distalign", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    errors = [line.split() for line in done.stdout.splitlines() if "mm stacked" in line]
    assert len(errors) == len(list(tmp_path.glob("*/nifti/*/volumes.nii.gz"))) == 3
    assert all(float(words[5]) < float(words[1]) for words in errors)
    assert (tmp_path / "distalign-demo/before-after.png").read_bytes().startswith(b"\x89PNG")


def test_a_scheduler_that_is_not_there_leaves_dask_as_it_was(cli, tmp_path):
    status, _, err = cli(
        "stack", tmp_path, "-o", tmp_path / "r.zarr", "--scheduler", "tls://127.0.0.1:1"
    )
    assert (status, "--tls" in err) == (2, True)
    assert dask.config.get("scheduler", None) is None


def test_help_imports_nothing_heavy():
    code = "import sys, distalign.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
