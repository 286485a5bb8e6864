"""What happens to the patient or to a whole slice: bulk motion, contrast, a dead slice."""

import numpy as np
import pytest
from scipy import ndimage

import distalign
from distalign.phantoms import BulkMotion, Contrast, DeadSlice, FrozenSlice, Spikes, torso

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


def scanned(*mishaps, **options):
    return torso(**{"slices": 12, "frames": 40, "size": 64, "seed": 60, **options}, mishaps=mishaps)


def correlation(result, phantom):
    """With the true amplitude, in the middle half of the stack."""
    kept = result["valid"].values.copy()
    kept[: len(kept) // 4] = kept[3 * len(kept) // 4 :] = False
    return np.corrcoef(result["amplitude"].values[kept], phantom.depth[kept])[0, 1]


@pytest.mark.parametrize(
    ("at", "orientation"), [(0.2, "axial"), (0.5, "sagittal"), (0.85, "coronal")]
)
def test_a_movement_is_timed_and_sized_and_no_volume_mixes_postures(at, orientation):
    mishap = BulkMotion(shift_mm=(5, 3, 6), at=at)
    phantom = scanned(mishap, orientation=orientation, slices=20, period_s=2.8)
    result = distalign.stack(phantom.dataset)
    quality = result.attrs["quality"]
    (movement,) = quality["movements"]
    assert movement["time_s"] == pytest.approx(at * phantom.time.max(), abs=2)
    roughly = 0.55 if orientation == "axial" else 0.4  # the slices are 15 mm apart
    assert movement["size_mm"] == pytest.approx(np.linalg.norm([5, 3, 6]), rel=roughly)
    assert np.ptp(phantom.posture_mm[result["valid"].values], axis=0).max() == 0
    assert result["valid"].mean() > max(at, 1 - at) - 0.05
    assert quality["verdict"] == "good"
    assert correlation(result, phantom) > 0.975


def test_a_patient_who_moves_back_loses_only_the_time_between():
    phantom = scanned(BulkMotion(at=0.3, back_at=0.55, over_s=2))
    result = distalign.stack(phantom.dataset)
    assert len(result.attrs["quality"]["movements"]) == 2
    assert np.abs(phantom.posture_mm[result["valid"].values]).max() < 2
    assert result["valid"].mean() > 0.68


@pytest.mark.parametrize("at", [0.3, 0.46, 0.71])
def test_no_posture_covers_slices_taken_one_after_another(at):
    phantom = scanned(BulkMotion(shift_mm=(0, 3, 6), at=at), protocol="sequential")
    quality = distalign.stack(phantom.dataset).attrs["quality"]
    assert quality["verdict"] == "failed"
    assert "the patient moved" in quality["reasons"][0]


def test_a_movement_that_no_slice_saw_shows_between_neighbours():
    subject = scanned(protocol="sequential", slices=24, frames=24, size=96).dataset
    image = subject["image"].values
    image[15:] = ndimage.shift(image[15:], (0, 0, 3, 1), order=1, mode="nearest")
    quality = distalign.stack(subject).attrs["quality"]
    assert quality["verdict"] == "doubtful"
    assert [movement["slice"] for movement in quality["movements"]] == [15]


@pytest.mark.parametrize("protocol", ["interleaved", "sequential", "gated"])
def test_contrast_does_not_disturb_the_state_and_is_never_good(protocol):
    clean, phantom = (scanned(*m, protocol=protocol) for m in ([], [Contrast(strength=1.2)]))
    usual, result = (distalign.stack(one.dataset) for one in (clean, phantom))
    assert "enhancement" not in usual
    assert result.attrs["quality"]["verdict"] == "doubtful"
    assert "contrast" in result.attrs["quality"]["reasons"][0]
    assert result["valid"].mean() > 0.99
    assert correlation(result, phantom) > correlation(usual, clean) - 0.015


@pytest.mark.parametrize(
    ("mishap", "orientation"), [(DeadSlice, "axial"), (FrozenSlice, "sagittal")]
)
def test_a_dead_slice_inside_the_body_is_named(mishap, orientation):
    quality = distalign.stack(scanned(mishap(slice=5), orientation=orientation).dataset).quality
    assert (quality["verdict"], quality["dead_slices"]) == ("doubtful", [5])


def test_a_slow_uptake_shows_through_flicker_in_slices_taken_one_after_another():
    options = {"protocol": "sequential", "flicker": 0.08, "slices": 24, "frames": 30}
    uptake = distalign.stack(scanned(Contrast(uptake_s=25), **options).dataset)
    drift = distalign.stack(scanned(drift_mm=10, **options).dataset)
    assert ("enhancement" in uptake, "enhancement" in drift) == (True, False)


def test_many_spikes_are_no_change_of_contrast():
    at = tuple((4, frame) for frame in (13, 15, 16, 19))
    phantom = scanned(Spikes(at=at, strength=2), orientation="axial", frames=24)
    assert "enhancement" not in distalign.stack(phantom.dataset)


def test_an_uptake_that_is_over_early_is_seen():
    phantom = scanned(Contrast(at=0.15, uptake_s=12), orientation="axial", slices=22)
    assert "enhancement" in distalign.stack(phantom.dataset.drop_vars("time"))
