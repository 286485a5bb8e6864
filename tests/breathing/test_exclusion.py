import json
import shlex

import numpy as np
import pytest
import xarray as xr

from distalign.breathing.exclusion import excluded
from distalign.breathing.settings import StateSettings
from distalign.cli import _parser
from distalign.cluster import form
from distalign.cluster.roots import Roots
from distalign.errors import DataError, UsageError
from distalign.store.cohort import read_subject, stack_of
from distalign.store.reading import InputGroup

EACH = ("slice", "frame")
SLICE, FRAME = np.mgrid[:6, :40]
SECONDS = (FRAME * 6 + SLICE) / 2
SCAN = xr.Dataset(
    {"image": ((*EACH, "row", "col"), np.ones((6, 40, 2, 2))), "time": (EACH, SECONDS)},
    attrs={"affine": np.eye(4).tolist()},
)


def typed(line):
    given = _parser().parse_args(["stack", "in", *shlex.split(line)])
    return StateSettings(**{name: getattr(given, name) for name in StateSettings.options()})


def between(values, first, last):
    return (first <= values) & (values <= last)


def only(number, frame):
    return (number == SLICE) & (frame == FRAME)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", FRAME < 0),
        ("--exclude-first 3", FRAME < 3),
        ("--exclude-frames 3:7", only(3, 7)),
        ("--exclude-frames 3:7,4:2", only(3, 7) | only(4, 2)),
        ("--exclude-frames 3:7, 4: 2 --exclude-frames 0:0", only(3, 7) | only(4, 2) | only(0, 0)),
        ("--exclude-frames 7 '*:9' 38-", np.isin(FRAME, [7, 9, 38, 39])),
        ("--exclude-frames 10 - 19", between(FRAME, 10, 19)),
        ("--exclude-frames 10- 19 38- 2", np.isin(FRAME, [2, *range(10, 20), 38, 39])),
        ("--exclude-frames 3-5:10..19", between(SLICE, 3, 5) & between(FRAME, 10, 19)),
        ("--exclude-times 10-20.5,100-", between(SECONDS, 10, 20.5) | (SECONDS >= 100)),
        ("--exclude-times '10 s \N{EN DASH} 20 s'", between(SECONDS, 10, 20)),
        ("--exclude-times 1:30 to 1:45", between(SECONDS, 90, 105)),
        ("--exclude-times 110-500 --exclude-first 1", (SECONDS >= 110) | (FRAME == 0)),
    ],
)
def test_what_is_typed_is_excluded(line, expected):
    settings = typed(line)
    np.testing.assert_array_equal(excluded(stack_of(SCAN), settings), expected)
    assert StateSettings(**json.loads(json.dumps(settings.record()))) == settings


def test_python_and_the_jobs_page_say_the_same(tmp_path):
    expected = typed("--exclude-first 2 --exclude-frames 3:7 9 --exclude-times 10-20.5")
    pairs = {"exclude_frames": [np.array([3, 7]), 9], "exclude_times": [(10, 20.5)]}
    assert StateSettings(exclude_first=2, **pairs) == expected
    texts = {"exclude_first": "2", "exclude_frames": "3:7, 9", "exclude_times": "10 - 20.5"}
    fields = {"command": "stack", "input": "in", "output": "r.zarr"}
    fields |= {f"set.{name}": text for name, text in texts.items()}
    order = form.read(fields).checked(Roots.of([str(tmp_path)], tmp_path / "jobs"))
    assert StateSettings(**order.values) == expected


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("--exclude-frames 3/7", UsageError, "as 3:7"),
        ("--exclude-frames -1", UsageError, "counting from 0"),
        ("--exclude-frames 9-3", UsageError, "ends before it starts"),
        ("--exclude-times 10,5-20,5", UsageError, "decimal points"),
        ("--exclude-times 10:20", UsageError, "as 10-25.5"),
        ("--exclude-frames 6:0", DataError, "only slices 0 to 5"),
        ("--exclude-frames 30-40", DataError, "only frames 0 to 39"),
        ("--exclude-times 10000-20000", DataError, "runs from 0 to 119.5 s"),
        ("--exclude-first 37", DataError, "leave slice 0 with 3"),
        ("--exclude-frames 2:all", DataError, "leave slice 2 with 0"),
    ],
)
def test_mistakes_are_named(line, error, message):
    with pytest.raises(error, match=message):
        excluded(stack_of(SCAN), typed(line))


def test_times_are_needed_and_may_lie_in_another_stack():
    settings = typed("--exclude-times 200-210")
    with pytest.raises(DataError, match="needs the times"):
        excluded(stack_of(SCAN.drop_vars("time")), settings)
    later = SCAN.assign(time=SCAN["time"] + 150, valid=(EACH, 4 + (FRAME > 20) * 9 != SLICE))
    stacks = read_subject({"a": InputGroup(SCAN), "b": InputGroup(later)}).stacks
    assert not excluded(stacks["a"], settings).any()
    expected = between(SECONDS, 50, 60) & (SLICE != 4)
    np.testing.assert_array_equal(excluded(stacks["b"], settings), expected)
