"""Frames that do not fit are left out and influence nothing; all others stay."""

import csv

import numpy as np
import pytest
import xarray as xr

import distalign
from distalign.phantoms import Dropouts, Ghosts, HotPixels, Spikes, Transient, Zippers, torso
from distalign.screening.reasons import LeftOut

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


def scanned(**options):
    return torso(**{"slices": 10, "frames": 36, "size": 64, "seed": 50, **options})


@pytest.mark.parametrize("orientation", ["sagittal", "axial"])
@pytest.mark.parametrize(
    "mishap", [Spikes(), HotPixels(), Zippers(), Dropouts(), Ghosts(), Transient()], ids=repr
)
def test_spoilt_frames_are_left_out_and_no_others(mishap, orientation):
    clean, phantom = (scanned(orientation=orientation, mishaps=m) for m in ([], [mishap]))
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
    usual = clean.spread_mm(distalign.stack(clean.dataset)["source"])
    assert phantom.spread_mm(source) < 1.25 * usual


def test_what_a_spoilt_frame_holds_makes_no_difference():
    where = ((2, 5), (4, 20), (7, 0))
    one, other = (
        distalign.stack(scanned(mishaps=[mishap]).dataset, bins=4)
        for mishap in (Spikes(at=where, strength=2), HotPixels(at=where, strength=40))
    )
    for name in ("state", "amplitude", "volumes", "average", "weight"):
        xr.testing.assert_equal(one[name], other[name])
    assert one.attrs["reference_slice"] == other.attrs["reference_slice"]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(("orientation", "seed"), [("coronal", 43), ("axial", 41), ("axial", 42)])
def test_a_deep_breath_is_no_artefact(orientation, seed, timed):
    phantom = scanned(frames=60, seed=seed, deep_breaths=2, orientation=orientation)
    assert phantom.depth.max() > 1.6 * phantom.breath_mm
    assert distalign.stack(phantom.dataset.drop_vars([] if timed else "time"))["valid"].all()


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


def test_real_cines_keep_their_frames_and_show_no_uptake(public_data):
    from benchmarks import real_cines

    scans = [*map(real_cines.liver, sorted((public_data / "liver_cine").glob("*.npz")))]
    scans += map(real_cines.heart, sorted((public_data / "cardiac_cine").glob("*.npz")))
    for scan in scans:
        result = distalign.stack(scan.dataset)
        assert result["valid"].mean() > 0.99
        assert "enhancement" not in result
