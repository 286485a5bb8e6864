import pickle

import numpy as np
import pytest
import torch

from distalign.fusion import methods, network, vae
from distalign.fusion.sketch import Sketch
from distalign.phantoms import kicking_fetus
from distalign.verbs.fuse.settings import FuseSettings


class Memory:
    def __init__(self, state=None):
        self.state = state

    def load(self):
        return self.state

    def save(self, state):
        self.state = state


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def sketch_of(fetus):
    values, mask = fetus.dataset["patches"].values, fetus.dataset["mask"].values
    return Sketch(values, mask, 1, values.shape[1:])


def trained(sketch, progress=None, checkpoint=None, **options):
    return methods.fit(sketch, FuseSettings(method="vae", **options), progress, checkpoint)


def rendered(render, places, sketch, region=None):
    region = region or tuple(slice(0, side) for side in sketch.shape)
    values, mask = (a[:, *region].reshape(len(a), -1) for a in (sketch.values, sketch.mask))
    return render(places, values, mask, region)


def test_the_loss_is_equation_3():
    rng = np.random.default_rng(0)
    patches, pictures = torch.tensor(rng.normal(size=(2, 3, 5, 6)))
    mask = torch.tensor(rng.random((3, 5, 6)) < 0.5)
    literal = [((p[m] - f[m]) ** 2).mean() for p, f, m in zip(patches, pictures, mask, strict=True)]
    np.testing.assert_allclose(network.masked_error(patches, pictures, mask), literal)
    mean, log_variance = torch.tensor(rng.normal(size=(2, 3, 4)))
    normal = torch.distributions.Normal
    kl = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1))
    np.testing.assert_allclose(network.divergence(mean, log_variance), kl.sum(dim=1))


def test_it_learns_the_poses():
    fetus = kicking_fetus(size=32, window=24, patches=40, poses=2)
    sketch = sketch_of(fetus)
    fusion = trained(sketch, epochs=120)
    pictures = rendered(fusion.render, fusion.embedding, sketch).fused.reshape(fetus.whole.shape)
    assert fetus.ghosting(pictures) < 0.6 * fetus.ghosting(fetus.truths.mean(0, keepdims=True))
    assert fetus.poses_kept(pictures) > 0.9


def test_an_interrupted_run_resumes_to_the_same_result():
    sketch, memory, shares = sketch_of(kicking_fetus(size=20, patches=24)), Memory(), []

    def stop(share):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        trained(sketch, stop, memory, epochs=4)
    resumed = trained(sketch, shares.append, memory, epochs=4)
    assert shares == [0.5, 0.75, 1]
    np.testing.assert_allclose(resumed.embedding, trained(sketch, epochs=4).embedding, atol=1e-6)


def test_foreign_and_damaged_checkpoints_are_ignored():
    sketch, memory = sketch_of(kicking_fetus(size=20, patches=24)), Memory()
    other, fresh = trained(sketch, None, memory, epochs=2, seed=1), trained(sketch, epochs=2)
    assert not np.allclose(other.embedding, fresh.embedding)
    for state in (memory.state, memory.state[:5000], b"damaged"):
        again = trained(sketch, None, Memory(state), epochs=2)
        np.testing.assert_allclose(again.embedding, fresh.embedding, atol=1e-6)


def test_the_global_generator_is_left_alone():
    sketch, before = sketch_of(kicking_fetus(size=20, patches=8)), torch.get_rng_state()
    fusion = trained(sketch, epochs=1)
    rendered(fusion.render, fusion.poses, sketch)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("most_pixels", [10**6, 60])
@pytest.mark.parametrize("shape", [(13, 22), (3, 9, 14)])
def test_any_grid_renders_box_by_box(shape, most_pixels, monkeypatch):
    monkeypatch.setattr(vae, "MOST_TRAINED_PIXELS", most_pixels)
    mask = np.ones((6, *shape), bool)
    mask[0] = mask[..., -1] = False
    values = np.random.default_rng(0).uniform(0, 255, mask.shape).astype("f4") * mask
    sketch = Sketch(values, mask, 1, shape)
    fusion = trained(sketch, epochs=2, components=3)
    render, places = pickle.loads(pickle.dumps(fusion.render)), np.eye(3)
    box = tuple(slice(1, side - 1) for side in shape)
    parts = rendered(render, places, sketch, box)
    for whole, part in zip(rendered(render, places, sketch), parts, strict=True):
        assert whole.dtype == np.float32
        whole = whole.reshape(3, *shape)
        assert np.isfinite(whole).all()
        assert not whole[..., -1].any()
        np.testing.assert_allclose(whole[:, *box].reshape(3, -1), part, atol=0.05)
