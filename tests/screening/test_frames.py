"""Frames that do not fit are left out and influence nothing; all others stay."""

import csv
from functools import cache

import numpy as np
import pytest
import xarray as xr

import distalign
from distalign.phantoms import Dropouts, Ghosts, HotPixels, Spikes, Transient, Zippers, torso
from distalign.screening.reasons import LeftOut

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


def scanned(**options):
    return torso(**{"slices": 10, "frames": 36, "size": 64, "seed": 50, **options})


@cache
def usual_spread_mm(orientation):
    clean = scanned(orientation=orientation)
    return clean.spread_mm(distalign.stack(clean.dataset)["source"])


@pytest.mark.parametrize(
    ("mishap", "orientation"),
    [
        *((one, "sagittal") for one in (Spikes(), Zippers(), Dropouts(), Transient())),
        *((one, "axial") for one in (HotPixels(), Ghosts(), Dropouts(), Transient())),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_spoilt_frames_are_left_out_and_no_others(mishap, orientation):
    phantom = scanned(orientation=orientation, mishaps=[mishap])
    result = distalign.stack(phantom.dataset)
    kept, source = result["valid"].values, result["source"].values
    # The last frames of a transient are within a few percent of the steady state.
    plain = phantom.spoilt & (np.arange(36) < (2 if isinstance(mishap, Transient) else 36))
    # At the lung's apex, where all tissue lies beside a moving edge, two dropouts pass.
    assert kept[plain].sum() <= 2 * (isinstance(mishap, Dropouts) and orientation == "axial")
    assert kept[~phantom.spoilt].all()
    assert np.isnan(result["amplitude"].values[~kept]).all()
    assert kept[np.arange(10), source].all()
    assert result.attrs["quality"]["frames_left_out"] == (~kept).sum()
    assert result.attrs["quality"]["verdict"] == "good"
    assert phantom.spread_mm(source) < 1.25 * usual_spread_mm(orientation)


def test_what_a_spoilt_frame_holds_makes_no_difference():
    where = ((1, 5), (2, 20), (3, 0))
    one, other = (
        distalign.stack(scanned(slices=5, frames=24, mishaps=[mishap]).dataset, bins=4)
        for mishap in (Spikes(at=where, strength=2), HotPixels(at=where, strength=40))
    )
    for name in ("state", "amplitude", "volumes", "average", "weight"):
        xr.testing.assert_equal(one[name], other[name])
    assert one.attrs["reference_slice"] == other.attrs["reference_slice"]


@pytest.mark.parametrize(("orientation", "seed"), [("coronal", 43), ("axial", 41), ("axial", 42)])
def test_a_deep_breath_is_no_artefact(orientation, seed):
    phantom = scanned(frames=60, seed=seed, deep_breaths=2, orientation=orientation)
    assert phantom.depth.max() > 1.6 * phantom.breath_mm
    for subject in (phantom.dataset, phantom.dataset.drop_vars("time")):
        assert distalign.stack(subject)["valid"].all()


def test_each_reason_is_stored_and_exported(subject, tmp_path):
    image = subject["image"].values
    image[1, 3], image[2, 4], image[3, 10:14] = 0, 2 * image[2, 4], image[3, 9]
    image[4, 6, 30, 30] = 30_000
    result = distalign.stack(subject, exclude_frames=[(5, 7)])
    expected = {
        (1, 3): LeftOut.BLANK,
        (2, 4): LeftOut.BRIGHTNESS,
        **{(3, frame): LeftOut.REPEAT for frame in range(10, 14)},
        (4, 6): LeftOut.ARTEFACT,
        (5, 7): LeftOut.EXCLUDED,
    }
    stored = result["left_out"].values
    assert {tuple(at): stored[tuple(at)] for at in np.argwhere(stored).tolist()} == expected

    distalign.export(result, tmp_path / "out", format="csv")
    with next(tmp_path.rglob("frames.csv")).open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["left_out"]]
    words = {(int(row["slice"]), int(row["frame"])): row["left_out"] for row in rows}
    assert words == {at: why.word for at, why in expected.items()}
