import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distalign.store.redaction import without_paths

NAMES = st.text(" ,:;'\"()^.é", max_size=4).map(lambda between: f"Doe{between}John")
MESSAGES = ["{} is cut short: copy it again", "cannot read {}: it is empty", "{0} and {0} differ"]


@given(NAMES, NAMES, st.sampled_from(MESSAGES))
def test_a_reason_is_kept_whatever_the_file_is_called(folder, name, message):
    with tempfile.TemporaryDirectory() as top:
        file = Path(top, folder, name)
        file.parent.mkdir()
        file.touch()
        assert without_paths(message.format(file)) == message.format("a file")


@given(NAMES.filter(lambda name: not set(name) & set(":;'\"")), st.sampled_from(MESSAGES))
def test_no_name_is_kept_of_a_file_that_has_gone(name, message):
    for path in (
        f"/absent/{name}/{name}",
        f"s3://bucket/{name}",
        f"C:\\{name}",
        f"{name}/x",
        f"{name}.nii",
    ):
        kept = without_paths(message.format(path))
        assert "Doe" not in kept
        assert "John" not in kept


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("[Errno 2] No such file: '/absent/Doe John.dcm'", "[Errno 2] No such file: a file"),
        ("{}, line 1: 'Doe, John' is not a number", "a folder, line 1: '...' is not a number"),
        ("it drifts by 3 mm/s; give the PAR/REC", "it drifts by 3 mm/s; give the PAR/REC"),
    ],
)
def test_what_is_kept(message, kept, tmp_path):
    assert without_paths(message.format(tmp_path)) == kept
