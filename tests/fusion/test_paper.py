import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.fusion_measures import q_in, q_out, quality
from distalign.errors import UsageError
from distalign.fusion import embeddings, methods
from distalign.fusion.places import Neighborhood
from distalign.fusion.resemblance import distances, resemblance
from distalign.fusion.shepard import Shepard
from distalign.fusion.sketch import Sketch
from distalign.phantoms import kicking_fetus
from distalign.verbs.fuse.settings import FuseSettings

CLASSICAL = ("average", "mds", "lem")


def strips(*spans, length=40):
    mask = np.array([[a <= x < b for x in range(length)] for a, b in spans])
    return np.random.default_rng(0).uniform(1, 255, mask.shape).astype("f4") * mask, mask


def fused(values, mask, method):
    shape, count = values.shape[1:], len(values)
    fusion = methods.fit(Sketch(values, mask, 1, shape), FuseSettings(method=method))
    assert fusion.pose_of.max() == len(fusion.poses) - 1
    render, whole = pickle.loads(pickle.dumps(fusion.render)), tuple(slice(0, n) for n in shape)
    flat = values.reshape(count, -1), mask.reshape(count, -1)
    return fusion, render(fusion.embedding, *flat, whole)


def test_resemblance_is_the_mean_square_error_in_the_overlap():
    values, mask = strips((0, 20), (10, 30), (25, 40), (0, 0))
    error, overlap = resemblance(values, mask)
    for i, j in np.ndindex(4, 4):
        both = mask[i] & mask[j]
        literal = np.mean((values[i, both] - values[j, both]) ** 2) if both.any() else np.nan
        assert error[i, j] == pytest.approx(literal, rel=1e-5, abs=1e-6, nan_ok=True)
        assert overlap[i, j] == both.sum()


def test_a_sliver_gives_way_to_the_shortest_path():
    apart, placed = distances(*strips((0, 15), (8, 22), (14, 30), (35, 40), (0, 0)))
    assert placed.tolist() == [True, True, True, False, False]
    assert apart[0, 2] == pytest.approx(apart[0, 1] + apart[1, 2])


def test_mds_recovers_distances_and_lem_unrolls_a_line():
    points = np.random.default_rng(0).normal(size=(20, 3))
    places = embeddings.mds(cdist(points, points), 3)
    np.testing.assert_allclose(cdist(places, places), cdist(points, points), atol=1e-8)
    line = np.arange(100.0)
    assert abs(np.corrcoef(embeddings.lem(abs(line - line[:, None]), 1)[:, 0], line)[0, 1]) > 0.95


def test_shepard_is_equation_1_and_borrows_where_no_neighbour_looked():
    values, mask = strips((0, 20), (5, 25), (10, 30), (15, 35))
    embedding = np.array([[-1.0], [1], [2], [5]])
    render = Shepard(Neighborhood(embedding, np.ones(4, bool), 3))
    picture, coverage, disagreement = render(np.zeros((1, 1)), values, mask, (slice(0, 40),))
    for x in range(30):
        seen = [i for i in range(3) if mask[i, x]]
        literal = np.average(values[seen, x], weights=1 / embedding[seen, 0] ** 2)
        assert picture[0, x] == pytest.approx(literal, rel=1e-4)
        assert coverage[0, x] == len(seen)
        spread = np.sqrt(np.mean((values[seen, x] - literal) ** 2))
        assert disagreement[0, x] == pytest.approx(spread, abs=0.1)
    np.testing.assert_allclose(picture[0, 30:], values[3, 30:], rtol=1e-4)
    assert not coverage[0, 30:].any()


def test_q_in_and_q_out():
    values, mask = strips((0, 10), (5, 15), (12, 22), (20, 30), (30, 40), (0, 0))
    pictures = values[0] + np.array([1, 2, 4, 3, 7, 0])[:, None]
    q = quality(values, mask, pictures)
    assert q_in(q)[0] == pytest.approx(1)
    # Patch 1 meets patch 0, and patch 2 meets the better patch 3.
    assert q_out(q, mask)[0] == pytest.approx((3 + 7) / 2)
    assert np.isnan(q_out(q, mask)[5])


@pytest.mark.parametrize("method", CLASSICAL)
@pytest.mark.parametrize(
    "spans",
    [
        [(0, 10)],
        [(0, 0), (0, 0)],
        [(0, 10), (20, 30), (0, 0)],
        [(0, 10), (5, 15), (30, 40)],
        [(0, 10), (2, 12), (20, 30), (22, 32), (35, 38), (0, 0)],
    ],
)
def test_patches_that_agree_give_their_union(method, spans):
    _, mask = strips(*spans)
    truth = np.arange(100, 140, dtype="f4") * mask.any(axis=0)
    _, pictures = fused((truth * mask)[:, None], mask[:, None], method)
    np.testing.assert_allclose(pictures.fused, [truth] * len(mask), rtol=1e-5)
    np.testing.assert_allclose(pictures.disagreement, 0, atol=1e-3)


@pytest.mark.parametrize(("ndim", "size"), [(2, 64), (3, 24)])
def test_manifolds_ghost_less_than_the_average(ndim, size):
    fetus = kicking_fetus(ndim, size=size, patches=160)
    values, mask = fetus.dataset["patches"].values, fetus.dataset["mask"].values
    average, *manifolds = (
        fetus.ghosting(fused(values, mask, name)[1].fused.reshape(values.shape))
        for name in CLASSICAL
    )
    assert max(manifolds) < 0.9 * average


def test_without_torch_the_vae_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    methods.check_available(FuseSettings(method="mds"))
    with pytest.raises(UsageError, match=r'pip install "\.\[vae\]"'):
        methods.check_available(FuseSettings(method="vae"))


def test_only_the_vae_imports_torch():
    code = "import sys, distalign.fusion.methods; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
