"""Verdicts, against faults that are known."""

import numpy as np
import pytest

import distalign
from benchmarks import alignment_verdicts as cases
from benchmarks.alignment_verdicts import IN_TIME, pet_with_slower_mr, under_a_drift, view
from distalign.alignment import links
from distalign.alignment.agreement import Agreement, Misfit, given_agreement
from distalign.alignment.drift import FOLLOWS_DRIFT
from distalign.alignment.held_out import held_out_error
from distalign.alignment.verdicts import findings_of
from distalign.phantoms import pet_mr
from distalign.phantoms.breathing import Breathing, Breaths
from distalign.verbs.align.described import describe_dataset
from distalign.verbs.align.settings import AlignSettings

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")

SECONDS = 0.4 * np.arange(400)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def scan():
    return pet_mr(counts=2500, seed=7)


def breath(seconds=SECONDS, seed=0):
    return Breaths(Breathing(), 200, np.random.default_rng(seed)).depth(seconds) / 25


def aligned(case):
    return distalign.align(case.datasets, **case.keywords())


def findings(first, second, pairs, seconds=None):
    """What is wrong with these pairs, without the cost of an embedding."""
    settings = AlignSettings(pairs="paired")
    sides = (
        describe_dataset(own.copy, None, seconds, settings).value.side for own in (first, second)
    )
    (link,) = links.given({(0, 1): pairs}, [len(first), len(second)])
    return findings_of(given_agreement(link, *sides), 1, ["first", "second"])


def sound_case(seed):
    random = np.random.default_rng(seed)
    datasets = [view(breath(seed=seed), random, noise) for noise in (0.02, 0.3)]
    return cases.Case(datasets, [SECONDS] * 2, by_time=True), random


@pytest.mark.parametrize(("seed", "fault"), list(enumerate(IN_TIME)))
def test_a_broken_pairing_is_not_good(seed, fault):
    case, random = sound_case(seed)
    assert "good" not in aligned(IN_TIME[fault](case, random)).verdicts


@pytest.mark.parametrize("seed", range(len(IN_TIME)))
def test_a_sound_pairing_is_good(seed):
    assert findings(*sound_case(seed)[0].datasets, np.c_[:400, :400], SECONDS) == []


def test_the_error_is_the_share_that_noise_leaves_and_ignores_units(random):
    state = random.normal(size=600)
    datasets = [state, state[:, None] + random.normal(0, 4, (600, 16))]  # a mean of SNR 1
    first = distalign.align(datasets, pairs="paired")
    assert first.held_out_errors == pytest.approx([0.5, 0.5], abs=0.06)
    assert (first.verdicts[0], first.quality[1]["excess_error"] < 0.1) == ("good", True)
    again = distalign.align([-1e-9 * datasets[0], 1e6 + datasets[1]], pairs="paired")
    assert again.held_out_errors == pytest.approx(first.held_out_errors, abs=0.01)


def test_neighbours_in_time_do_not_vouch_for_each_other():
    first, second = (breath(0.05 * np.arange(3000), seed) for seed in (1, 2))
    delays = np.lib.stride_tricks.sliding_window_view(first, 40)[:, ::4]
    assert held_out_error(delays, second[: len(delays)]) > 0.9


def test_low_counts_are_told_from_a_third_of_the_pairs_shuffled(scan, random):
    case = cases.Case([scan.mr[:, 3], scan.pet], scan.times)
    sound, broken = aligned(case), aligned(cases.shuffled(1 / 3, case, random))
    assert (sound.verdicts, "good" in broken.verdicts) == (["good", "good"], False)
    assert sound.quality[1]["excess_error"] < 0.2 < 0.4 < broken.quality[1]["excess_error"]


def test_a_shared_drift_does_not_hide_a_wrong_clock(scan, random):
    mr = scan.mr[:, 3] * np.linspace(1, 1.1, 450)[:, None, None]
    pet = random.binomial(scan.pet, np.linspace(1, 0.7, 500)[:, None, None, None])
    result = distalign.align([mr, pet], times=[scan.times[0], scan.times[1] + 1.9])
    assert result.quality[1]["lag_s"] == pytest.approx(1.9)


def drifting(state, random):
    return view(state, random, 0.05) + np.exp(-SECONDS / 160)[:, None] * random.normal(0, 8, 32)


def test_pairs_are_tested_on_the_rhythm_beneath_a_drift_that_outweighs_it(random):
    first, second, other = (drifting(breath(seed=seed), random) for seed in (0, 0, 1))
    assert distalign.align([first, second], pairs="paired").verdicts == ["good", "good"]
    assert distalign.align([first, other], pairs="paired").verdicts == ["failed", "failed"]
    late = distalign.align([first, second], times=[SECONDS, SECONDS + 2])
    assert late.quality[1]["lag_s"] == pytest.approx(2)


def test_a_drift_that_shows_no_rhythm_does_not_vouch_for_pairs_with_one():
    random = np.random.default_rng(400110)
    random.choice(len(IN_TIME))
    case = under_a_drift(pet_with_slower_mr(random), random)
    assert distalign.align(case.datasets, **case.keywords()).verdicts[-1] != "good"


def test_a_column_of_times_does_not_vouch_for_pairs():
    tables = [np.c_[SECONDS, breath(seed=seed)] for seed in (0, 1)]
    assert "good" not in distalign.align(tables, pairs="paired").verdicts


def test_gates_of_a_drift_are_doubted(random):
    datasets = [drifting(breath(), random) for _ in range(2)]
    result = distalign.align(datasets, pairs="paired", bins=4)
    assert (result.verdicts, result.doubts[0]) == (["doubtful"] * 2, [FOLLOWS_DRIFT])


def test_scattered_strays_are_not_called_a_run():
    test = Agreement((0, 1), 450, 0.8, True, 0.7, 0.33, misfit=Misfit({0: (2, 448)}, 0.99, None))
    ((_, reason),) = findings_of(test, 0, ["pet", "mr"])
    assert reason.endswith("about 33% fit no better than random ones")


def test_one_noisy_value_is_not_said_to_be_free_of_noise(random):
    state = random.normal(size=400)
    result = distalign.align([state, state + random.normal(size=400)], pairs="paired")
    assert "are fewer than 6" in result.doubts[1][0]


def test_half_a_regular_breath_off_is_seen_in_the_pictures():
    scan = pet_mr(150, 0, counts=20_000, seed=5, period_s=3.9, irregularity=0.05, symmetric=True)
    result = distalign.align([scan.mr[:-3], scan.pet[3:]], pairs="paired")
    assert "good" not in result.verdicts


@pytest.mark.parametrize("lag", [-37, -1, 5, 10])  # a breath is 10 samples
def test_a_lag_is_reported_from_both_sides(lag, random):
    datasets = [view(breath(SECONDS - shift), random, 0.1) for shift in (0, 0.4 * lag)]
    plain = distalign.align(datasets, pairs="paired").quality
    assert [(own["lag_samples"], own["lag_s"]) for own in plain] == [(-lag, None), (lag, None)]
    timed = distalign.align(datasets, times=[SECONDS] * 2).quality
    assert [own["lag_s"] for own in timed] == pytest.approx([-0.4 * lag, 0.4 * lag])
    assert timed[1]["error_at_lag"] < 0.02


def test_a_jump_and_a_reversal_are_named(random):
    first, second = (view(breath(), random, 0.1) for _ in range(2))
    jumped = distalign.align([first, second], times=[SECONDS, SECONDS + 1.2 * (SECONDS > 120)])
    assert "at a lag of +3 samples (+1.2 s)" in jumped.doubts[1][0]
    assert "reverse order" in distalign.align([first, second[::-1]], pairs="paired").doubts[1][0]


@pytest.mark.parametrize("noises", [(0.02, 0.3), (0.3, 0.02)])
def test_a_jump_is_found_between_the_steps_of_a_slower_dataset(noises, random):
    slow, fast = (view(breath(), random, noise) for noise in noises)
    times = [SECONDS[::4], SECONDS + 4 * (SECONDS > 100)]
    result = distalign.align([slow[::4], fast], times=times)
    assert "at a lag of +10 samples (+4 s)" in result.doubts[1][0]


def test_a_fit_to_both_sides_of_a_jump_of_half_a_breath_does_not_hide_it(public_data):
    scene, fault, case = cases.drawn(300_033, public_data)
    assert (scene, fault) == ("PET-MR, decaying", "clock jumps")
    assert "fit better at a lag of +3 samples" in aligned(case).doubts[1][0]


def test_a_state_that_passes_once_has_no_lag(random):
    ramps = [view(np.linspace(0, 1, 300), random, 0.7) for _ in range(2)]
    assert distalign.align(ramps, pairs="paired").verdicts == ["good", "good"]


def test_the_one_bad_dataset_is_blamed_and_does_not_move_the_others(random):
    datasets = [view(breath(), random, 0.02) for _ in range(3)]
    datasets[1] = random.permutation(datasets[1])
    result = distalign.align(datasets, pairs="paired")
    assert result.verdicts == ["good", "failed", "good"]
    without = distalign.align(datasets[::2], pairs="paired")
    assert abs(np.corrcoef(result.embeddings[0][:, 0], without.embeddings[0][:, 0])[0, 1]) > 0.99
    swayed = distalign.align(datasets, pairs="paired", weights=[1, 1, 1])
    assert swayed.verdicts == ["doubtful", "failed", "doubtful"]


def test_one_wrong_table_among_right_ones_is_doubted_at_both_ends(random):
    datasets, same = [view(breath(), random, 0.05) for _ in range(3)], np.arange(400)
    pairs = dict.fromkeys(((0, 1), (0, 2)), np.c_[same, same])
    result = distalign.align(datasets, pairs=pairs | {(1, 2): np.c_[same, np.roll(same, 100)]})
    assert result.verdicts[1:] == ["doubtful", "doubtful"]


def test_few_pairs(random):
    state = random.beta(1, 2, 200) ** 2
    datasets = [view(state, random, 0.02) for _ in range(2)]

    def verdict(rows, cols):
        return distalign.align(datasets, pairs={(0, 1): np.c_[rows, cols]}).verdicts[1]

    assert (verdict(range(5), range(5)), verdict(range(14), range(14))) == ("doubtful", "good")
    assert all(
        findings(*datasets, random.permutation(200)[:24].reshape(2, 12).T) for _ in range(20)
    )


def test_noisy_samples_that_few_pairs_cannot_place_are_doubted():
    scan = pet_mr(200, 0, counts=20_000, seed=11)
    result = distalign.align([scan.mr[:, 3], scan.pet], pairs={(0, 1): scan.pairs[0, 1][:20]})
    assert result.verdicts[1] == "doubtful"


@pytest.mark.parametrize("seed", range(4))
def test_descriptors_do_not_vouch_for_noise_or_another_shape(seed):
    random = np.random.default_rng(seed)
    case = cases.unpaired(random)
    assert aligned(case).verdicts == ["good", "good"]
    assert aligned(cases.noise(case, random)).verdicts == ["failed", "failed"]
    angle = 2 * np.pi * (0.3 * (even := np.arange(300) / 300) + 0.7 * even**3)
    loop = distalign.align([case.datasets[0], np.sin(angle[:, None] + np.arange(12))])
    assert any("unlike shapes" in reason for reason in loop.doubts[1])


def test_the_duck_is_not_paired_with_noise(public_data, random):
    duck, *others = np.load(public_data / "coil20/duck_cat_pig.npz")["images"] / 255
    noisy = [own + random.normal(size=own.shape) for own in others]
    result = distalign.align([duck, *noisy, random.normal(size=duck.shape)], pairs="paired")
    assert (result.verdicts, result.rises_on_inhaling) == (["good"] * 3 + ["failed"], False)
