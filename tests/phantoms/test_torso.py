import numpy as np
import pytest
from scipy import ndimage, stats

from distalign.data.geometry import FEET, LEFT, along, spacing
from distalign.phantoms import ORIENTATIONS, torso
from distalign.phantoms.acquisition import LIVER_BRIGHTNESS
from distalign.phantoms.anatomy import LPS_TO_BODY
from distalign.phantoms.drawing import drawn
from distalign.phantoms.filters import smoothed
from tests.phantoms.measuring import measured_lesion

# Depth in mm equals time in seconds, and nothing else moves.
RAMP = {"trace": ([0, 100], [0, 100]), "hysteresis": 0, "heartbeat": 0}


def diaphragm_travel(phantom, depths):
    """Follow the lung's edge along the patient's head-foot line through the right dome."""
    down = np.arange(-16, 36, 0.1)
    line = np.c_[phantom.dome + down[:, None] * FEET, np.ones_like(down)]
    index = (np.linalg.inv(phantom.affine) @ line.T)[2::-1]
    volumes = np.stack([phantom.render(i, depths) for i in range(len(phantom.time))], axis=1)
    profiles = [ndimage.map_coordinates(volume, index, order=1) for volume in volumes]
    edges = np.array([down[np.flatnonzero(profile < 200)[-1]] for profile in profiles])
    return edges - edges[0]


@pytest.mark.parametrize("upside_down", [False, True])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_the_diaphragm_travels_the_depth_towards_the_feet(orientation, upside_down):
    phantom = torso(64, 1, orientation=orientation, upside_down=upside_down, **RAMP)
    assert diaphragm_travel(phantom, [0, 7, 15]) == pytest.approx([0, 7, 15], abs=1.5)
    assert np.linalg.det(phantom.affine) > 0
    if orientation != "axial":
        assert (along(phantom.affine, FEET)[1] < 0) == upside_down


def test_a_given_anatomy_moves_by_the_same_model():
    chest = drawn(np.random.default_rng(3), 4.0)
    affine = np.eye(4)
    affine[:3] = LPS_TO_BODY.T @ np.c_[4.0 * np.eye(3)[::-1], chest.origin_mm + 50]
    phantom = torso(32, 1, anatomy=(chest.volume, affine, chest.lungs), **RAMP)
    assert diaphragm_travel(phantom, [0, 12]) == pytest.approx([0, 12], abs=1.5)


def test_real_chests_breathe_to_real_traces(public_data):
    from benchmarks.public_data import thoraxes, traces

    for chest in thoraxes(public_data).values():
        phantom = torso(48, 1, anatomy=chest, **RAMP)
        assert diaphragm_travel(phantom, [0, 12]) == pytest.approx([0, 12], abs=1.5)
    for _, depth in traces(public_data).values():
        assert np.abs(np.diff(depth)).max() < 8


def test_motion_is_smooth_below_a_pixel():
    frames = torso(**RAMP).render(11, np.linspace(2, 6, 9))
    change = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2))
    assert change.min() > 0.7 * change.max()


def test_the_outer_slices_change_little_and_are_no_references():
    phantom = torso(**RAMP)
    change = np.array([np.ptp(phantom.render(i, [0, 15]), axis=0).mean() for i in range(16)])
    assert change[[0, -1]].max() < 0.7 * change.max()
    assert not {0, 15} & set(phantom.references)


@pytest.mark.parametrize("hysteresis", [0, 1])
def test_hysteresis_tells_inhaling_from_exhaling(hysteresis):
    phantom = torso(trace=([0, 2], [0, 20]), heartbeat=0, hysteresis=hysteresis)
    going_in, going_out = phantom.render(11, [1, 3])
    assert (np.abs(going_in - going_out).max() > 20) == bool(hysteresis)
    assert phantom.inhaling[:8, 0].all()
    assert not phantom.inhaling[12:, 0].any()


@pytest.mark.parametrize(
    ("protocol", "order"),
    [
        ("interleaved", [[0, 3], [1, 4], [2, 5]]),
        ("odd-even", [[0, 3], [2, 5], [1, 4]]),
        ("sequential", [[0, 1], [2, 3], [4, 5]]),
    ],
)
def test_protocols_order_the_images(protocol, order):
    assert torso(3, 2, protocol=protocol).time == pytest.approx(0.18 * np.array(order))


@pytest.mark.parametrize(("protocol", "beats"), [("gated", False), ("interleaved", True)])
def test_gating_freezes_the_heart(protocol, beats):
    phantom = torso(5, 10, protocol=protocol, depth_mm=0, noise=0)
    assert (np.ptp(phantom.dataset["image"].values[2], axis=0).max() > 20) == beats


def test_breathing_options_shape_the_depth():
    def depth(**options):
        return torso(irregularity=0, **options).depth

    plain = depth()
    assert np.ptp(plain) == pytest.approx(15, abs=0.1)
    assert np.median(plain) < 6
    assert np.median(depth(symmetric=True)) == pytest.approx(7.5, abs=0.5)
    assert np.median(depth(dwell_at_inhale=True)) > 9
    assert depth(deep_breaths=1).max() > 30
    assert (depth(drift_mm=5) - plain)[-1, -1] == pytest.approx(5)


def test_dwelling_at_inhale_turns_a_recorded_trace_over():
    phantom = torso(2, 5, 16, dwell_at_inhale=True, trace=np.array(RAMP["trace"]))
    assert phantom.depth == pytest.approx(100 - phantom.time)


def test_the_dome_tissue_descends_by_exactly_the_depth():
    phantom = torso(4, 60, 32, depth_mm=25, deep_breaths=1, hysteresis=1.5, heartbeat=2)
    moved = phantom.path(phantom.dome, phantom.time) - phantom.dome
    assert moved @ FEET == pytest.approx(phantom.depth, abs=0.01)


def test_organs_and_wall_move_sideways_and_the_left_dome_travels_less():
    phantom = torso(4, 20, 32, **RAMP)
    points = np.array([phantom.dome, phantom.left_dome, -155 * LEFT, 155 * LEFT])
    shares = (phantom.path(points, 15) - points) / 15
    assert np.abs(shares @ LEFT) == pytest.approx([0.14] * 4, abs=0.07)
    assert shares @ FEET == pytest.approx([1, phantom.left_dome_travel, 0, 0], abs=0.01)
    assert 0.5 < phantom.left_dome_travel < 0.9
    assert phantom.breath_mm == pytest.approx(0.9 * phantom.time.max())


@pytest.mark.parametrize("orientation", ["sagittal", "oblique"])
def test_the_lesion_follows_its_path(orientation):
    phantom = torso(80, 1, orientation=orientation, trace=([0, 2], [0, 25]))
    for time in (0, 1, 2):
        centre, diameter = measured_lesion(phantom, time)
        assert centre == pytest.approx(phantom.lesion_path(time), abs=0.5)
        assert diameter == pytest.approx(phantom.lesion_mm, abs=1.5)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_thick_slice_is_the_mean_of_thin_ones(orientation):
    thin = torso(140, 1, orientation=orientation, thickness_mm=0, **RAMP)
    spacing_mm = np.linalg.norm(thin.affine[:3, 2])
    thick = torso(140, 1, orientation=orientation, thickness_mm=5 * spacing_mm, **RAMP)
    for index in (40, 85):
        planes = [thin.render(index + offset, [0, 15]) for offset in range(-2, 3)]
        error = thick.render(index, [0, 15]) - np.mean(planes, axis=0)
        assert error.std() < 0.02 * LIVER_BRIGHTNESS
        assert error.std() < 0.5 * (planes[2] - np.mean(planes, axis=0)).std()


def test_the_default_thickness_is_8_mm_or_the_spacing():
    wide, close, none = torso(4, 1, 16), torso(60, 1, 16), torso(4, 1, 16, thickness_mm=0)
    assert wide.dataset.attrs["thickness_mm"] == 8
    assert close.thickness_mm == pytest.approx(spacing(close.affine)[0])
    assert "thickness_mm" not in none.dataset.attrs


def test_seeds_reproduce():
    first, again, other = (torso(4, 3, 48, seed=seed).dataset for seed in (1, 1, 2))
    assert first.identical(again)
    assert first["image"].dtype == np.int16
    assert spacing(np.array(first.attrs["affine"]))[1:] == pytest.approx(400 / 48)
    assert not first["image"].equals(other["image"])


def test_a_scan_leaves_the_chest_as_it_was_for_the_next():
    first = torso(4, 3, 48, seed=11).dataset
    assert not torso(4, 3, 48, seed=11, lesion_mm=40).dataset.identical(first)
    assert torso(4, 3, 48, seed=11).dataset.identical(first)


@pytest.mark.parametrize("truncate", [2, 4])
def test_smoothing_agrees_with_scipy(truncate):
    volume = np.random.default_rng(0).random((7, 8, 9), np.float32)
    expected = ndimage.gaussian_filter(volume, 0.9, truncate=truncate)
    np.testing.assert_allclose(smoothed(volume, 0.9, truncate), expected, atol=1e-6)


def test_noise_is_rician():
    phantom = torso(3, 4, noise=0.2)
    clean, image = phantom.render(0, phantom.time[0]), phantom.dataset["image"].values[0]
    assert stats.kstest(stats.rice.cdf(image, clean / 80, scale=80).ravel(), "uniform")[0] < 0.015


@pytest.mark.parametrize(
    "option",
    [
        {"protocol": "spiral"},
        {"frames": 0},
        {"noise": -1},
        {"thickness_mm": -1},
        {"lesion_mm": -1},
        {"period_s": 0},
        {"deep_breaths": 999},
        {"trace": ([1, 0], [0, 1])},
        {"anatomy": (np.ones((4, 4, 4)), np.eye(4), np.zeros((4, 4, 4)))},
    ],
)
def test_wrong_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        torso(**option)
