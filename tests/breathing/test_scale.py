"""The sign and the size of the breath come from the anatomy, in every plane."""

import numpy as np
import pytest

import distalign
from distalign.phantoms import torso


def stacked(timed=True, **options):
    phantom = torso(**{"slices": 24, "frames": 30, "size": 64, "seed": 70, **options})
    return phantom, distalign.stack(phantom.dataset.drop_vars([] if timed else "time"))


@pytest.mark.parametrize("orientation", ["sagittal", "coronal", "axial", "oblique"])
def test_the_breath_its_period_and_both_domes_are_measured(orientation):
    phantom, result = stacked(orientation=orientation, period_s=3.2)
    quality = result.attrs["quality"]
    assert quality["breath_mm"] == pytest.approx(phantom.breath_mm, rel=0.11)
    assert quality["period_s"] == pytest.approx(3.2, rel=0.05)
    assert quality["right_dome_mm"] == quality["breath_mm"]
    left = phantom.left_dome_travel * phantom.breath_mm
    assert quality["left_dome_mm"] == pytest.approx(left, rel=0.25)


@pytest.mark.parametrize(("timed", "upside_down"), [(False, True), (True, False)])
def test_thick_axial_slices_of_breaths_that_dwell_at_inhale_are_upright(timed, upside_down):
    options = {"dwell_at_inhale": True, "thickness_mm": 10, "upside_down": upside_down}
    phantom, result = stacked(timed, orientation="axial", period_s=3.2, **options)
    middle = result["amplitude"].values[6:18].ravel()
    assert np.corrcoef(middle, phantom.depth[6:18].ravel())[0, 1] > 0.97
    assert result.attrs["quality"]["verdict"] == "good"


@pytest.mark.parametrize("options", [{"noise": 0.4}, {"orientation": "axial", "flicker": 0.1}])
def test_noise_and_flicker_do_not_shrink_the_breath(options):
    phantom, result = stacked(period_s=3.2, **options)
    assert result.attrs["quality"]["breath_mm"] == pytest.approx(phantom.breath_mm, rel=0.15)
