import numpy as np
import pytest

import distalign
from distalign.breathing.calibration.distribution import by_distribution
from distalign.breathing.calibration.gains import Gains
from distalign.breathing.signals import standardised
from distalign.phantoms import torso


def test_offsets_bring_end_exhale_to_one_level():
    truth = np.sin(np.random.default_rng(1).uniform(0, np.pi, (16, 20))) ** 4
    prior = Gains(np.tile([1.0, 0], (16, 1)), np.diag(np.tile([0.025, 9], 16)))
    fit = by_distribution(prior, list(map(standardised, truth)), np.ones(16), np.full(16, 20))
    gains, offsets = fit.mean.T
    exhaled = -truth.mean(axis=1) / truth.std(axis=1)
    assert (gains * exhaled + offsets).std() < 0.4 * (gains * exhaled).std()


def test_slices_that_saw_deeper_breaths_have_greater_amplitudes():
    phantom = torso(20, 30, 64, seed=5, protocol="sequential", irregularity=2)
    sizes = distalign.stack(phantom.dataset)["amplitude"].values.std(axis=1)
    assert np.corrcoef(sizes, phantom.depth.std(axis=1))[0, 1] > 0.7


def test_evidence_that_fits_badly_has_little_effect():
    prior, rng = Gains(np.zeros((10, 2)), np.eye(20)), np.random.default_rng(0)
    truth, design = rng.normal(size=20), np.tile(np.eye(20), (5, 1))
    values = design @ truth + 0.05 * rng.normal(size=100)
    values[3] += 5
    fit = prior.observed_robustly(design, values, np.ones(100))
    assert np.abs(fit.mean.ravel() - truth).max() < 0.1


def belt(phantom, path, sign=1, start_s=7.3):
    """With a response that is not linear, drift and noise."""
    seconds = np.arange(-start_s, phantom.time.max() + 5, 0.04)
    depth = standardised(phantom.drive(np.clip(seconds, 0, phantom.time.max()))[:, 0])
    noise = 0.03 * np.random.default_rng(0).normal(size=len(depth))
    values = sign * (depth + 0.1 * depth**2 + noise) + 0.01 * seconds
    np.savetxt(path, np.c_[seconds + start_s, values], delimiter=",")
    return path


@pytest.mark.parametrize(
    ("options", "sign", "most"),
    [
        ({"protocol": "sequential", "frames": 14}, 1, 0.9),
        ({"protocol": "gated", "orientation": "axial"}, -1, 0.9),
        ({"protocol": "sequential", "drift_mm": 12}, 1, 1),
    ],
    ids=str,
)
def test_a_belt_is_placed_in_time_and_lowers_the_error(tmp_path, options, sign, most):
    phantom = torso(**{"slices": 12, "frames": 30, "size": 64, **options})
    alone = distalign.stack(phantom.dataset)
    helped = distalign.stack(phantom.dataset, signal=belt(phantom, tmp_path / "belt.csv", sign))
    assert helped.attrs["quality"]["signal_offset_s"] == pytest.approx(7.3, abs=0.08)
    assert helped.attrs["quality"]["signal_correlation"] > 0.85
    assert phantom.spread_mm(helped["source"]) < most * phantom.spread_mm(alone["source"])


def test_another_persons_belt_is_doubted_and_changes_nothing(tmp_path, phantom):
    other = belt(torso(8, 30, 16, seed=9, period_s=5.3), tmp_path / "belt.csv")
    with pytest.warns(UserWarning, match="fits the images at no offset"):
        result = distalign.stack(phantom.dataset, signal=other)
    np.testing.assert_array_equal(result["state"], distalign.stack(phantom.dataset)["state"])
