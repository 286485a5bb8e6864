"""A store knows its cohort, and a run that fails changes nothing else."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import distalign
from distalign import __version__
from distalign.cli import main
from distalign.verbs.stack import plan as stacking
from distalign.verbs.stack.settings import StackSettings
from tests.scans import contents, marks, nifti, tiny
from tests.snapshots import Snapshot

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


def rows(report="r.html"):
    found = re.search(r'id="rows">(.*?)</script>', Path(report).read_text())
    return {row["name"]: row for row in json.loads(found[1])}


def attributes(group):
    return json.loads(Path(group, "zarr.json").read_text())["attributes"]


def cut_short(path):
    Path(path).write_bytes(Path(path).read_bytes()[:2000])


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    def prepare():
        for mark, name in enumerate("abc", 1):
            nifti(f"in/{name}.nii", mark)
        assert main(["stack", "in", "-o", "r.zarr"]) == 0

    return Snapshot(tmp_path_factory.mktemp("stacked"), prepare)


@pytest.fixture
def stacked(run, snapshot, monkeypatch):
    monkeypatch.chdir(snapshot.restored())


@pytest.mark.parametrize(
    "command",
    [
        "stack in -o r.zarr --bins 4",
        "stack in -o r.zarr --subjects nobody",
        "stack in -o r.zarr --forget a",
        "stack in/a.nii -o r.zarr --bins 4 --overwrite",
        "stack in -o r.zarr --bins 4 --bin-by phase --overwrite",
        "stack in -o r.zarr --subjects b --reference-slice 9",
        "stack in -o r.zarr --names n.csv --reference-slice 9 --overwrite",
        "stack other -o r.zarr --names n.csv",
    ],
)
def test_a_run_that_is_refused_or_fails_changes_nothing(run, stacked, command):
    nifti("other/d.nii", 4)
    Path("n.csv").write_text("subject,folder\nv01,in/a.nii\nb,other\n")
    before = contents(".")
    status, said = run(command)
    assert status != 0
    assert contents(".") == before
    assert not [word for word in command.split() if word.startswith("--") and word in said]


def test_every_state_is_shown_and_the_rest_is_done(run, stacked, monkeypatch, page):
    def interrupted(*_):
        raise KeyboardInterrupt

    cut_short("in/a.nii")
    cut_short(nifti("in/d.nii", 4))
    run("stack in -o r.zarr")
    assert run("report r.zarr -o again.html")[0] == 1
    assert Path("again.html").read_bytes() == Path("r.html").read_bytes()
    nifti("in/e.nii", 5)
    with monkeypatch.context() as patch:
        patch.setattr(stacking, "plan", interrupted)
        assert run("stack in/e.nii -o r.zarr")[0] == 130

    for command in ("report r.zarr -o r.html", "export r.zarr -o out", "align r.zarr -o al.zarr"):
        status, said = run(command)
        assert status == 1
        for line in ("a: error: it is out of date", "d: error: it has no", "e: error: it was not"):
            assert line in said
    assert sorted(path.name for path in Path("out").iterdir()) == ["b", "c"]
    assert sorted(xr.open_datatree("al.zarr", consolidated=False)) == ["b", "c"]
    assert run("report al.zarr -o again.html")[0] == 1
    assert run("export r.zarr -o out --subjects b")[0] == 0
    page.goto(Path("r.html").resolve().as_uri())
    verdicts = page.locator("#list .verdict").all_text_contents()
    assert verdicts[:3] == ["error", "out of date", "not yet reached"]
    assert "1 not yet reached, 1 out of date" in page.locator("#tally").inner_text()
    with pytest.warns(UserWarning, match="error") as caught:
        distalign.export(xr.open_datatree("r.zarr", consolidated=False), "python")
    assert sorted(str(one.message)[0] for one in caught) == ["a", "d", "e"]

    nifti("in/a.nii", 1)
    Path("in/d.nii").unlink()
    status, said = run("stack in -o r.zarr")
    assert (status, said.count("earlier run"), run("export r.zarr -o out")[0]) == (0, 3, 0)


def test_what_an_import_lacks_is_lacking_in_the_results(run):
    nifti("in/a.nii")
    cut_short(nifti("SECRET.nii.gz"))
    Path("n.csv").write_text("subject,folder\nb,SECRET.nii.gz\n")
    run("import in SECRET.nii.gz -o c.zarr --names n.csv")
    assert b"SECRET" not in Path("c.zarr/zarr.json").read_bytes()
    assert run("stack c.zarr -o r.zarr")[0] == 1
    assert rows()["b"]["verdict"] == "error"
    assert run("import in -o c.zarr --forget b")[0] == run("stack c.zarr -o r.zarr")[0] == 0
    assert list(rows()) == ["a"]


def test_an_out_of_date_subject_can_be_forgotten(run, stacked):
    cut_short("in/b.nii")
    run("stack in -o r.zarr")
    Path("in/b.nii").unlink()
    assert run("stack in -o r.zarr --forget b")[0] == run("export r.zarr -o out")[0] == 0
    assert list(marks("r.zarr")) == ["a", "c"]


def test_a_name_that_cannot_be_stored_counts_as_a_failure(run, stacked):
    assert run(f"stack {nifti('__d.nii', 4)} -o r.zarr")[0] == run("export r.zarr -o out")[0] == 1


def test_a_saved_tree_keeps_its_failures(run):
    with pytest.warns(UserWarning, match="bad: error"):
        tree = distalign.stack({"a": tiny(), "bad": tiny().isel(frame=[0])})
    tree.to_zarr("copy.zarr", consolidated=False)
    assert "bad: error" in run("export copy.zarr -o out")[1]


def test_what_one_subject_was_given_first_does_not_bind_the_rest(run):
    nifti("in/a.nii", 1), nifti("in/b.nii", 2)
    run("stack in -o r.zarr --subjects a --reference-slice 1 --order sequential --interval 0.3")
    status, said = run("stack in -o r.zarr")
    assert (status, said.count("earlier run"), Path("r.zarr/a/time").exists()) == (0, 1, True)
    assert attributes("r.zarr/b")["settings"]["reference_slice"] is None


def test_a_subject_that_was_deleted_is_missed_and_made_again(run, stacked):
    shutil.rmtree("r.zarr/b")
    assert "b: error" in run("export r.zarr -o out")[1]
    assert run("stack in -o r.zarr")[1].count("earlier run") == 2
    assert marks("r.zarr") == {"a": 1, "b": 2, "c": 3}


def test_some_subjects_may_have_settings_of_their_own(run, stacked):
    others = contents("r.zarr/a")
    assert run("stack in -o r.zarr --subjects b --reference-slice 0")[0] == 0
    assert contents("r.zarr/a") == others
    assert "of its own (reference_slice = 0)" in rows()["b"]["summary"]
    assert run("stack in -o r.zarr")[1].count("earlier run") == 3
    run(f"stack {nifti('in/b.nii', 7)} -o r.zarr")
    assert (marks("r.zarr")["b"], attributes("r.zarr/b")["reference_slice"]) == (7, 0)
    status, said = run("export r.zarr -o out")
    assert (status, "reference_slice = 0" in said) == (0, True)
    run("stack in -o r.zarr --overwrite")
    assert attributes("r.zarr/b")["settings"]["reference_slice"] is None


def test_new_settings_that_reach_only_some_subjects_are_not_mixed_in_silence(run, write_cohort):
    write_cohort({"a": tiny(), "few": tiny().isel(slice=[1, 2])})
    run("stack cohort.zarr -o r.zarr")
    assert run("stack cohort.zarr -o r.zarr --reference-slice 3 --overwrite")[0] == 1
    assert (list(marks("r.zarr")), rows()["few"]["verdict"]) == (["a", "few"], "out of date")


def test_a_revised_method_is_not_mixed_in_silence(run, stacked, monkeypatch):
    first = StackSettings().revision
    run("export r.zarr -o out")
    exported = json.loads(Path("out/a/distalign.json").read_text())["exports"]["nifti"]
    assert exported["provenance"] == {"distalign": __version__, "method": "auto", "revision": first}
    assert exported["settings"] == StackSettings().record()

    monkeypatch.setattr(StackSettings, "revisions", {"auto": first + 1})
    assert run("export r.zarr -o out")[0] == 0
    assert "has been revised" in run("stack in/a.nii -o r.zarr")[1]
    assert [rows()[name]["verdict"] for name in "bc"] == ["out of date"] * 2
    assert run("stack in -o r.zarr")[1].count("has been revised") == 2
    assert run("export r.zarr -o out")[0] == 0


def test_an_absent_setting_is_its_default(run, stacked):
    for group in ("r.zarr", "r.zarr/a"):
        metadata = json.loads(Path(group, "zarr.json").read_text())
        del metadata["attributes"]["settings"]["max_weight"]
        Path(group, "zarr.json").write_text(json.dumps(metadata))
    assert run("stack in -o r.zarr --max-weight 3")[0] == 2
    assert run("stack in -o r.zarr")[1].count("earlier run") == 3
    assert run("export r.zarr -o out")[0] == 0


def test_an_alignment_is_replaced_whole_or_not_at_all(run):
    angle = np.linspace(0, 3, 60)
    curve = np.c_[np.cos(angle), np.sin(angle)]
    for name in "abc":
        np.save(f"{name}.npy", curve)
    run("align a.npy b.npy -o al.zarr --pairs paired")
    before = contents(".")
    assert run("align a.npy c.npy -o al.zarr --neighbors 99 --overwrite")[0] == 1
    assert contents(".") == before

    np.save("b.npy", curve * np.nan)
    assert run("align a.npy b.npy -o al.zarr --pairs paired")[0] == 1
    assert all(before[path] == content for path, content in contents("al.zarr/a").items())
    assert Path("al.zarr/a/embedding").exists()
    assert {row["verdict"] for row in rows("al.html").values()} == {"out of date"}
    assert run("align a.npy c.npy -o al.zarr --pairs paired --overwrite")[0] == 0
    assert sorted(rows("al.html")) == sorted(xr.open_datatree("al.zarr", consolidated=False))
    assert sorted(rows("al.html")) == ["a", "c"]
