import numpy as np
import pytest

from distalign.phantoms import torso


@pytest.fixture(scope="module")
def phantom():
    return torso(6, 30, 48, hysteresis=0, heartbeat=0)


@pytest.mark.parametrize("cost", ["image", "depth"])
def test_the_truth_scores_0_and_chance_scores_1(phantom, cost):
    random = np.random.default_rng(0).normal(size=(6, 30, 2))
    assert phantom.excess_error(phantom.depth[..., None], cost=cost) == pytest.approx(0, abs=0.01)
    assert phantom.excess_error(random, cost=cost) == pytest.approx(1, abs=0.2)


def test_the_image_score_equals_a_literal_one(phantom):
    state = phantom.depth + np.random.default_rng(0).normal(0, 2, phantom.depth.shape)
    totals = np.zeros(3)
    for n in phantom.references:
        for m in set(range(6)) - {n}:
            acquired = phantom.render(m, phantom.time[m])
            for own, wanted in zip(state[n], phantom.render(m, phantom.time[n]), strict=True):
                cost = ((acquired - wanted) ** 2).sum(axis=(1, 2))
                totals += cost[np.abs(state[m] - own).argmin()], cost.min(), cost.mean()
    chosen, best, chance = totals
    assert phantom.excess_error(state) == pytest.approx((chosen - best) / (chance - best), rel=1e-3)


def test_stacking_error_is_in_mm(phantom):
    source = np.tile(np.arange(30)[:, None], 6)
    expected = np.abs(phantom.depth[1:] - phantom.depth[0]).mean()
    assert phantom.stacking_error_mm(source, 0) == pytest.approx(expected)


def test_spread_is_over_the_middle_half_of_the_slices(phantom):
    middle = phantom.depth[1:4]
    expected = np.abs(middle - np.median(middle, axis=0)).mean()
    assert phantom.spread_mm(np.tile(np.arange(30)[:, None], 6)) == pytest.approx(expected)


def test_frames_left_out_are_neither_references_nor_chosen(phantom):
    kept = np.random.default_rng(0).random(phantom.depth.shape) > 0.3
    excess = chance = 0
    for n in phantom.references:
        for m in set(range(6)) - {n}:
            cost = np.abs(phantom.depth[n, kept[n], None] - phantom.depth[m])
            excess += (cost[:, kept[m]].min(axis=1) - cost.min(axis=1)).sum()
            chance += (cost.mean(axis=1) - cost.min(axis=1)).sum()
    state = np.where(kept, phantom.depth, np.nan)
    assert phantom.excess_error(state, cost="depth") == pytest.approx(excess / chance)


def test_slices_left_out_whole_score_as_chance(phantom):
    state = np.full_like(phantom.depth, np.nan)
    state[phantom.references[0]] = 0
    assert phantom.excess_error(state) == pytest.approx(1)


@pytest.mark.parametrize("state", [np.zeros((6, 29, 1)), np.full((6, 30, 1), np.nan)])
def test_an_unusable_state_is_refused(phantom, state):
    with pytest.raises(ValueError, match="state"):
        phantom.excess_error(state)
