"""A subject may be several stacks on one clock."""

import json
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import xarray as xr
from playwright.sync_api import expect

import distalign
from distalign.cli import main
from distalign.phantoms import torso
from tests.formats.dicom_files import edit
from tests.scans import contents, dicom, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|is not recognized)")


@pytest.fixture(scope="module")
def stacks():
    sagittal = torso(slices=6, frames=20, size=32).dataset.compute().assign_attrs(thickness_mm=6)
    coronal = torso(slices=5, frames=24, size=40, orientation="coronal").dataset.compute()
    return {"cor": coronal.assign(time=coronal["time"] + 100), "sag": sagittal}


@pytest.fixture(scope="module")
def stacked(tmp_path_factory, stacks):
    """A folder with a cohort, its results and their report."""
    folder = tmp_path_factory.mktemp("stacked")
    groups = {f"two/{name}": stack for name, stack in stacks.items()} | {"one": tiny()}
    with chdir(folder):
        xr.DataTree.from_dict(groups).to_zarr("theirs.zarr", consolidated=False)
        assert main(["import", "theirs.zarr", "-o", "c.zarr"]) == 0
        assert main(["stack", "c.zarr", "-o", "r.zarr", "--bins", "3"]) == 0
        shutil.rmtree("theirs.zarr")
    return folder


@pytest.fixture
def cohort(run, stacked):
    """The cohort's path, with a copy of its results in the working folder."""
    shutil.copytree(stacked, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("c.*"))
    return stacked / "c.zarr"


def opened(store):
    return xr.open_datatree(store, consolidated=False).load()


def test_each_stack_is_a_child_group(cohort, stacks):
    imported, results = opened(cohort)["two"], opened("r.zarr")["two"]
    assert (list(results.data_vars), sorted(results.children)) == ([], ["cor", "sag"])
    assert imported["sag"].attrs["thickness_mm"] == results["sag"].attrs["thickness_mm"] == 6
    for name, stack in stacks.items():
        xr.testing.assert_equal(
            imported[name].to_dataset()[["image", "time"]], stack[["image", "time"]]
        )
        xr.testing.assert_equal(results[name]["state"], distalign.stack(stack)["state"])


@cache
def scanned(plane, least_mm, breath_mm):
    """A phantom, and its pictures in memory."""
    seconds = np.arange(0, 400, 0.05)
    depth = least_mm + breath_mm * np.sin(np.pi * seconds / 3.7 + np.sin(seconds / 5)) ** 4
    phantom = torso(28, 24, 56, seed=5, orientation=plane, trace=(seconds, depth))
    return phantom, phantom.dataset.compute()


@pytest.mark.parametrize("plane", ["coronal", "axial"])
def test_stacks_that_saw_unlike_breaths_get_matching_bins(plane):
    scans = {"sagittal": scanned("sagittal", 0, 18), plane: scanned(plane, 3, 12)}
    phantoms = {name: phantom for name, (phantom, _) in scans.items()}
    subject = xr.DataTree.from_dict({name: dataset for name, (_, dataset) in scans.items()})
    results = distalign.stack({"a": subject}, bins=10)["a"]
    assert "by their pictures" in [
        results[k].attrs["quality"].get("shared_scale") for k in phantoms
    ]
    first, second = (
        [one.depth[results[name]["bin"].values == k].mean() for k in (2, 3, 7, 8)]
        for name, one in phantoms.items()
    )
    np.testing.assert_allclose(first, second, atol=1)
    lines = [
        np.polyfit(one.depth[7:21].ravel(), results[name]["amplitude"].values[7:21].ravel(), 1)
        for name, one in phantoms.items()
    ]
    np.testing.assert_allclose(*(np.polyval(line, [3, 15]) for line in lines), atol=1)


def test_stacks_that_do_not_overlap_are_taken_to_breathe_alike(stacks):
    affine = np.array(stacks["cor"].attrs["affine"]) + np.outer([0, 0, 450, 0], [0, 0, 0, 1])
    apart = stacks | {"cor": stacks["cor"].assign_attrs(affine=affine.tolist())}
    results = distalign.stack({"a": xr.DataTree.from_dict(apart)})["a"]
    one, other = (own.attrs["quality"] for own in results.children.values())
    assert one["breath_mm"] == pytest.approx(other["breath_mm"], abs=0.002)
    assert "the same moving anatomy" in " ".join(one["not_checked"] + other["not_checked"])


def test_the_subject_has_its_worst_stacks_verdict_in_memory_as_in_a_store(stacks, tmp_path):
    noise = np.random.default_rng(0).normal(100, 5, stacks["sag"]["image"].shape)
    flat = stacks["sag"].assign(image=stacks["sag"]["image"].copy(data=noise))
    subjects = {"a": xr.DataTree.from_dict({"sag": stacks["sag"], "flat": flat})}
    held = distalign.stack(subjects).compute()
    xr.testing.assert_identical(distalign.stack(subjects, tmp_path / "r.zarr").compute(), held)
    quality = held["a"].attrs["quality"]
    worst = held["a/flat"].attrs["quality"]
    assert quality["verdict"] == worst["verdict"] != held["a/sag"].attrs["quality"]["verdict"]
    assert f"flat: {worst['reasons'][0]}" in quality["reasons"]
    distalign.export(held["a"], tmp_path / "out")
    assert (tmp_path / "out/a/flat_volumes.nii.gz").exists()


def test_dates_are_put_on_one_clock(stacks, tmp_path):
    start = np.datetime64("2020-01-01T10:00")
    dated = {
        name: one.assign(time=start + (one["time"] * 1000).round().astype("m8[ms]"))
        for name, one in stacks.items()
    }
    imported = distalign.import_scans({"a": xr.DataTree.from_dict(dated)}, tmp_path / "c.zarr")
    np.testing.assert_allclose(imported["a/cor/time"], stacks["cor"]["time"], atol=1e-3)
    mixed = xr.DataTree.from_dict(dated | {"sag": stacks["sag"]})
    with pytest.raises(distalign.DataError, match="one clock"):
        distalign.stack({"a": mixed})


def test_every_stack_is_exported_and_reported(run, cohort, page):
    for format in ("nifti", "nrrd", "ome-zarr", "csv", "dicom"):
        assert run(f"export r.zarr -o out --format {format}")[0] == 0
    for name, result in opened("r.zarr")["two"].children.items():
        voxels = np.asarray(nib.load(f"out/two/{name}_volumes.nii.gz").dataobj).T
        np.testing.assert_array_equal(voxels, result["volumes"])
    record = json.loads(Path("out/two/distalign.json").read_text())["exports"]["csv"]
    assert list(record["stacks"]) == ["cor", "sag"]
    series = [pydicom.dcmread(path) for path in Path("out/two").glob("*_dicom/*/0001.dcm")]
    assert len({one.SeriesNumber for one in series}) == 2 * (3 + 4)
    assert len({one.FrameOfReferenceUID for one in series}) == 1

    page.goto(Path("r.html").resolve().as_uri())
    page.get_by_role("table").get_by_role("link", name="two").click()
    expect(page.locator("h2")).to_have_text(["two", "Stack cor", "Stack sag"])
    assert page.locator(".viewer").count() == 2


@pytest.mark.parametrize("part", ["sag", "zarr.json", "cor/zarr.json", "cor/volumes/c/0/1/0/0"])
def test_a_loss_is_noticed_and_mended_around_a_users_file(run, cohort, part):
    Path("r.zarr/two/cor/notes.txt").write_text("mine")
    whole, lost = contents("r.zarr"), Path("r.zarr/two", part)
    shutil.rmtree(lost) if lost.is_dir() else lost.unlink()
    assert "two: error" in run("export r.zarr -o out")[1]
    assert run(f"stack {cohort} -o r.zarr --bins 3")[1].count("earlier run") == 1
    assert contents("r.zarr") == whole


def test_a_stack_that_is_added_to_a_subject_counts(run, cohort):
    shutil.copytree(cohort, "c.zarr")
    tiny().to_zarr("c.zarr", group="two/more", mode="a", consolidated=False)
    assert "input has changed" in run("stack c.zarr -o r.zarr --bins 3")[1]
    assert sorted(opened("r.zarr")["two"].children) == ["cor", "more", "sag"]
    assert "stack more: reference slice" in run("stack c.zarr -o x.zarr --reference-slice 4")[1]
    assert "two: error: it has several stacks" in run("align r.zarr -o al.zarr")[1]


def test_each_stack_joins_its_own_originals_if_they_are_of_one_study(run):
    for number in (1, 2):
        fields = {"StudyInstanceUID": "1.2", "EchoTime": number}
        paths = dicom(f"in/{number}", number, FrameOfReferenceUID=f"1.3.{number}", **fields)
    scans = [distalign.import_scans(f"in/{n}", f"{n}.zarr").leaves[0].to_dataset() for n in (1, 2)]
    distalign.stack(
        {"p": xr.DataTree.from_dict(dict(zip("ab", scans, strict=True)))}, "r.zarr", bins=2
    )
    assert run("export r.zarr -o out --format dicom --originals in")[0] == 0
    files = map(pydicom.dcmread, sorted(Path("out").glob("p/*/bin-00/0001.dcm")))
    assert [(one.FrameOfReferenceUID, one.EchoTime) for one in files] == [
        ("1.3.1", 1),
        ("1.3.2", 2),
    ]

    for path in paths.flat:
        edit(path, PatientID="OTHER")
    status, said = run("export r.zarr -o refused --format dicom --originals in")
    assert (status, "differ in patient" in said) == (1, True)
    assert not list(Path("refused").rglob("*.dcm"))
