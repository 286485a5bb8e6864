import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree

from distalign.alignment import doubts, links, neighbors
from distalign.alignment.correspondence import descriptor_links
from distalign.alignment.joint import joint_embedding
from distalign.alignment.multigrid import multigrid_eigenmap
from distalign.alignment.shape import shape_of
from distalign.errors import DataError, UsageError
from distalign.manifold.embedding import eigenmap
from distalign.manifold.graphs import squared_distances
from distalign.verbs.align.settings import AlignSettings


def view(state, seed, loop=False):
    random = np.random.default_rng(seed)
    pace = 2 * np.pi * random.choice([1, 1, 1, 2], 32) if loop else random.uniform(1, 4, 32)
    curve = np.sin(state[:, None] * pace + random.uniform(0, 7, 32))
    return curve + 0.02 * random.standard_normal(curve.shape)


def align(datasets, given=None, **options):
    settings = AlignSettings(**options)
    shapes = [shape_of(own, settings) for own in datasets]
    sizes = [len(own) for own in datasets]
    if given is not None:
        found = links.given(given, sizes)
    elif settings.pairs == "paired":
        found = links.same_index(sizes)
    else:
        found = [descriptor_links(0, 1, shapes[0].outline, shapes[1].outline, settings.pairs)]
    return joint_embedding(shapes, found, settings)


def error(joint, states):
    apart = np.abs(states[0] - states[1][KDTree(joint.embeddings[1]).query(joint.embeddings[0])[1]])
    return np.minimum(apart, 1 - apart).mean()


def right_neighbors(joint, clean):
    noisy = [own for n, own in enumerate(joint.embeddings) if n != clean]
    steps = [(KDTree(own).query(own, 2)[1][:, 1] - np.arange(72)) % 72 for own in noisy]
    return np.isin(steps, (1, 71)).mean()


@pytest.mark.parametrize("clean", range(3))
def test_weighting_the_clean_object_recovers_the_noisy_ones(public_data, clean):
    images = np.load(public_data / "coil20/duck_cat_pig.npz")["images"] / 255
    noisy = np.arange(3) != clean
    images[noisy] += np.random.default_rng(clean).standard_normal(images[noisy].shape)
    tried = [np.where(noisy, 1.0, c).tolist() for c in (1, 10)] + [None]
    shapes = [shape_of(own, AlignSettings(neighbors=4)) for own in images]
    pairs = links.same_index([72] * 3)
    plain, weighted, estimated = (
        right_neighbors(joint_embedding(shapes, pairs, AlignSettings(weights=c)), clean)
        for c in tried
    )
    assert min(weighted, estimated) >= 0.9
    assert plain < weighted


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("descriptor", ["adaptive", "wks", "hks", "rw"])
def test_descriptors_align_two_views_of_a_skewed_manifold(descriptor, loop):
    even = [(np.arange(size) + 0.5) / size for size in (150, 700)]
    states = [0.3 * own + 0.7 * own**3 for own in even]
    joint = align([view(own, n, loop) for n, own in enumerate(states)], pairs=descriptor)
    assert error(joint, states) < 0.04
    assert loop or joint.doubts == [[], []]


@pytest.mark.parametrize("loop", [False, True])
def test_a_symmetric_dataset_is_doubted(loop):
    joint = align([view(np.arange(120) / 120, n, loop) for n in range(2)], pairs="adaptive")
    assert doubts.SYMMETRIC in joint.doubts[0]


def test_a_collapse_is_doubted():
    datasets = [view(np.linspace(0, 1, 60), n) for n in range(2)]
    assert doubts.COLLAPSED in align(datasets, pairs="paired", mu=1e-5).doubts[0]
    assert align(datasets, pairs="paired").doubts == [[], []]


@pytest.mark.parametrize("features", [3, 40])
def test_sparse_neighbors_are_the_nearest(features):
    samples = np.random.default_rng(0).standard_normal((300, features))
    truth = squared_distances(samples).argsort(axis=1)[:, 1:6]
    assert (neighbors.nearest(samples, 5)[0] == truth).all()


@pytest.mark.parametrize("size", [200, 1500])
def test_the_multigrid_solver_agrees_with_lanczos_and_repeats(size):
    graph = shape_of(np.random.default_rng(0).random((size, 2)) * [1.5, 1], AlignSettings()).graph
    found = multigrid_eigenmap(graph, 2)
    assert np.allclose(abs(found), abs(eigenmap(graph, 2)), atol=1e-4)
    assert np.array_equal(found, multigrid_eigenmap(graph, 2))


def test_a_long_chain_gives_its_cosine():
    chain = sparse.diags_array([np.ones(19_999)] * 2, offsets=[-1, 1], format="csr")
    found = multigrid_eigenmap(chain, 1)[:, 0]
    assert abs(np.corrcoef(found, np.cos(np.linspace(0, np.pi, 20_000)))[0, 1]) > 0.9999


def test_partners_are_bounded():
    counts = np.bincount(np.ravel(links.to_match(500)))
    assert counts.min() >= 2
    assert counts.max() <= links.PARTNERS


def test_pairs_may_come_in_either_order():
    (link,) = links.given({(1, 0): [(7, 2)], (0, 1): np.array([[2, 7]])}, [5, 9])
    assert (link.first, link.rows.tolist(), link.cols.tolist()) == (0, [2], [7])


@pytest.mark.parametrize(
    "pairs",
    [{key: [(0, 0)]} for key in ((0, 0), (0, 2), "01")]
    + [{(0, 1): bad} for bad in ([(0, 9)], [(-1, 0)], [(0.5, 1)], [1, 2], [(1, 2), (3,)], None)],
)
def test_bad_pairs_are_refused(pairs):
    with pytest.raises(UsageError, match="pairs"):
        links.given(pairs, [9, 9])


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (np.eye(3), "too few"),
        (np.ones((9, 2)), "constant"),
        (np.full((9, 2), np.nan), "NaN"),
        (np.full((9, 2), "a"), "not real numbers"),
        (np.broadcast_to(0.0, (10**9, 2)), "limits"),
    ],
)
def test_bad_samples_are_refused(samples, words):
    with pytest.raises(DataError, match=words):
        shape_of(samples, AlignSettings())


def test_pieces_must_be_joined_by_links():
    whole, broken = np.arange(40.0), np.r_[:20, 60:80]
    align([whole, broken], pairs="paired")
    with pytest.raises(DataError, match=r"disconnected.*raise neighbors"):
        align([whole, broken], {(0, 1): [(0, 0)]})
    with pytest.raises(DataError, match="dataset 2 has no link"):
        align([whole] * 3, {(0, 1): [(0, 0)]})
