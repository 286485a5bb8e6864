"""Pairing by time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distalign
from benchmarks.alignment_verdicts import view
from distalign.alignment.timing import pairs_by_time, simultaneous
from distalign.errors import UsageError
from tests.alignment.test_verdicts import breath


@given(st.floats(0.05, 1), st.floats(0.05, 1), st.floats(-5, 5))
def test_pairs_are_the_nearest_samples_and_none_is_in_a_gap(first_s, second_s, offset):
    first, second = np.arange(0, 60, first_s), np.arange(0, 60, second_s) + offset
    first = first[(first < 20) | (first > 30)]
    rows, cols = simultaneous(first, second).T
    assert np.abs(first[rows] - second[cols]).max() <= 0.551 * min(first_s, second_s)
    assert not ((second[cols] > 20.6) & (second[cols] < 29.4)).any()
    assert len(rows) >= 43 / max(first_s, second_s)


def test_a_faster_dataset_is_interpolated_except_in_gaps():
    random = np.random.default_rng(0)
    slow, fast = np.arange(0, 160, 0.7), np.arange(0.05, 159, 0.25)
    slow = slow[(slow < 70) | (slow > 85)]
    datasets = [view(breath(slow), random, 0.01), view(breath(fast), random, 0.8)]
    result = distalign.align(datasets, times=[slow, fast])
    paired, signal = result.paired[1], result.embeddings[1][:, 0]
    assert result.verdicts == ["good", "good"]
    assert not paired[(fast > 70.2) & (fast < 85)].any()
    assert paired[(fast < 69) | (fast > 86)].all()
    assert abs(np.corrcoef(signal[paired], breath(fast)[paired])[0, 1]) > 0.96


def test_a_dataset_too_slow_for_the_breath_is_not_interpolated():
    random = np.random.default_rng(0)
    slow, fast = np.arange(0, 190, 2.5), np.arange(0, 190, 0.5)
    datasets = [view(breath(slow), random, 0.01), view(breath(fast), random, 0.2)]
    assert distalign.align(datasets, times=[slow, fast]).paired[1].sum() == len(slow)


def test_a_long_chain_of_overlapping_datasets_stays_linked():
    times = [np.arange(20.0) + 15 * n for n in range(30)]
    assert len(pairs_by_time(times, [""] * 30)) == 29


def test_clocks_that_do_not_overlap_are_refused_without_naming_the_time_of_day():
    with pytest.raises(UsageError, match=r"do not overlap.*over an hour later"):
        pairs_by_time([np.arange(50.0), 37_865 + np.arange(50.0)], ["mr", "pet"])
