"""One scan is one subject, and two scans are never one."""

import json
import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import xarray as xr

import distalign
from distalign.phantoms import kicking_fetus
from tests.formats.dicom_files import edit
from tests.scans import contents, dicom, mark_of, marks, nifti, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


def names(**folders):
    rows = "".join(f"{name},{folder}\n" for name, folder in folders.items())
    Path("n.csv").write_text(f"subject,folder\n{rows}")
    return "--names n.csv"


def test_a_file_that_is_edited_moved_or_renamed_stays_one_subject(run):
    run(f"stack {nifti('a/p.nii')} -o r.zarr")
    assert "input has changed" in run(f"stack {nifti('a/p.nii', 2)} -o r.zarr")[1]
    shutil.copytree("a", "b")
    assert "earlier run" in run("stack b -o r.zarr")[1]
    run(f"stack {nifti('b/p.nii', 3)} -o r.zarr")
    assert marks("r.zarr") == {"p": 3}
    Path("b/p.nii").rename("b/q.nii")
    run("stack b -o r.zarr")
    assert marks("r.zarr") == {"q": 3}
    assert len(Path("r.subjects.csv").read_text().splitlines()) == 2


def test_a_changed_pixel_is_noticed_though_size_and_time_are_not(run):
    image = nib.Nifti1Image(np.tile(tiny()["image"].values.T, (6, 6, 1, 1)), np.eye(4))
    nib.save(image, "p.nii")
    run("import p.nii -o c.zarr")
    before = os.stat("p.nii")  # noqa: PTH116
    with Path("p.nii").open("r+b") as file:
        file.seek(before.st_size // 4)  # in no part of the file that its key is made from
        file.write(b"\x11\x11")
    os.utime("p.nii", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "input has changed" in run("import p.nii -o c.zarr")[1]
    Path("p.nii").touch()
    assert "earlier run" in run("import p.nii -o c.zarr")[1]


@pytest.mark.parametrize("whole_tree", [True, False])
def test_a_changed_pixel_is_noticed_in_a_lazy_dataset(run, write_cohort, whole_tree):
    def stacked():
        options = {"consolidated": False, "chunks": None}
        if whole_tree:
            return distalign.stack(xr.open_datatree("cohort.zarr", **options), "r.zarr")["a"]
        return distalign.stack(xr.open_zarr("cohort.zarr", group="a", **options), "r.zarr")

    write_cohort({"a": tiny(1)})
    stacked()
    first = contents("r.zarr")
    assert (mark_of(stacked()), contents("r.zarr")) == (1, first)
    write_cohort({"a": tiny(2)})
    assert mark_of(stacked()) == 2


def test_other_pixels_in_memory_replace_nothing_unasked(run):
    distalign.stack(tiny(1), "r.zarr")
    distalign.stack(tiny(1), "r.zarr")
    with pytest.raises(distalign.DataError, match="other input"):
        distalign.stack(tiny(2), "r.zarr")
    assert marks("r.zarr") == {"subject": 1}


def test_a_new_name_replaces_the_old_everywhere(run):
    nifti("in/SECRET.nii")
    for given in ("", names(v01="in")):
        assert run(f"import in -o c.zarr {given}")[0] == run("stack c.zarr -o r.zarr")[0] == 0
    assert marks("c.zarr") == marks("r.zarr") == {"v01": 1}
    for path, content in (contents("c.zarr") | contents("r.zarr")).items():
        assert b"SECRET" not in content + bytes(path)
    assert "SECRET" not in Path("r.html").read_text()
    assert "earlier run" in run("stack in -o r.zarr")[1]  # the same scan, by another way


def test_a_chain_of_new_names_is_made_whole_or_not_at_all(run):
    nifti("in/a.nii", 1), nifti("in/b.nii", 2)
    run("stack in -o r.zarr")
    before, chain = contents("."), names(b="a.nii", c="b.nii")
    whole = Path("in/b.nii").read_bytes()
    Path("in/b.nii").write_bytes(whole[:2000])
    assert run(f"stack in -o r.zarr {chain} --overwrite")[0] == run("export r.zarr -o out")[0] == 1
    assert marks("r.zarr") == {"a": 1, "b": 2}
    assert Path("r.subjects.csv").read_bytes() == before[Path("r.subjects.csv")]
    Path("in/b.nii").write_bytes(whole)
    assert run(f"stack in -o r.zarr {chain}")[0] == 0
    assert run("stack in -o r.zarr")[1].count("earlier run") == 2
    assert marks("r.zarr") == {"b": 1, "c": 2}


def test_renumbered_and_compressed_files_keep_their_results_apart(run):
    nifti("in/p1.nii", 1), nifti("in/p2.nii", 2)
    run("stack in -o r.zarr")
    run("export r.zarr -o out")
    Path("in/p2.nii").rename("in/p3.nii")
    Path("in/p1.nii").rename("in/p2.nii")
    assert run("stack in -o r.zarr")[0] == 0
    assert "p2 holds the export of another scan" in run("export r.zarr -o out")[1]
    Path("in/p3.nii").unlink()
    nifti("in/p3.nii.gz", 2)
    assert run("stack in -o r.zarr")[1].count("earlier run") == 2
    assert marks("r.zarr") == {"p2": 1, "p3": 2}


@pytest.mark.parametrize("runs", [["in"], ["in/0", "in/1"]])
def test_files_that_differ_between_their_samples_are_two_scans(run, runs):
    voxels = np.tile(tiny()["image"].values.T, (6, 6, 1, 1))
    for number in range(2):
        voxels[5, 5, 8, 1] = number
        Path(f"in/{number}").mkdir(parents=True)
        nib.save(nib.Nifti1Image(voxels, np.eye(4)), f"in/{number}/scan.nii")
    assert [run(f"import {source} -o c.zarr")[0] for source in runs] == [0] * len(runs)
    assert len(marks("c.zarr")) == 2


def test_a_moved_cohort_is_followed(run):
    run(f"import {nifti('a.nii', 1)} -o c.zarr")
    run("stack c.zarr -o r.zarr")
    Path("c.zarr").rename("moved.zarr")
    assert "earlier run" in run("stack moved.zarr -o r.zarr")[1]
    run(f"import {nifti('a.nii', 2)} -o moved.zarr")
    assert (run("stack moved.zarr -o r.zarr")[0], marks("r.zarr")) == (0, {"a": 2})


def test_edits_and_new_names_pass_through_python(run):
    for mark, table in ((1, None), (2, None), (2, names(v01="in").split()[1])):
        nifti("in/a.nii", mark)
        distalign.stack(distalign.import_scans("in", "c.zarr", names=table), "r.zarr")
    assert marks("r.zarr") == {"v01": 2}


def test_lone_datasets_from_one_store_or_template_are_not_one_scan(run):
    cohort = distalign.import_scans({"a": tiny(1), "b": tiny(2)}, "c.zarr")
    first, second = (xr.open_zarr("c.zarr", group=name, consolidated=False) for name in "ab")
    distalign.export(distalign.stack(first, "r.zarr"), "out")
    with pytest.raises(distalign.DataError, match="other input"):
        distalign.stack(second, "r.zarr")
    derived = cohort["a"].to_dataset().assign(image=tiny(3)["image"])
    with pytest.raises(distalign.DataError, match="another scan"):
        distalign.export(distalign.stack(derived), "out")


@pytest.mark.parametrize("change", ["name", "anonymised", "series removed"])
def test_corrected_dicom_replaces_its_subject(run, change):
    dicom("first", series_per="slice")
    run("import first -o c.zarr")
    Path("first").rename("in")
    assert "earlier run" in run("import in -o c.zarr")[1]
    before = marks("c.zarr")
    if change == "anonymised":
        dicom("in", series_per="slice", PatientID="NEW")
    for path in Path("in").glob({"name": "*", "series removed": "001-*"}.get(change, "none")):
        edit(path, PatientName="RIGHT") if change == "name" else path.unlink()
    status, said = run("import in -o c.zarr")
    assert (status, "input has changed" in said) == (0, change != "name")
    assert marks("c.zarr") == before


def test_the_next_patient_in_the_same_folder_is_another_subject(run):
    for mark in (1, 2):
        dicom("incoming", mark, PatientID=str(mark))
        assert run("import incoming -o c.zarr")[0] == 0
    assert sorted(marks("c.zarr").values()) == [1, 2]


def test_reused_uids_do_not_make_two_patients_one(run):
    for mark in (1, 2):
        dicom(str(mark), mark, StudyInstanceUID="1.2", SeriesInstanceUID="1.3")
        status, _ = run(f"import {mark} -o c.zarr")
    assert (status, list(marks("c.zarr").values())) == (1, [1])
    run(f"import 2 -o c.zarr {names(second='2')}")
    assert sorted(marks("c.zarr").values()) == [1, 2]


def test_groups_with_the_same_pixels_are_subjects_of_their_own(run, write_cohort):
    ours = distalign.import_scans({"a": tiny()}, "c.zarr")["a"].to_dataset()
    run("stack c.zarr -o r.zarr")
    run(f"stack {write_cohort({'b': ours, 'c': ours})} -o r.zarr")
    assert list(marks("r.zarr")) == ["a", "b", "c"]


def test_an_edited_folder_of_patches_stays_one_subject(run):
    patches = kicking_fetus(patches=16, size=32, window=20, poses=2).dataset
    Path("in").mkdir()
    for k in range(16):
        for name, end in (("patches", ""), ("mask", "_mask")):
            values = patches[name][k].values.T.astype("f4")
            nib.save(nib.Nifti1Image(values, np.eye(4)), f"in/p{k}{end}.nii")
    fuse = "fuse in -o f.zarr --method average"
    run(fuse)
    Path("in/p3.nii").touch()
    assert "earlier run" in run(fuse)[1]
    assert run(f"{fuse} --spacing 0.0001")[0] == 1
    assert run("export f.zarr -o out")[0] == 0  # a wrong option did not change the input
    Path("in/p0.nii").unlink()
    assert run(fuse)[0] == run("export f.zarr -o out")[0] == 0
    (fused,) = xr.open_datatree("f.zarr", consolidated=False).children.values()
    assert fused.sizes["patch"] == 15


def test_an_export_never_lands_in_another_scans_folder(run):
    run(f"stack {nifti('A/dyn.nii', 1)} -o A.zarr")
    run(f"stack {nifti('B/dyn.nii', 2)} -o B.zarr")
    run("export A.zarr -o out")
    before, in_memory = contents("out"), distalign.stack(tiny(2))
    for format in ("nifti", "dicom"):
        status, said = run(f"export B.zarr -o out --format {format}")
        assert (status, "another scan" in said, contents("out")) == (1, True, before)
        with pytest.raises(distalign.DataError, match="another scan"):
            distalign.export({"dyn": in_memory}, "out", format=format)


def test_the_same_scan_may_be_exported_again_from_anywhere(run):
    run(f"stack {nifti('p.nii')} -o r.zarr")
    run("stack p.nii -o bins.zarr --bins 3")
    assert run("export r.zarr -o out --format csv")[0] == run("export bins.zarr -o out")[0] == 0
    run(f"stack {nifti('p.nii', 2)} -o r.zarr")
    status, said = run("export r.zarr -o out")
    assert (status, "changed since it was exported as csv" in said) == (0, True)
    record = json.loads(Path("out/p/distalign.json").read_text())["exports"]
    assert (record["csv"]["out_of_date"], record["nifti"]["out_of_date"]) == (True, False)


def test_no_uid_is_stored_or_exported(run):
    dicom("in", SOPInstanceUID=lambda s, t: f"1.2.20200101.{s + 1}.{t + 1}")
    run("import in -o c.zarr")
    theirs = tiny().assign(instance=(("slice", "frame"), np.full((4, 16), "1.2.20200101.9")))
    distalign.import_scans({"theirs": theirs}, "c.zarr")
    run("stack c.zarr -o r.zarr")
    run("export r.zarr -o out --format csv")
    for store in ("c.zarr", "r.zarr"):
        for subject in xr.open_datatree(store, consolidated=False).children.values():
            assert not any("20200101" in uid for uid in subject["instance"].values.ravel())
    assert not any(b"20200101" in content for content in contents("out").values())


@pytest.mark.parametrize("named", [False, True])
def test_anonymous_dicom_takes_no_name_from_a_file(run, named):
    run(f"import {nifti('in/SECRET.nii')} -o c.zarr {names(v01='in') if named else ''}")
    xr.open_datatree("c.zarr", consolidated=False).to_zarr("copy.zarr", consolidated=False)
    run("stack copy.zarr -o r.zarr --bins 2")
    run("export r.zarr -o out --format dicom")
    file = next(Path("out").rglob("*.dcm"))
    assert b"SECRET" not in file.read_bytes()
    assert (pydicom.dcmread(file).PatientName == "ANONYMOUS^v01") == named


def test_groups_of_one_store_are_not_taken_for_each_other(run):
    groups = {"site1/s": tiny(1), "site2/s": tiny(2), "a": tiny(3), "b": tiny(4)}
    xr.DataTree.from_dict(groups).to_zarr("w.zarr", consolidated=False)

    def opened(group):
        if group.startswith("site"):
            return xr.open_datatree("w.zarr", group=group, consolidated=False)
        return {"a": xr.open_zarr("w.zarr", group=group, consolidated=False)}

    for first, second in (("site1", "site2"), ("a", "b")):
        distalign.stack(opened(first), "r.zarr")
        with pytest.raises(distalign.DataError, match="other input"):
            distalign.stack(opened(second), "r.zarr")
