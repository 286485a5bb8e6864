import pytest

from distalign.cluster import form
from distalign.cluster.events import MOST_ROWS, EventReader, EventWriter
from distalign.cluster.roots import Roots
from distalign.engine.outcome import Outcome
from distalign.errors import UsageError


@pytest.fixture
def read(tmp_path):
    root = tmp_path / "data"
    root.mkdir()
    (root / "out").symlink_to(tmp_path)
    (root / "linked.subjects.csv").symlink_to(tmp_path / "table.csv")
    for name in ("aligned.csv", "large.report-pictures"):
        (root / name).symlink_to(tmp_path / name)
    roots = Roots.of([str(root), "s3://bucket/study"], root / "jobs")
    usual = {"command": "stack", "input": "in.zarr", "output": "new.zarr"}
    return lambda fields: form.read(usual | fields).checked(roots)


def test_text_becomes_settings(read, tmp_path):
    fields = {"set.bins": "4", "set.compensate": "true", "set.mu": ""}
    order = read({"input": "a\r\n\r\ns3://bucket/study/b/", **fields})
    assert order.inputs == [str(tmp_path / "data/a"), "s3://bucket/study/b"]
    assert order.values == {"bins": 4, "compensate": True}


@pytest.mark.parametrize(
    ("field", "text", "message"),
    [
        ("input", "../data-2/x", "outside"),
        ("input", "out/x", "outside"),
        ("input", "s3://bucket/study-2", "outside"),
        ("input", "s3://bucket/study/../x", "plain"),
        ("input", "s3://bucket/study/x::file://y", "plain"),
        ("input", "s3://me:secret@bucket/study/x", "password"),
        ("input", "s3://bucket/study/x?key=secret", "query"),
        ("input", "s3://bucket/study/x#secret", "plain"),
        ("input", "file://me:secret@host/x", "plain"),
        ("input", "", "give as input"),
        ("output", ".", "data.subjects.csv leads outside"),
        ("output", "linked.zarr", "subjects.csv leads outside"),
        ("output", "large.zarr", "report-pictures leads outside"),
        ("output", "jobs/x.zarr", "job records"),
        ("output", "a\0b", "control character"),
        ("set.names", "../names.csv", "outside"),
        ("set.signal", "../belt.csv", "outside"),
        ("set.bins", "many", "whole number"),
        ("set.colour", "red", "no setting"),
        ("command", "cluster", "no command"),
    ],
)
def test_refusals(read, field, text, message):
    with pytest.raises(UsageError, match=message) as refusal:
        read({field: text})
    assert "secret" not in str(refusal.value)


def test_the_table_of_an_alignment_must_lie_under_the_roots(read):
    with pytest.raises(UsageError, match=r"aligned\.csv leads outside"):
        read({"command": "align", "output": "aligned.zarr"})


def test_names_with_spaces_are_quoted(read):
    assert read({"set.subjects": ' a  "b  c"\nd'}).values == {"subjects": ["a", "b  c", "d"]}


def test_only_options_are_put_in_the_forms_words():
    message = "/a/--overwrite/bin_by.csv: bin_by has no effect; use --dry-run, or --tls"
    said = "/a/--overwrite/bin_by.csv: “Bin by” has no effect; use “Dry run”, or --tls"
    assert form.in_form_words(message) == said


def test_the_log_of_a_job_of_the_first_release_is_read(tmp_path):
    events = '["noted", "x"]\n["started", ["a"]]\n["finished", "a", "good", "fine"]\n'
    (tmp_path / "log").write_text(events)
    view = EventReader(tmp_path / "log").view("", True)
    assert (view["tally"], view["topics"][0]["notes"]) == ({"good": 1}, ["x"])


def test_a_torn_line_hides_no_later_event(tmp_path):
    (tmp_path / "log").write_text('["started", ["a\n["progressed", "a", 0.5]\n')
    assert EventReader(tmp_path / "log").view("", False)["tally"] == {"running": 1}


def test_a_thousand_subjects_make_a_short_view_with_the_worst_first(tmp_path):
    writer, reader = EventWriter(tmp_path / "log"), EventReader(tmp_path / "log")
    writer.started({f"s{n}": None for n in range(1000)})
    assert reader.view("", False)["tally"] == {"waiting": 1000}
    writer.finished("s900", Outcome("error", "no frames"))
    writer.progressed("s900", 0.5)
    writer.progressed("s7", 0.5)
    view = reader.view("", False)
    assert len(view["subjects"]) == MOST_ROWS
    assert [row["state"] for row in view["subjects"][:3]] == ["error", "running", "waiting"]
    assert [row["state"] for row in reader.view("S999", True)["subjects"]] == ["stopped"]
