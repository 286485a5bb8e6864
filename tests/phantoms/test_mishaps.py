from functools import partial

import numpy as np
import pytest

from distalign.phantoms import (
    BulkMotion,
    Contrast,
    DeadSlice,
    Dropouts,
    FrozenSlice,
    Ghosts,
    HotPixels,
    Spikes,
    Transient,
    Zippers,
    torso,
)
from tests.phantoms.measuring import measured_lesion

small = partial(torso, 4, 12, 48, flicker=0.05)


@pytest.fixture(scope="module")
def clean():
    return small()


def images(phantom):
    return phantom.dataset["image"].values.astype(float)


def pixel(phantom, point):
    """The (slice, row, col) nearest to an LPS point."""
    return tuple(np.rint(np.linalg.solve(phantom.affine, np.r_[point, 1])[2::-1]).astype(int))


@pytest.mark.parametrize(
    ("mishaps", "count"),
    [
        ([Spikes(share=0.25)], 12),
        ([HotPixels(strength=1000)], 1),
        ([Zippers(at=((0, 3), (2, 5)))], 2),
        ([Dropouts(at=((0, 0),)), Dropouts(shape="blob", at=((1, 1),))], 2),
        ([Ghosts(share=0.125)], 6),
        ([Transient(frames=2)], 8),
        ([DeadSlice(slice=0), FrozenSlice(start=4)], 20),
        ([BulkMotion(over_s=1, at=0.3, back_at=0.7)], 0),
        ([Contrast(at=0.5)], 0),
    ],
    ids=lambda value: type(value[0]).__name__ if isinstance(value, list) else "",
)
def test_a_mishap_changes_exactly_the_frames_that_it_says(clean, mishaps, count):
    phantom = small(mishaps=mishaps)
    said = phantom.spoilt | phantom.posture_mm.any(axis=2) | (phantom.enhancement > 0)
    assert np.array_equal((images(phantom) != images(clean)).any(axis=(2, 3)), said)
    assert 0 < said.mean() < 1
    assert phantom.spoilt.sum() == count
    assert images(phantom).min() >= 0
    assert np.array_equal(phantom.depth, clean.depth)


def test_a_spike_is_one_point_of_k_space(clean):
    phantom = small(mishaps=[Spikes(at=((1, 2),), frequency=(20 / 48, 7 / 48))])
    spectrum = np.abs(np.fft.rfft2((images(phantom) - images(clean))[1, 2]))
    spectrum[:3, :3] = spectrum[-3:, :3] = 0  # the magnitude lifts the air
    assert np.unravel_index(spectrum.argmax(), spectrum.shape) == (20, 7)


def test_dead_and_frozen_slices():
    mishaps = [DeadSlice(slice=0, noise=False), DeadSlice(slice=1), FrozenSlice(slice=2)]
    zeros, noise, frozen, _ = images(small(mishaps=mishaps))
    assert not zeros.any()
    assert noise.mean() == pytest.approx(12 * np.sqrt(np.pi / 2), rel=0.05)  # Rayleigh's mean
    assert (frozen == frozen[0]).all()


def test_the_transient_decays_and_spares_fat():
    phantom = torso(4, 5, 96, depth_mm=0, heartbeat=0, noise=0, mishaps=[Transient()])
    series = images(phantom)[1]
    assert (np.diff(series[:4].mean(axis=(1, 2))) < 0).all()
    gain = series[0] / np.maximum(series[4], 1) - 1
    fat, muscle = (gain[70, :30][np.abs(series[4, 70, :30] - b).argmin()] for b in (700, 230))
    assert 0 < fat < 0.5 * muscle


def test_bulk_motion_carries_the_lesion_along_its_path():
    move = BulkMotion(shift_mm=(6, -3, 8), rotation_deg=(0, 0, 4), at=0.5)
    phantom, still = torso(80, 1, mishaps=[move]), torso(80, 1)
    end = phantom.time.max()
    assert measured_lesion(phantom, end)[0] == pytest.approx(phantom.lesion_path(end), abs=0.5)
    assert phantom.posture_mm[[0, -1], 0] == pytest.approx(np.array([(0, 0, 0), move.shift_mm]))
    # A positive turn about the head takes the right side forwards.
    turned = phantom.lesion_path(end) - still.lesion_path(end) - move.shift_mm
    assert turned == pytest.approx([1, -4.6, 0], abs=0.6)


def test_contrast_moves_with_the_liver_and_washes_out():
    dose = Contrast(strength=0.5, at=0, uptake_s=2, washout_s=40)
    phantom, plain = (torso(16, 8, 64, mishaps=mishaps) for mishaps in ([dose], []))
    assert phantom.enhancement.max() == pytest.approx(0.5, abs=0.001)
    assert phantom.enhancement[-1, -1] < 0.4
    times = phantom.time[0, 2:]
    places = phantom.path(phantom.dome - [15, 25, 40], times)
    for time, place, enhancement in zip(times, places, phantom.enhancement[0, 2:], strict=True):
        index, *at = pixel(phantom, place)
        after, before = (each.render(index, [time])[0][tuple(at)] for each in (phantom, plain))
        assert after / before - 1 == pytest.approx(enhancement, abs=0.06)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: Spikes(strength=0), "strength"),
        (lambda: Ghosts(phase_axis="x"), "phase_axis"),
        (lambda: BulkMotion(shift_mm=8), "shift_mm"),
        (lambda: BulkMotion(at=0.5, back_at=0.4), "back_at"),
        (lambda: small(mishaps=[DeadSlice(slice=4)]), "slice"),
        (lambda: small(mishaps=[Spikes(at=((0, 12),))]), "at of Spikes"),
        (lambda: small(mishaps=[Spikes]), "mishaps"),
    ],
)
def test_wrong_options_are_named(make, name):
    with pytest.raises(ValueError, match=name):
        make()
