"""Memory is linear in frames, and a dry run foretells it."""

import tracemalloc

import dask
import numpy as np
import pytest

import distalign
from distalign.motion.compensation import compensator
from distalign.phantoms import torso
from distalign.store.cohort import stack_of
from distalign.verbs.stack.needs import stack_needs
from distalign.verbs.stack.settings import StackSettings

FRAMES = 3000
ALL_PAIRS = 8 * FRAMES**2


def peak_of(function, *arguments, **options):
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=1):
            function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def long_series():
    return torso(slices=2, frames=FRAMES, size=16).dataset.compute()


@pytest.mark.parametrize(
    "options",
    [{}, {"bins": 6, "bin_by": "phase"}, {"method": "rank", "compensate": True}],
    ids=str,
)
def test_a_long_series_never_compares_all_pairs_of_frames(long_series, tmp_path, options):
    distalign.stack(long_series.isel(frame=slice(200)), **options)  # imports are not counted
    peak = peak_of(distalign.stack, long_series, tmp_path / "results.zarr", **options)
    assert (tmp_path / "results.html").exists()
    assert peak < ALL_PAIRS
    assert peak < 2 * stack_needs(stack_of(long_series), StackSettings(**options)).memory


def test_nor_does_compensating_a_slice_that_never_changes():
    state = np.zeros((FRAMES, 4))
    assert peak_of(compensator, np.ones((FRAMES, 8, 8)), state, state) < ALL_PAIRS / 10


def test_the_estimate_for_the_papers_method_counts_its_dense_graphs(long_series, tmp_path):
    subject = long_series.isel(frame=slice(1000))
    peak = peak_of(distalign.stack, subject, tmp_path / "results.zarr", method="wks")
    assert (
        peak / 2 < stack_needs(stack_of(subject), StackSettings(method="wks")).memory < 2.5 * peak
    )
