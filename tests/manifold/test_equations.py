"""Each equation against a slow, literal reading of the paper."""

import math
from itertools import permutations

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from distalign.manifold import descriptors, embedding, graphs
from distalign.manifold.matching import Links, best_matching

seeds = st.integers(0, 10_000)


def cloud(seed, count=12):
    return np.random.default_rng(seed).standard_normal((count, 3))


def literal_adjacency(points, sigma, k):
    count = len(points)
    weights = np.zeros((count, count))
    for i in range(count):
        others = sorted(set(range(count)) - {i}, key=lambda j: math.dist(points[i], points[j]))
        for j in others[:k]:
            weights[i, j] = math.exp(-(math.dist(points[i], points[j]) ** 2) / (2 * sigma**2))
    return (weights + weights.T) / 2


def literal_signature(weights, grid, exponent):
    energies, vectors = scipy.linalg.eigh(np.diag(weights.sum(axis=0)) - weights)
    energies, vectors = energies[1:] / energies[1:].mean(), vectors[:, 1:]
    signature = np.zeros((len(weights), len(grid)))
    for i, column in np.ndindex(signature.shape):
        terms = [math.exp(exponent(energy, grid[column])) for energy in energies]
        signature[i, column] = sum(vectors[i] ** 2 * terms) / sum(terms)
    return signature * len(weights)


@given(seeds, st.integers(1, 14))
def test_eq_1_adjacency(seed, k):
    points = cloud(seed)
    ours = graphs.adjacency(graphs.squared_distances(points), 1.3, k)
    np.testing.assert_allclose(ours, literal_adjacency(points, 1.3, k), atol=1e-12)


def test_distances_survive_a_large_offset_in_float32():
    points = cloud(0)
    ours = graphs.squared_distances((points + 1e3).astype("f4"))
    np.testing.assert_allclose(ours, ((points[:, None] - points) ** 2).sum(-1), atol=2e-3)


def test_repeated_samples_do_not_shrink_the_scale():
    points = np.repeat([[0.0], [2.0]], [9, 1], axis=0)
    assert graphs.median_distance(graphs.squared_distances(points)) == pytest.approx(2)


@given(seeds)
def test_eqs_2_to_4_laplacian_gives_the_cost(seed):
    weights, y = literal_adjacency(cloud(seed), 1, 4), cloud(seed + 1)
    cost = sum(weights[i, j] * math.dist(y[i], y[j]) ** 2 for i, j in np.ndindex(12, 12)) / 2
    assert np.trace(y.T @ graphs.laplacian(weights) @ y) == pytest.approx(cost)


@given(seeds)
def test_eqs_11_and_12_wave_and_heat_kernel_signatures(seed):
    weights = literal_adjacency(cloud(seed), 2, 11)
    spectrum = descriptors.spectrum(weights)
    grid = descriptors.wave_grid([spectrum], 0.8)
    assert grid[[0, -1]] == pytest.approx(
        np.log(spectrum.energies[[0, -1]]) + np.array([-1.6, 1.6])
    )
    np.testing.assert_allclose(
        descriptors.wave_kernel_signature(spectrum, grid, 0.8),
        literal_signature(weights, grid, lambda e, z: -((z - math.log(e)) ** 2) / (2 * 0.8**2)),
        rtol=1e-4,
    )
    grid = descriptors.heat_grid([spectrum])
    np.testing.assert_allclose(
        descriptors.heat_kernel_signature(spectrum, grid),
        literal_signature(weights, grid, lambda e, z: -e * z),
        rtol=1e-4,
    )


def test_random_walk_signature_counts_simulated_walkers():
    points, rng = cloud(3, descriptors.GRID_POINTS), np.random.default_rng(0)
    weights = literal_adjacency(points, 1, 8)
    ours = descriptors.random_walk_signature(weights, graphs.squared_distances(points), 3)
    places = np.full(20_000, 5)
    for _ in range(3):
        odds = weights[places].cumsum(axis=1)
        places = (odds < rng.random((len(places), 1)) * odds[:, -1:]).sum(axis=1)
    nearest = np.argsort([math.dist(points[5], point) for point in points])
    counted = [np.isin(places, nearest[: r + 1]).mean() for r in range(len(points))]
    np.testing.assert_allclose(ours[5], counted, atol=0.015)


@given(seeds)
def test_eqs_13_and_14_similarity(seed):
    first, second = np.abs(cloud(seed, 4)), np.abs(cloud(seed + 1, 5))
    ours = descriptors.similarity(descriptors.signature_distance(first, second), 0.7)
    for i, j in np.ndindex(4, 5):
        delta = sum(abs(first[i] - second[j])) / sum(first[i] + second[j])
        assert ours[i, j] == pytest.approx(math.exp(-(delta**2) / (2 * 0.7**2)))


@given(seeds, st.booleans())
def test_matching_is_the_best_allowed_permutation(seed, transposed):
    kernel = np.random.default_rng(seed).random((4, 6))
    forbidden = np.eye(4, 6, dtype=bool)
    best = max(
        kernel[range(4), cols].sum()
        for cols in permutations(range(6), 4)
        if not forbidden[range(4), cols].any()
    )
    links = best_matching(0, 1, *((kernel.T, forbidden.T) if transposed else (kernel, forbidden)))
    assert links.strength.sum() == pytest.approx(best)
    assert len(set(links.rows)) == len(set(links.cols)) == 4


def test_a_sample_with_no_allowed_partner_is_left_out():
    forbidden = np.zeros((3, 3), bool)
    forbidden[1] = True
    assert list(best_matching(0, 1, np.ones((3, 3)), forbidden).rows) == [0, 2]


def problem(seed):
    rng = np.random.default_rng(seed)
    sizes = (9, 12, 10)
    within = [literal_adjacency(cloud(seed + k, n), 1.5, 4) for k, n in enumerate(sizes)]
    links = [
        best_matching(n, m, rng.random((sizes[n], sizes[m]))) for n, m in ((0, 1), (0, 2), (1, 2))
    ]
    return within, links, rng.uniform(1, 3, 3)


def literal_eq_9(ys, within, links, c, mu):
    cost = 0
    for y, weights, weight in zip(ys, within, c, strict=True):
        for i, j in np.ndindex(weights.shape):
            cost += weight**2 * weights[i, j] * math.dist(y[i], y[j]) ** 2 / 2
    for link in links:
        n, m = link.first, link.second
        for i, j, u in zip(link.rows, link.cols, link.strength, strict=True):
            # The sum over n and m meets each pair twice, which cancels the half.
            cost += mu * c[n] * c[m] * u * math.dist(ys[n][i], ys[m][j]) ** 2
    return cost


@given(seeds)
def test_eq_9_joint_graph_gives_the_weighted_cost(seed):
    within, links, c = problem(seed)
    joint = embedding.joint_adjacency(list(map(sparse.csr_array, within)), links, c, 0.4)
    y = cloud(seed, 31)
    ours = np.trace(y.T @ graphs.laplacian(joint.toarray()) @ y)
    assert ours == pytest.approx(literal_eq_9(np.split(y, [9, 21]), within, links, c, 0.4))


@given(seeds)
def test_the_sparse_solve_agrees_with_a_dense_one(seed):
    within, links, c = problem(seed)
    joint = embedding.joint_adjacency(list(map(sparse.csr_array, within)), links, c, 0.4)
    degree = np.diag(joint.sum(axis=1))
    dense = scipy.linalg.eigh(degree - joint.toarray(), degree)[1][:, 1:4]
    ours = embedding.eigenmap(joint, 3)
    np.testing.assert_allclose(np.abs(ours.T @ degree @ dense), np.eye(3), atol=1e-5)


def test_the_papers_mu_collapses_and_ours_does_not():
    line = np.linspace(0, 1, 40)[:, None]
    edges = [graphs.neighbor_graph(graphs.squared_distances(line), 1, 15)] * 4
    same = np.arange(40)
    links = [Links(n, m, same, same, np.ones(40)) for m in range(4) for n in range(m)]

    def separation(mu):
        return embedding.separation(embedding.aligned_embedding(edges, links, np.ones(4), mu, 2))

    assert separation(0.05) > 0.9
    assert separation(None) < 0.01
