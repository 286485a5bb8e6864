"""The breathing signal of sinograms that have no MR."""

import numpy as np
import pytest

import distalign
from distalign.alignment.pictures import axes_of
from distalign.alignment.placement import refined
from distalign.alignment.ridge import Ridge
from distalign.manifold.embedding import eigenmap
from distalign.manifold.graphs import neighbor_graph, squared_distances
from distalign.phantoms import pet_mr

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|mostly noise)")


@pytest.fixture(scope="module")
def scan():
    return pet_mr(seed=7)


@pytest.fixture(scope="module")
def ridge_error(scan):
    """That of a regression on the true amplitude of the paired sinograms."""
    flat, both = scan.pet.reshape(500, -1).astype(float), scan.pairs[0, 1][:, 1]
    kernel = flat @ flat[both].T
    return error(Ridge(kernel[both]).predicted(scan.depth[both], kernel), scan)


def error(signal, scan):
    return 1 - abs(np.corrcoef(signal[scan.gap], scan.depth[scan.gap])[0, 1])


def aligned_error(scan, **options):
    """One slice of the MR shows the breathing as well as all do."""
    result = distalign.align([scan.mr[:, 3], scan.pet], pairs=scan.pairs, **options)
    return error(result.embeddings[1][:, 0], scan)


def test_every_sinogram_is_paired_or_in_a_gap(scan):
    assert (len(scan.mr), len(scan.pet), len(scan.gap)) == (450, 500, 50)
    assert sorted([*scan.pairs[0, 1][:, 1], *scan.gap]) == list(range(500))
    assert (np.diff(scan.gap) > 1).sum() == 4


def test_counts_are_poisson(scan):
    assert scan.pet.sum() / 500 == pytest.approx(5000, rel=0.01)
    assert scan.pet.var(axis=0).sum() == pytest.approx(5000, rel=0.05)


def test_a_phantom_without_counts_is_refused():
    with pytest.raises(ValueError, match="counts"):
        pet_mr(counts=0)


def test_the_default_halves_the_unweighted_error_and_beats_ridge(scan, ridge_error):
    graph = neighbor_graph(squared_distances(scan.pet.reshape(500, -1).astype(float)), 1, 10)
    assert error(eigenmap(graph, 1)[:, 0], scan) > 0.2  # PET alone
    assert aligned_error(scan) <= min(aligned_error(scan, weights=[1, 1]) / 2, ridge_error)


def test_ridge_is_beaten_without_order_or_shape(scan, ridge_error):
    order = np.random.default_rng(0).permutation(500)
    place = order.argsort()
    pairs = {(0, 1): np.c_[np.arange(450), place[scan.pairs[0, 1][:, 1]]]}
    aligned = distalign.align([scan.mr[:, 3], scan.pet[order].reshape(500, -1)], pairs=pairs)
    assert error(aligned.embeddings[1][place, 0], scan) < ridge_error


def test_the_axes_of_flattened_sinograms_are_found(scan):
    assert axes_of(scan.pet.mean(axis=0).ravel()) == scan.pet.shape[1:]


def test_saturation_is_undone_and_paired_samples_stay():
    scan = pet_mr(200, 50, counts=50_000, seed=8)
    saturated = np.tanh(2 * (scan.depth - scan.depth.mean()) / scan.depth.std())[:, None]
    paired = ~np.isin(np.arange(250), scan.gap)
    better = refined(scan.pet, saturated * paired[:, None], paired).embedding
    assert error(better[:, 0], scan) < 0.6 * error(saturated[:, 0], scan)
    np.testing.assert_array_equal(better[paired], saturated[paired])


@pytest.fixture(scope="module")
def long_gaps():
    return pet_mr(250, 150, counts=5000, seed=11)


@pytest.mark.parametrize("weights", [None, [10, 1]])
def test_paired_and_unpaired_sinograms_are_gated_on_one_scale(long_gaps, weights):
    scan = long_gaps
    result = distalign.align([scan.mr, scan.pet], times=scan.times, bins=4, weights=weights)
    gate, paired = result.gates[1], result.paired[1]
    depths = [[scan.depth[own & (gate == k)].mean() for k in range(4)] for own in (paired, ~paired)]
    assert (np.diff(depths) < 0).all()
    np.testing.assert_allclose(*depths, atol=1.5)  # mm, of breaths of 15
    np.testing.assert_allclose(np.bincount(gate[paired]) / 250, 0.25, atol=0.02)
    np.testing.assert_allclose(np.bincount(gate[~paired]) / 150, 0.25, atol=0.08)


def test_with_weak_links_the_correlation_rises_with_the_mr_weight(scan):
    equal, heavy = (aligned_error(scan, weights=[weight, 1], mu=0.01) for weight in (1, 100))
    assert heavy < equal - 0.1
