import json
import tracemalloc

import numpy as np
import pytest
import xarray as xr

import distalign
from distalign.store.cohort import stack_of
from distalign.store.location import Location
from distalign.store.members import stored_members
from tests.scans import flip_a_bit, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


@pytest.fixture
def subject():
    return tiny()


def test_plain_xarray_reads_what_we_write(subject, tmp_path, recwarn):
    subject["image"][0] = 0
    distalign.import_scans({"a b": subject}, tmp_path / "cohort.zarr")
    distalign.stack(tmp_path / "cohort.zarr", tmp_path / "results.zarr")
    recwarn.clear()
    cohort, results = (
        xr.open_datatree(tmp_path / name, consolidated=False)
        for name in ("cohort.zarr", "results.zarr")
    )
    assert not recwarn.list
    assert cohort["a b"]["image"].dtype == results["a b"]["volumes"].dtype == np.int16
    np.testing.assert_array_equal(cohort["a b"]["image"], subject["image"])
    np.testing.assert_array_equal(cohort["a b"]["time"], subject["time"])
    for name, values in distalign.stack(subject).items():
        np.testing.assert_array_equal(results["a b"][name], values)
    assert results["a b"].attrs["format_version"] == 2

    cohort.to_zarr(tmp_path / "copy.zarr", consolidated=False)  # this omits chunks of fill values
    copied = distalign.stack(tmp_path / "copy.zarr")
    np.testing.assert_array_equal(copied["a b"]["volumes"], results["a b"]["volumes"])


@pytest.mark.parametrize("chunks", [(4, 16, 24, 24), (3, 7, 10, 24), (4, 1, 24, 24)])
def test_a_users_cohort_may_have_any_chunking(subject, write_cohort, tmp_path, chunks):
    subject["image"][:3, :, :10] = 0  # xarray writes no file for such a chunk
    cohort = write_cohort({"a": subject}, encoding={"image": {"chunks": chunks}})
    result = distalign.stack(cohort, tmp_path / "results.zarr")["a"]
    np.testing.assert_array_equal(result["volumes"], distalign.stack(subject)["volumes"])


def test_a_users_cohort_may_be_transposed_with_times_as_durations(subject, write_cohort, tmp_path):
    theirs = subject.transpose("frame", "col", "row", "slice")
    theirs["time"] = (theirs["time"] * 1000).round().astype("timedelta64[ms]")
    ours = distalign.import_scans(write_cohort({"a": theirs}), tmp_path / "ours.zarr")["a"]
    np.testing.assert_array_equal(ours["image"], subject["image"])
    np.testing.assert_allclose(ours["time"], subject["time"], atol=1e-3)


@pytest.mark.parametrize(
    ("units", "seconds"),
    [("s", 1), ("us", 1e-6), ("Milliseconds", 1e-3), ("hours since 2020-01-01", 3600)],
)
def test_times_are_read_in_their_units(subject, units, seconds):
    theirs = subject.assign(time=(subject["time"] / seconds).assign_attrs(units=units))
    np.testing.assert_allclose(stack_of(theirs).time, subject["time"])


def test_times_in_unknown_units_are_not_taken_for_seconds(subject):
    subject["time"].attrs["units"] = "ticks"
    with pytest.raises(distalign.DataError, match="'ticks'"):
        stack_of(subject)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("image/c/3/0/0/0", lambda path: path.unlink(), "(3, 0, 0, 0) of `image` is missing"),
        ("image/c/3/0/0/0", flip_a_bit, "checksum"),
        ("time/c/0/0", lambda path: path.unlink(), "is missing"),
        ("zarr.json", lambda path: path.unlink(), "is missing"),
        ("zarr.json", lambda path: path.write_text("{"), "damaged"),
    ],
)
def test_damage_is_an_error_that_names_the_subject(subject, tmp_path, cli, file, damage, message):
    distalign.import_scans({"hurt": subject, "whole": subject}, tmp_path / "cohort.zarr")
    damage(tmp_path / "cohort.zarr/hurt" / file)
    status, out, err = cli("stack", tmp_path / "cohort.zarr", "-o", tmp_path / "results.zarr")
    assert status == 1
    assert "hurt: error" in err
    assert message in err
    assert out.startswith("whole: ")
    assert not (tmp_path / "results.zarr/hurt/zarr.json").exists()


def test_a_later_format_is_refused(subject, tmp_path):
    distalign.import_scans(subject, tmp_path / "cohort.zarr")
    root = tmp_path / "cohort.zarr/zarr.json"
    metadata = json.loads(root.read_text())
    metadata["attributes"]["format_version"] = 99
    root.write_text(json.dumps(metadata))
    with pytest.raises(distalign.UsageError, match="upgrade distalign"):
        distalign.stack(tmp_path / "cohort.zarr")


@pytest.mark.parametrize("name", ["..", ".hidden", "a/b", "zarr.json", ""])
def test_a_name_cannot_lead_out_of_the_store(subject, tmp_path, name):
    with pytest.raises(distalign.DataError, match="cannot name a subject"):
        distalign.import_scans({name: subject}, tmp_path / "cohort.zarr")


def test_a_cohorts_attributes_are_held_packed(subject, tmp_path):
    distalign.stack({"a": subject}, tmp_path / "r.zarr")
    store = Location.of(tmp_path / "r.zarr")

    def size(read):
        tracemalloc.start()
        held = [read() for _ in range(50)]
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return used / len(held)

    plain = (store / "a").attributes
    assert stored_members(store)["a"].attributes == plain()
    assert size(lambda: stored_members(store)["a"].attributes) < 0.15 * size(plain)
