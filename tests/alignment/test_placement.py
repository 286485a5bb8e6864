"""Placing samples, against known places."""

import numpy as np
import pytest

from distalign.alignment.placement import placed, refined
from distalign.alignment.ridge import Ridge, unexplained


def spiral(count, dimensions, seed=0):
    turn = np.random.default_rng(seed).uniform(1, 4, count)
    plane = turn[:, None] * np.c_[np.cos(4 * turn), np.sin(4 * turn)]
    return plane @ np.random.default_rng(9).normal(size=(2, dimensions)), turn[:, None]


def noisy_line(count, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.uniform(-1, 1, (count, 1))
    return 0.5 * truth * np.sin(np.arange(300) / 9) + rng.normal(size=(count, 300)), truth


@pytest.mark.parametrize("count", [300, 3000])
@pytest.mark.parametrize("dimensions", [3, 40])
def test_new_samples_land_on_a_clean_curve(count, dimensions):
    new, truth = spiral(50, dimensions, seed=1)
    assert unexplained(truth, placed(*spiral(count, dimensions), new)) < 0.001


def test_new_samples_are_placed_through_noise():
    new, truth = noisy_line(100, seed=1)
    assert unexplained(truth, placed(*noisy_line(300), new)) < 0.15


@pytest.mark.parametrize("count", [2, 200])
def test_a_known_sample_gets_its_own_place(count):
    samples, truth = spiral(count, 3)
    np.testing.assert_allclose(placed(samples, truth, samples), truth, atol=1e-3)
    assert placed(samples, truth, samples[:0]).shape == (0, 1)


def test_identical_samples_get_finite_places():
    samples, places = np.ones((60, 200)), np.linspace(0, 1, 60)[:, None]
    assert np.isfinite(placed(samples, places, samples[:2])).all()
    assert np.isfinite(refined(samples, places, np.arange(60) < 50).embedding).all()


@pytest.mark.parametrize(("data", "pairs"), [(spiral(600, 20), 300), (noisy_line(600), 10)])
def test_clean_data_and_few_pairs_are_left_alone(data, pairs):
    np.testing.assert_array_equal(refined(*data, np.arange(600) < pairs).embedding, data[1])


def test_refining_ignores_sign_and_scale():
    samples, truth = noisy_line(200)
    paired = np.arange(200) < 150
    better = refined(samples, truth, paired).embedding
    np.testing.assert_allclose(
        refined(100 * samples + 7, -truth, paired).embedding, -better, atol=0.02
    )


def test_held_out_predictions_equal_literal_refits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(24, 10))
    y = x[:, 0] + rng.normal(size=24) + 5
    ridge = Ridge(x @ x.T)

    def literal(length, penalty):
        found = []
        for start in range(0, 24, length):
            out = np.arange(24) // length == start // length
            a, b = x[~out] - x[~out].mean(axis=0), x[out] - x[~out].mean(axis=0)
            slope = np.linalg.solve(a.T @ a + penalty * np.eye(10), a.T @ y[~out])
            found.extend(b @ slope + y[~out].mean())
        return np.array(found)

    penalties = x.var(axis=0).sum() * np.logspace(-5, 3, 25)
    best = min(penalties, key=lambda penalty: unexplained(y, literal(1, penalty)))
    np.testing.assert_allclose(ridge.left_out(y), literal(1, best))
    np.testing.assert_allclose(ridge.stretches_left_out(y, 5), literal(5, best))
