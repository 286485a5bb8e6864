import numpy as np

from benchmarks.accuracy import analysed, solved


def test_the_state_is_on_the_stacks_own_slices_and_frames(subject):
    subject["image"][2] = subject["image"][2, 0]
    valid = np.ones((8, 30), bool)
    valid[4, :5] = False
    state = solved(*analysed(subject.assign(valid=(("slice", "frame"), valid))))

    np.testing.assert_array_equal(state.valid, valid)
    for values in (state.coordinates[..., -1], state.amplitude, state.confidence):
        np.testing.assert_array_equal(np.isfinite(values), valid)
    assert list(state.slices) == [0, 1, 3, 4, 5, 6, 7]
    assert len(state.slices[4].footward) == 25
    assert (state.still[2], state.known[2], state.variance_share[2]) == (True, False, 0)
    assert np.isclose(state.variance_share.sum(), 1)
    assert (state.scale.head_foot, state.timed) == (True, True)
