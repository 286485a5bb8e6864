"""Random sequences of what users do and what befalls them, against a small model of the rules."""

import os
import shutil
import tempfile
import warnings
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path

import nibabel as nib
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from distalign.store.location import Location
from distalign.store.members import State, stored_members
from tests.killing import command, killed
from tests.scans import contents, mark_of, marks, nifti

SCANS = (1, 2, 3)  # a mark is 100 times its scan, plus its edits
STORES = {"import": "c.zarr", "stack": "r.zarr"}


@dataclass(frozen=True)
class Result:
    name: str
    mark: int
    bins: int | None = None


def results(store):
    """By scan, what our own readers find; and whether they find the cohort complete."""
    found, complete = _read(store, frozenset(contents(store).items()))
    return dict(found), complete


@lru_cache(maxsize=8)
def _read(store, _contents):
    """Most steps leave a store as it was, and so need not read it again."""
    members, found = stored_members(Location.of(store)), {}
    for name, member in members.items():
        if member.attributes:
            mark = mark_of(member.stacks()[""].load())
            assert mark // 100 not in found, "one scan is two subjects"
            found[mark // 100] = Result(name, mark, member.attributes["settings"].get("bins"))
    return found, all(member.state == State.FINISHED for member in members.values())


class Study(RuleBasedStateMachine):
    @initialize()
    def three_scans(self):
        self.home, self.folder = Path.cwd(), tempfile.mkdtemp()
        os.chdir(self.folder)
        self.marks = {scan: 100 * scan for scan in SCANS}
        self.names = {scan: f"s{scan}" for scan in SCANS}
        self.broken, self.theirs, self.bins = set(), {}, None
        self.stored = {verb: {} for verb in STORES}
        self.complete = dict.fromkeys(STORES, True)
        for scan in SCANS:
            nifti(f"in/{scan}.nii", self.marks[scan])

    def teardown(self):
        if hasattr(self, "home"):
            os.chdir(self.home)
            shutil.rmtree(self.folder)

    @rule(scan=st.sampled_from(SCANS), spoil=st.booleans())
    def edit(self, scan, spoil):
        self.marks[scan] += 1
        path = Path(nifti(f"in/{scan}.nii", self.marks[scan]))
        self.broken.discard(scan)
        if spoil:
            path.write_bytes(path.read_bytes()[:2000])
            self.broken.add(scan)

    @rule(scan=st.sampled_from(SCANS))
    def rename(self, scan):
        self.names[scan] += "x"

    @rule(
        top=st.sampled_from([*STORES.values(), "out"]),
        scan=st.sampled_from(SCANS),
        inside=st.sampled_from(["", "{}", "{}/valid/c", "mine"]),
    )
    def drop_a_file(self, top, scan, inside):
        folder = Path(top, inside.format(self.names[scan]))
        if folder.exists() or (inside == "mine" and Path(top, "zarr.json").exists()):
            folder.mkdir(exist_ok=True)
            # A folder with none of our files in it would be the user's, and so in the way.
            if "{}" not in inside or Path(top, self.names[scan], "zarr.json").exists():
                self.theirs[folder / "notes.txt"] = b"mine"
                (folder / "notes.txt").write_bytes(b"mine")

    def line(self, verb, bins=None):
        rows = "".join(f"{name},in/{scan}.nii\n" for scan, name in self.names.items())
        Path("names.csv").write_text(f"subject,folder\n{rows}")
        return f"{verb} in -o {STORES[verb]} --names names.csv" + f" --bins {bins}" * bool(bins)

    def wanted(self, verb, bins):
        sound = [scan for scan in SCANS if scan not in self.broken]
        return {scan: Result(self.names[scan], self.marks[scan], bins) for scan in sound}

    @rule(verb=st.sampled_from(list(STORES)), bins=st.sampled_from([None, 2]), anew=st.booleans())
    def run(self, verb, bins, anew):
        bins = None if verb == "import" else bins if anew else self.bins
        inputs, wanted = contents("in"), self.wanted(verb, bins)
        assert command(self.line(verb, bins) + " --overwrite" * anew) == bool(self.broken)
        self.stored[verb] |= wanted
        self.complete[verb] = not self.broken
        assert contents("in") == inputs
        with warnings.catch_warnings(action="ignore"):  # of the user's own files
            assert marks(STORES[verb]) == {r.name: r.mark for r in self.stored[verb].values()}
        if verb == "stack":
            self.bins = bins if wanted else self.bins
            assert command("report r.zarr -o again.html") == bool(self.broken)
            assert Path("again.html").read_bytes() == Path("r.html").read_bytes()

    @rule()
    def fail(self):
        table = contents(".").get(Path("r.subjects.csv"))
        assert command(self.line("stack") + " --overwrite --reference-slice 9") == 1
        current = {s for s, r in self.stored["stack"].items() if r.mark == self.marks[s]}
        self.complete["stack"] &= current - self.broken == set(SCANS)
        if not self.stored["stack"]:
            self.bins = None
        assert contents(".").get(Path("r.subjects.csv")) == table

    @rule(verb=st.sampled_from(list(STORES)), changes=st.integers(0, 24))
    def kill(self, verb, changes):
        bins = self.bins if verb == "stack" else None
        before, wanted = self.stored[verb], self.wanted(verb, bins)
        killed(self.line(verb, bins) + " --overwrite", changes)
        after, self.complete[verb] = results(STORES[verb])
        for scan in SCANS:
            assert after.get(scan) in (before.get(scan), wanted.get(scan, before.get(scan)))
        if self.complete[verb] and after != before:
            assert {s: r.mark for s, r in after.items()} == self.marks
        self.stored[verb] = after

    @rule()
    def export(self):
        if self.stored["stack"]:
            assert command("export r.zarr -o out") == (not self.complete["stack"])
        for file in Path("out").glob("*/volumes.nii.gz"):
            mark = int(nib.load(file).dataobj[0, 0].max())
            assert file.parent.name.rstrip("x") == f"s{mark // 100}"
        for result in self.stored["stack"].values() if self.complete["stack"] else ():
            assert nib.load(f"out/{result.name}/volumes.nii.gz").dataobj[0, 0].max() == result.mark

    @invariant()
    def the_stores_are_as_the_model_says(self):
        for verb, store in STORES.items():
            assert results(store) == (self.stored[verb], self.complete[verb])
        assert {path: path.read_bytes() for path in self.theirs} == self.theirs


TestStudy = Study.TestCase
TestStudy.settings = settings(max_examples=10, stateful_step_count=12)


def two_slices(path, mark):
    """Each slice is a file, and so a step, that is just like the others."""
    whole = nib.load(nifti(path, mark), mmap=False)
    nib.save(whole.slicer[:, :, :2], path)


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "with a user's file"])
@pytest.mark.parametrize(("name", "option"), [("p", ""), ("new", " --names names.csv")])
def test_a_kill_at_any_step_of_a_replacement_leaves_one_whole_subject(run, name, option, shared):
    Path("names.csv").write_text("subject,folder\nnew,p.nii\n")
    two_slices("p.nii", 100)
    run("import p.nii -o first.zarr")
    if shared:
        Path("first.zarr/p/notes.txt").write_text("mine")
    two_slices("p.nii", 101)
    line, seen = "import p.nii -o c.zarr" + option, []
    for changes in count():
        shutil.rmtree("c.zarr", ignore_errors=True)
        shutil.copytree("first.zarr", "c.zarr")
        shutil.copy("first.subjects.csv", "c.subjects.csv")
        if not killed(line, changes):
            break
        seen.append(results("c.zarr")[0][1])
        assert run(line)[0] == 0
        assert results("c.zarr") == ({1: Result(name, 101)}, True)
        assert Path("c.zarr/p/notes.txt").exists() == shared
        assert not Path("c.zarr/.distalign").exists()
    assert list(dict.fromkeys(seen)) == [Result("p", 100), Result(name, 101)]
