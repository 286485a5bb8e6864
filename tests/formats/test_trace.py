import gzip
import json
from datetime import datetime, timedelta

import numpy as np
import pytest

from distalign.errors import DataError
from distalign.formats.tables import columns
from distalign.formats.tables.trace import read_trace

SECONDS = np.arange(600) / 20
VALUES = np.round(5 + np.sin(1.5 * SECONDS), 4)
START = datetime(2024, 1, 15, 23, 59, 50)


def table(head, row):
    """`row` is a format, of the row's number, seconds, milliseconds, date, value and a flag."""
    cells = (
        {"n": n, "s": s, "ms": 50 * n, "at": START + timedelta(seconds=s), "v": v}
        | {"flag": int(n % 40 == 0)}
        | {"epoch": 1.7e12 + 50 * n, "day": 45306.5 + s / 86400, "other": np.cos(7 * s)}
        for n, (s, v) in enumerate(zip(SECONDS.tolist(), VALUES.tolist(), strict=True))
    )
    return head + "".join(row.format(**one) + "\n" for one in cells)


@pytest.fixture
def read(tmp_path):
    def read(text, name="belt.csv", **options):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
        return read_trace(tmp_path / name, **options)

    return read


def assert_whole(trace):
    np.testing.assert_allclose(trace.seconds, SECONDS, atol=1e-4)
    np.testing.assert_array_equal(trace.values, VALUES)


FORMS = {
    "plain": (table("time,belt\n", "{s},{v}"), {}),
    "no header, ms": (table("", "{ms} {v}"), {}),
    "value first": (table("", "{v}\t{s}"), {}),
    "title": (
        table("Belt of 15.1.2024, 10:30\n\nZeit;Gurt\n", "{s};{v};\n;;").replace(".", ","),
        {},
    ),
    "row of units": (table("t,chest\n[ms],[V]\n", "{ms},{v}"), {}),
    "comment header": (table("# time pulse resp\n", "{s:e} {other} {v}"), {}),
    "index and flag": (table(",Timestamp,a,b,c\n", "{n},{epoch:.0f},{v},{flag},ok"), {}),
    "R": (table('"time" "y"\n', '"{n}" {s} {v}').replace('"0" 0.0', '"1" 0.0'), {}),
    "dates": (table("when,y\n", "{at:%Y-%m-%d %H:%M:%S.%f},{v}"), {}),
    "12 hours": (table("", "{at:%m/%d/%Y %I:%M:%S.%f %p},{v}"), {}),
    "date apart": (
        table("", "{at:%d_%m_%Y;%H:%M:%S,%f};{v}").replace(".", ",").replace("_", "."),
        {},
    ),
    "whole seconds": (table("", "{at:%H:%M:%S}\t{v}"), {}),
    "minutes": (table("", "{at:%M:%S.%f},{v}"), {}),
    "serial days": (table("time,y\n", "{day},{v}"), {}),
    "one column": (table("", "{v}"), {"rate": 20}),
    "one with commas": (table("belt\n", "{v}").replace(".", ","), {"rate": 20}),
    "counted rows": (table("sample,y\n", "{n},{v}"), {"rate": 20}),
    "its own times win": (table("time,y\n", "{s},{v}"), {"rate": 100}),
    "by name": (table("t,x (mm),Z (mm)\n", "{s},{other},{v}"), {"column": "z"}),
    "by number": (table("", "{s},{other},{v}"), {"column": "3"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_trace(read, form):
    text, options = FORMS[form]
    assert_whole(read(text, **options)[0])


def test_bids(read, tmp_path):
    sidecar = {"SamplingFrequency": 20, "StartTime": -3, "Columns": ["cardiac", "respiratory", "x"]}
    (tmp_path / "sub-01_physio.json").write_text(json.dumps(sidecar))
    assert_whole(read(table("", "{other}\t{v}\t{flag}"), "sub-01_physio.tsv.gz")[0])


def test_bad_rows_are_left_out_and_counted(read):
    rows = table("", "{epoch:.0f},{v}").splitlines()
    bad = {20: "25.6,5", 21: "9e15,5", 90: "0,0", 130: "#N/A,5", 599: "9e14,5"}
    bad |= {n: rows[n].split(",")[0] + end for n, end in {200: ",0", 201: ",", 202: ",n/a"}.items()}
    rows = [bad.get(n, row) for n, row in enumerate(rows) if not 300 <= n < 340]
    trace, note = read("\n".join(["0,0", *rows, "0,0"]))
    kept = np.setdiff1d(range(600), [*bad, *range(300, 340)])
    np.testing.assert_allclose(trace.seconds, SECONDS[kept], atol=1e-4)
    np.testing.assert_array_equal(trace.values, VALUES[kept])
    assert "10 empty or corrupt" in note


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,belt\n", {}, "no columns of plain numbers"),
        (table("", "{v}"), {}, "give --signal-rate"),
        (table("", "{v}").replace(".", ","), {"rate": 20}, "one with a decimal comma"),
        (table("t,x,z\n", "{s},{other},{v}"), {}, "--signal-column .* 2 'x', 3 'z'"),
        (table("t,x,z\n", "{s},{other},{v}"), {"column": "y"}, "no one column is 'y'"),
        (table("time (s),y\n", "{ms},{v}"), {}, "every 50 s .* check the unit"),
        (table("t,y\n", "{s},{v}") * 2, {}, "its times go back"),
        (table("t,y\n", "{s},3"), {}, "goes up and down"),
    ],
    ids=range(8),
)
def test_what_is_unclear_is_refused_with_its_cause(read, text, options, message):
    with pytest.raises(DataError, match=f"belt.csv.*{message}"):
        read(text, **options)


def test_limits_hold_for_what_a_file_unzips_to(read, monkeypatch):
    monkeypatch.setattr(columns, "MOST_BYTES", 2**20)
    with pytest.raises(DataError, match="past the limits"):
        read("1\n" * 2**20, "belt.tsv.gz")


def test_recorded_markers(public_data):
    for path in (public_data / "breathing").glob("*.csv"):
        trace, _ = read_trace(path, column="z")
        assert trace.seconds[-1] == pytest.approx(int(path.stem.split("-")[-2]), abs=1.1)
        assert np.diff(trace.seconds).min() > 0.05
        assert trace.values.min() > 10
