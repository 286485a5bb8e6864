"""Sample times, as people save them."""

from datetime import datetime, timedelta

import numpy as np
import pytest
import xarray as xr

from distalign.errors import UsageError
from distalign.formats.tables.times import times_on_one_clock

SECONDS = np.r_[0.64 * np.arange(30), 40 + 0.64 * np.arange(30)].round(2)
MOMENTS = [datetime(2020, 3, 4, 23, 59, 50) + timedelta(seconds=one) for one in SECONDS]

FILES = {
    "bare": [f"{one:.18e}" for one in SECONDS],
    "milliseconds": ["time (ms)", *(f"{1000 * one:.0f}" for one in SECONDS)],
    "pandas": [",0", *(f"{n},{one}" for n, one in enumerate(SECONDS))],
    "german": ["Nr;Zeit [s]", *(f"{n};{one}".replace(".", ",") for n, one in enumerate(SECONDS))],
    "dates": [one.isoformat(" ", "milliseconds") for one in MOMENTS],
    "dicom": ["AcquisitionTime", *(one.strftime("%H%M%S.%f") for one in MOMENTS)],
    "dicom with dates": [one.strftime("%Y%m%d%H%M%S.%f") for one in MOMENTS],
    "one row": [",".join(map(str, SECONDS))],
    "pandas without index": [0, *SECONDS],
    "decimal commas": ["Zeit", *(f"{one:.2f}".replace(".", ",") for one in SECONDS)],
    "units in cells": [f"{one / 60:.9f} min" for one in SECONDS],
    "hours": ["time (hours)", *(10 + SECONDS / 3600)],
    "starts": ["start,duration", *(f"{t - n % 2 / 8},{n % 2 / 4}" for n, t in enumerate(SECONDS))],
    "epoch": ["timestamp", *(f"{1.6e9 + one:.2f}" for one in SECONDS)],
}


@pytest.fixture
def read(tmp_path):
    def read(*files):
        for number, lines in enumerate(files):
            (tmp_path / f"{number}.csv").write_text("\n".join(map(str, lines)))
        paths = [tmp_path / f"{number}.csv" for number in range(len(files))]
        return times_on_one_clock(paths, ["mr", "pet"][: len(files)])

    return read


@pytest.mark.parametrize("form", FILES)
def test_files(read, form):
    rounding = 4e-3 if form == "dicom with dates" else 1e-5  # of 14 digits and a fraction
    np.testing.assert_allclose(read(FILES[form])[0], SECONDS, atol=rounding)


def test_a_minute_may_end_in_a_pause(read):
    moments = [one - timedelta(hours=2, seconds=20) for one in MOMENTS]
    found = read([one.strftime("%H%M%S.%f") for one in moments])[0]
    np.testing.assert_allclose(found, SECONDS, atol=1e-5)


def test_a_dataset_may_start_after_midnight_and_in_another_form(read):
    times = read(FILES["dicom"], FILES["dates"][20:])
    np.testing.assert_allclose(times[1], SECONDS[20:], atol=1e-5)


def test_arrays(tmp_path):
    np.save(tmp_path / "t.npy", SECONDS)
    stamps = np.array(MOMENTS, "M8[ms]")
    for same_clock in (
        [SECONDS.tolist(), SECONDS[:, None], tmp_path / "t.npy", stamps - stamps[0]],
        [SECONDS.astype(object), xr.DataArray(1000 * SECONDS, attrs={"units": "ms"})],
        [SECONDS, xr.DataArray(SECONDS / 3600, attrs={"units": "h since 2020-01-01"})],
        [FILES["dicom"][1:], np.array(FILES["dicom"][1:], float), FILES["dates"]],
        [MOMENTS, stamps, stamps.astype("M8[ns]")],
        [[one.time() for one in MOMENTS], FILES["dates"]],
    ):
        for found in times_on_one_clock(same_clock, [""] * len(same_clock)):
            np.testing.assert_allclose(found, SECONDS, atol=1e-5)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (640 * np.arange(30), "no unit"),
        (43894 + SECONDS / 86400, "no unit"),
        (["time", *SECONDS[::-1]], "go back at sample 1"),
        ([one.strftime("%H:%M:%S") for one in MOMENTS], "more digits"),
        ([*SECONDS[:9], "n/a", *SECONDS[10:]], "sample 9 has no time"),
        (["start time,end time", *(f"{one},{one + 0.64}" for one in SECONDS)], "which column"),
        ([f"{2 * one:.2f}".replace(".", ",") for one in SECONDS], "decimal comma"),
        (["volume", *range(30)], "which column"),
    ],
)
def test_what_is_ambiguous_is_refused(read, lines, message):
    with pytest.raises(UsageError, match=message):
        read(lines)
