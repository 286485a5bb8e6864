"""How traces reach their subjects, and what a rerun makes of them."""

from pathlib import Path

import numpy as np
import pytest

import distalign
from distalign.engine.outcome import Quiet
from distalign.store.location import Location
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.import_.sources import find_subjects
from distalign.verbs.signal_settings import SignalSettings
from distalign.verbs.signal_sources import with_signals
from tests.scans import contents, nifti, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")


def belt(path, level=0):
    Path(path).parent.mkdir(exist_ok=True)
    seconds = np.arange(300) / 10
    np.savetxt(path, np.c_[seconds, level + np.sin(seconds)], delimiter=",")


def test_each_subject_gets_the_file_that_is_named_after_it(tmp_path):
    files = {"V1.CSV": 1, "v10.txt": 2, "sub-1_task-a_recording-respiratory_physio.tsv": 3}
    for name, level in (files | {"sub-1_task-a_recording-cardiac_physio.tsv": 9}).items():
        belt(tmp_path / name, level)
    (tmp_path / "v2.csv").write_text("subject,verdict,reasons,error_mm\n")
    cohort = dict.fromkeys(["v1", "v10", "sub-1_task-a_bold", "v1_repeat", "v2"], tiny())
    found = find_subjects(cohort, None, Quiet(), ImportSettings())
    sources = with_signals(found, None, SignalSettings(tmp_path), Quiet())
    traces = [source.open().stacks[""].header().signal for source in sources]
    assert [trace and round(trace.values[0]) for trace in traces] == [1, 2, 3, None, None]


def test_a_rerun_redoes_just_the_subjects_whose_trace_has_changed(run):
    nifti("scans/a.nii"), nifti("scans/b.nii", 2), belt("Smith/a.csv")
    command = "stack scans -o r.zarr --order interleaved --interval 0.3"

    def redone(options):
        said = run(f"{command} {options}")[1]
        assert "error" not in said
        return [name for name in "ab" if f"{name}: its signal has been" in said], said

    status, said = run(f"{command} --signal Smith/a.csv")
    assert (status, "one signal, but there are 2 subjects" in said) == (2, True)
    run(command)
    plain = contents("r.zarr/a")
    changed, said = redone("--signal Smith")
    assert (changed, "has no b.csv" in said) == (["a"], True)
    assert not any(b"Smith" in content for content in contents(".").values())
    assert redone("--signal Smith")[1].count("earlier run") == 2
    belt("Smith/a.csv", 1)
    assert redone("--signal Smith")[0] == redone("")[0] == ["a"]
    assert contents("r.zarr/a") == plain


def test_the_folder_of_traces_may_lie_among_the_subjects(run):
    nifti("study/a/a.nii"), nifti("study/b/b.nii", 2), belt("study/belts/a.csv")
    timed = "--order interleaved --interval 0.3"
    status, said = run(f"stack study {timed} --signal study/belts --dry-run")
    assert (status, "2 subject(s) to do" in said) == (0, True)


def test_a_dataset_is_the_same_scan_with_a_signal_and_needs_times(tmp_path):
    belt(signal := tmp_path / "belt.csv")
    store = tmp_path / "r.zarr"
    plain = distalign.stack(tiny(), store).attrs["input"]
    result = distalign.stack(tiny(), store, signal=signal, signal_column=2)
    assert "column 2" in result.attrs["notes"][-1]
    assert {**result.attrs["input"], "signal": ""} == plain | {"signal": ""}
    assert "signal" not in plain
    assert "signal" not in Location.of(store).attributes()["settings"]
    with pytest.raises(distalign.DataError, match="needs the times of the frames"):
        distalign.stack(tiny().drop_vars("time"), signal=signal)
    with pytest.raises(distalign.UsageError, match="no effect without signal"):
        distalign.stack(tiny(), signal_rate=25)
