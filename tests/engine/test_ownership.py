"""Only files that we wrote are ever deleted or replaced."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import distalign
from distalign.cli import main
from tests.scans import contents, dicom, marks, nifti, tiny
from tests.snapshots import Snapshot

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|is not recognized)")


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    def prepare():
        nifti("p.nii")
        for line in ("import -o c.zarr", "import -o stores/p", "stack -o r.zarr --bins 3"):
            assert main([*line.split(), "p.nii"]) == 0

    return Snapshot(tmp_path_factory.mktemp("stores"), prepare)


@pytest.fixture
def stores(run, snapshot, monkeypatch):
    monkeypatch.chdir(snapshot.restored())


@pytest.mark.parametrize("option", ["", "--overwrite"])
def test_a_scan_inside_the_output_is_kept(run, option):
    run(f"import {nifti('p1.nii')} -o study")
    before = nifti(Path("study/p2/p2.nii"), 2).read_bytes()
    status, said = run(f"import study/p2 -o study {option}")
    assert (status, "did not write it" in said) == (1, True)
    assert contents("study/p2") == {Path("study/p2/p2.nii"): before}


@pytest.mark.parametrize(
    "theirs",
    # A folder is renamed whole unless one file in it is seen as the user's, so each is tried alone.
    ["notes/a.txt", "p/mask.nii", "p/volumes/c/0/mine", "p/scratch/draft.txt", "p/e/"],
)
def test_a_users_file_outlasts_every_replacement(run, stores, theirs):
    path = Path("r.zarr", theirs)
    (path if theirs.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text("mine")
    assert run("stack p.nii -o r.zarr --overwrite")[0] == 0
    assert not Path("r.zarr/p/average").exists()
    Path("n.csv").write_text("subject,folder\nv01,p.nii\n")
    assert run("stack p.nii -o r.zarr --names n.csv")[0] == 0
    assert marks("r.zarr") == {"v01": 1}
    assert path.is_dir() or path.read_text() == "mine"
    assert run("export r.zarr -o out")[0] == 0


def test_a_users_copy_of_a_subject_is_not_taken_for_a_twin(run, stores):
    shutil.copytree("r.zarr/p", "r.zarr/backup")
    assert run(f"stack {nifti('p.nii', 2)} -o r.zarr --overwrite")[0] == 0
    assert marks("r.zarr") == {"backup": 1, "p": 2}


def test_a_users_group_variable_or_link_is_never_replaced(run):
    distalign.import_scans({"a": tiny(1).drop_vars("time")}, "c.zarr")
    tiny(2)[["time"]].to_zarr("c.zarr", group="a", mode="a", consolidated=False)
    tiny(3).to_zarr("c.zarr", group="b", mode="a", consolidated=False)
    distalign.import_scans({"c": tiny(4)}, "elsewhere.zarr")
    Path("c.zarr/c").symlink_to(Path("elsewhere.zarr/c").resolve())
    before = contents(".")
    for name in "abc":
        with pytest.raises(distalign.DataError, match="did not write it"):
            distalign.import_scans({name: tiny(9)}, "c.zarr", overwrite=True)
    assert contents(".") == before


@pytest.mark.parametrize(
    "command",
    [
        "import p.nii -o r.zarr",
        "import p.nii -o r.zarr/p",
        "stack p.nii -o c.zarr --overwrite",
        "stack p.nii -o c.zarr/more.zarr",
        "align a.npy a.npy -o c.zarr/p/aligned.zarr",
        "export r.zarr -o c.zarr",
        "export r.zarr -o c.zarr/exported",
        "export r.zarr -o stores",
        "report r.zarr -o c.zarr/report.html",
    ],
)
def test_no_command_writes_into_another_store(run, stores, command):
    np.save("a.npy", np.random.default_rng(0).random((30, 2)))
    before = contents(".")
    assert run(command)[0] != 0
    assert contents(".") == before


def test_lazy_subjects_can_be_imported_over_their_own_store(run):
    tree = distalign.import_scans({"a": tiny(1), "b": tiny(2)}, "c.zarr")
    swapped = {"a": tree["b"].to_dataset(), "b": tree["a"].to_dataset()}
    distalign.import_scans(swapped | {"c": tree["a"].to_dataset()}, "c.zarr", overwrite=True)
    assert marks("c.zarr") == {"a": 2, "b": 1, "c": 1}


def test_a_lazy_result_never_shows_the_one_that_replaced_it(run):
    first = distalign.stack(tiny(1), "r.zarr")
    distalign.stack(tiny(2), "r.zarr", overwrite=True)
    with pytest.raises(distalign.DataError, match="has been replaced"):
        first["volumes"].load()


def test_a_users_table_is_not_replaced(run):
    table = Path("r.subjects.csv")
    table.write_text(text := "subject,folder,weight\nv01,p.nii,70\n")
    assert run(f"stack {nifti('p.nii')} -o r.zarr")[0] == 2
    assert run("stack p.nii -o r.zarr --names r.subjects.csv")[0] == 0
    assert (table.read_text(), marks("r.zarr")) == (text, {"v01": 1})


def test_a_column_added_to_our_table_is_kept(run):
    run(f"stack {nifti('in/p.nii')} -o r.zarr")
    header, row = Path("r.subjects.csv").read_text("utf-8-sig").splitlines()
    Path("r.subjects.csv").write_text(f"{header},weight\n{row},70\n")
    nifti("in/q.nii", 2)
    assert run("stack in -o r.zarr")[0] == 0
    assert Path("r.subjects.csv").read_text().splitlines()[1].endswith('70"')


def test_alignment_does_not_replace_its_own_input(run):
    np.savetxt("al.csv", np.random.default_rng(0).random((30, 2)), delimiter=",")
    assert run("align al.csv al.csv -o al.zarr --pairs paired")[0] == 2
    assert run("align al.csv al.csv -o b.zarr --pairs paired")[0] == 0
    assert run("align b.zarr/al-0/embedding al.csv -o b.zarr --overwrite")[0] == 2


def test_our_exports_are_not_taken_for_scans(run):
    for mark in (1, 2):
        dicom(f"study/{mark}", mark)
    run("stack study -o r.zarr --bins 4")
    for format in ("nifti", "nrrd", "dicom", "ome-zarr", "csv"):
        assert run(f"export r.zarr -o study/{format} --format {format}")[0] == 0
    status, said = run("stack study -o r.zarr --bins 4")
    assert (status, said.count("earlier run"), len(marks("r.zarr"))) == (0, 2, 2)


def test_an_export_is_read_if_it_is_named(run):
    run(f"stack {nifti('p.nii')} -o r.zarr")
    run("export r.zarr -o out")
    assert "exported by distalign" in run("import out -o c.zarr")[1]
    assert run("import out/p/volumes.nii.gz -o c.zarr")[0] == 0
    assert xr.open_zarr("c.zarr", group="volumes", consolidated=False).sizes["frame"] == 16
