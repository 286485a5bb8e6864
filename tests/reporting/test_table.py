import csv
import shutil
from pathlib import Path

import pytest
import xarray as xr

import distalign
from distalign.store.location import Location
from distalign.verbs.stack.schema import RESULTS
from distalign.verbs.subject_result import subject_outcome
from tests.scans import nifti, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")

HEADER = (
    "subject,verdict,reasons,error_mm,breath_mm,period_s,right_dome_mm,left_dome_mm,frames,"
    "frames_left_out,signal_correlation,signal_offset_s"
)


def rows(path):
    lines = Location.of(path).read().decode("utf-8-sig").splitlines()
    assert lines[0] == HEADER
    return {row["subject"]: row for row in csv.DictReader(lines)}


def test_every_subject_has_a_row_and_the_report_makes_the_table_again(run):
    short = tiny().isel(frame=[0])
    results = distalign.stack({"v10": tiny(), "v2": short, "=Zoë": tiny(), "1-2": short}, "r.zarr")
    table = rows("r.csv")
    assert list(table) == ["'1-2", "'=Zoë", "v2", "v10"]
    quality = results["v10"].attrs["quality"]
    assert table["v10"]["verdict"] == quality["verdict"]
    assert float(table["v10"]["breath_mm"]) == quality["breath_mm"]
    assert (table["v2"]["verdict"], table["v2"]["breath_mm"]) == ("error", "")
    assert "1 usable frame" in table["v2"]["reasons"]

    shutil.rmtree("r.zarr/v10/source")
    assert run("report r.zarr -o r.html")[0] == 1
    assert (rows("r.csv")["v10"]["verdict"], rows("r.csv")["v10"]["breath_mm"]) == ("error", "")


def test_only_our_own_table_is_replaced_and_it_disturbs_no_later_run(run):
    nifti("scans/a/a.nii"), nifti("scans/b/b.nii", 2)
    command, table = "stack scans -o scans/out/r.zarr", Path("scans/out/r.csv")
    assert run(command)[0] == run(command)[0] == 0
    assert list(rows(table)) == ["a", "b"]
    annotated = table.read_bytes().replace(b"\r\n", b",comment\r\n")
    table.write_bytes(annotated)
    status, said = run(command)
    assert (status, "r.csv exists and is not ours" in said) == (0, True)
    assert table.read_bytes() == annotated


def test_a_remote_store_has_its_table_even_if_the_report_is_in_the_way(tmp_path):
    folder = Location.of(f"memory://{tmp_path.name}")
    (folder / "r.html").write(b"my own page")
    distalign.stack({"a": tiny()}, f"{folder}/r.zarr")
    assert list(rows(f"{folder}/r.csv")) == ["a"]


def test_a_subjects_figures_sum_up_its_stacks(tmp_path):
    figures = {
        "cor": {"error_mm": 0.5, "breath_mm": 10, "frames": 100, "signal_offset_s": -3.5},
        "sag": {"error_mm": 1.5, "breath_mm": 13, "frames": 60, "frames_left_out": 2},
    }
    result = distalign.stack(tiny())
    stacks = {
        name: result.assign_attrs(quality=result.attrs["quality"] | blank | own)
        for name, own in figures.items()
        for blank in [dict.fromkeys(HEADER.split(",")[3:])]
    }
    subject = subject_outcome(RESULTS, {}, stacks, None).value
    assert isinstance(subject, xr.DataTree)
    distalign.report({"a": subject}, tmp_path / "r.html")
    cells = list(rows(tmp_path / "r.csv")["a"].values())[3:]
    assert cells == ["1.5", "11.5", "", "", "", "160", "", "", "-3.5"]
