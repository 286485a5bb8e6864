import time

import numpy as np
import pytest

from distalign.breathing.surrogate import synchronise
from distalign.data.trace import Trace
from distalign.phantoms import torso
from distalign.phantoms.breathing import Breathing, Breaths

BEFORE_S = 300


def breaths(seed, **options):
    """Ten minutes and more of one person's breathing, from five minutes before the scan."""
    return Breaths(Breathing(**options), 900, np.random.default_rng(seed)).depth


def scanned(depth, protocol="interleaved"):
    clock = np.arange(0, 400, 0.02)
    phantom = torso(12, 40, 16, protocol=protocol, trace=(clock, depth(clock + BEFORE_S)))
    noise = np.random.default_rng(0).normal(0, 0.5, phantom.depth.shape)
    return phantom.time, phantom.depth + noise


def belt(depth, first, last, rate=25, noise=1.0):
    """A trace from `first` to `last` seconds of the scan's clock."""
    seconds = np.arange(0, last - first, 1 / rate)
    error = np.random.default_rng(1).normal(0, noise, len(seconds))
    return Trace(seconds, depth(seconds + first + BEFORE_S) + error)


@pytest.fixture(scope="module")
def scan():
    return (depth := breaths(0)), *scanned(depth)


@pytest.mark.parametrize("gain", [1e-3, -400])
def test_a_noisy_drifting_trace_with_spikes_is_placed_and_cleaned(scan, gain):
    depth, seconds, amplitude = scan
    trace = belt(depth, -187.123, 400)
    values = trace.values + 0.2 * trace.seconds + 8 * np.sin(trace.seconds / 60)
    values[::313] += 500
    found = synchronise(Trace(trace.seconds, gain * values), list(seconds), list(amplitude))
    assert found.offset_s == pytest.approx(187.123, abs=0.015)
    assert (found.certain, found.inverted, found.covered) == (True, gain < 0, 1)
    assert found.correlation > 0.97
    truth = depth(seconds + BEFORE_S)
    assert np.std(np.array(found.values) / abs(gain) - truth) < 1


def test_frames_outside_the_trace_or_in_its_gaps_are_not_covered(scan):
    depth, seconds, amplitude = scan
    trace = belt(depth, 40, 500)
    kept = (trace.seconds < 20) | (trace.seconds > 30)
    amplitude = np.where(np.arange(40) == 30, np.nan, amplitude)
    found = synchronise(Trace(trace.seconds[kept], trace.values[kept]), [*seconds], [*amplitude])
    assert (found.offset_s, found.certain) == (pytest.approx(-40, abs=0.02), True)
    covered = (seconds > 40) & ((seconds < 60) | (seconds > 70))
    assert (np.isfinite(found.values) != covered).sum() <= 3
    assert found.covered == pytest.approx(covered.mean(), abs=0.02)


def test_wrong_gains_and_offsets_of_slices_lower_the_correlation_but_not_the_certainty():
    depth, rng = breaths(3), np.random.default_rng(0)
    seconds, amplitude = scanned(depth, "sequential")
    wrong = amplitude * np.exp(rng.normal(0, 0.6, (12, 1))) + rng.normal(0, 15, (12, 1))
    found = synchronise(belt(depth, -60, 300), list(seconds), list(wrong))
    assert (found.offset_s, found.certain) == (pytest.approx(60, abs=0.02), True)
    assert found.correlation < 0.6


def test_unrelated_traces_are_never_certain(scan):
    _, seconds, amplitude = scan
    others = [belt(breaths(seed), -10 * seed, 130 + 5 * seed) for seed in range(1, 21)]
    clock = np.arange(0, 300, 0.1)
    noise = np.random.default_rng(0).normal(size=len(clock))
    others += [Trace(clock, one) for one in (noise, noise.cumsum(), 0 * noise, clock)]
    assert not any(synchronise(one, list(seconds), list(amplitude)).certain for one in others)


def test_breaths_that_are_all_alike_agree_at_no_certain_offset():
    depth = breaths(0, irregularity=0)
    found = synchronise(belt(depth, -50, 300), *map(list, scanned(depth)))
    assert (found.correlation > 0.97, found.certain) == (True, False)


def test_too_few_frames_have_no_offset(scan):
    depth, seconds, amplitude = scan
    found = synchronise(belt(depth, 0, 100), list(seconds[:2, :4]), list(amplitude[:2, :4]))
    assert (found.covered, found.certain, np.isnan(found.values).all()) == (0, False, True)


def test_an_hour_at_a_kilohertz_takes_under_a_second(scan):
    depth, seconds, amplitude = scan
    trace = belt(depth, -200, 3400, rate=1000)
    trace.values[600_000:] = breaths(1)(trace.seconds[600_000:])
    start = time.thread_time()
    found = synchronise(trace, list(seconds), list(amplitude))
    assert time.thread_time() - start < 1
    assert found.offset_s == pytest.approx(200, abs=0.01)
