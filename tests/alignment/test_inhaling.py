"""The sign of the signal, against the true depth of breath."""

import numpy as np
import pytest

import distalign
from benchmarks.alignment_verdicts import view
from distalign.alignment.inhaling import inhaling_of
from distalign.alignment.scores import scores_of
from distalign.motion.registration import optical_flows
from distalign.phantoms import pet_mr


def said_sign(samples, depth, steps=None):
    """1 if the end that is said to be inhaled is, -1 if it is not, and 0 if nothing is said."""
    scores = scores_of(samples)
    found = inhaling_of(samples, scores, steps)
    return found.sign * np.sign(np.corrcoef(scores.state, depth)[0, 1]) if found else 0


@pytest.mark.parametrize("habit", [{}, {"dwell_at_inhale": True}, {"symmetric": True}], ids=str)
def test_the_signal_of_every_dataset_rises_on_inhaling(habit):
    scan = pet_mr(50, 0, seed=2, **habit)
    other = view(scan.depth / 25, np.random.default_rng(0), 0.1)
    result = distalign.align([other, scan.mr], pairs="paired")
    assert (result.rises_on_inhaling, "dataset-1" in result.sign) == (True, True)
    assert all(np.corrcoef(own[:, 0], scan.depth)[0, 1] > 0.95 for own in result.embeddings)
    upside_down = scan.mr[:, :, ::-1].transpose(0, 3, 1, 2)
    for samples in (upside_down, scan.mr[:, 9], scan.mr.reshape(50, -1)):
        assert said_sign(samples, scan.depth) == 1
    assert said_sign(scan.mr[:, 3, 30:], scan.depth) == 0  # below the lung


def test_without_pictures_the_sign_is_unknown():
    random = np.random.default_rng(0)
    state = random.random(100)
    datasets = [view(state, random, 0.05), view(state, random, 0.05, 400).reshape(-1, 20, 20)]
    result = distalign.align(datasets, pairs="paired")
    assert (result.rises_on_inhaling, "unknown" in result.sign) == (False, True)


@pytest.mark.parametrize("name", ["CS31", "JY02", "KS81", "PS11"])
def test_real_livers(public_data, name):
    frames = np.load(public_data / f"liver_cine/{name}.npz")["frames"][6::4].astype("f4")
    flows = optical_flows(frames.mean(axis=0), frames)  # rows run towards the feet
    depth = np.median(flows[:, 0, 60:130, 40:100], axis=(1, 2))
    assert said_sign(frames, depth, np.array([[0, 0, -1.8], [0, 1.8, 0]])) == 1
    assert said_sign(frames[:, ::-1], depth) == (0 if name == "CS31" else 1)  # it is very noisy
    assert said_sign(frames[:, :90], depth) >= 0
    assert said_sign(frames[:, 90:], depth) == 0
    for below in (np.s_[::2, 90:], np.s_[::2, 120:]):  # where organs move as far forwards as down
        assert said_sign(frames[below], depth[::2]) == 0
