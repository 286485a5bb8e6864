"""The compiled loops, against slow and literal versions."""

import numpy as np
import pytest
from scipy import ndimage

from distalign.modelling.forward import forward_motion
from distalign.modelling.grid import Grid
from distalign.modelling.matching import matched
from distalign.modelling.profile import through_profile
from distalign.modelling.projection import project
from distalign.modelling.variation import add_laplacian, degree, diffusivity

f32 = np.float32


def test_a_pass_gives_the_residuals_and_the_gradients_of_their_squares():
    rng = np.random.default_rng(0)
    anatomy = f32(ndimage.gaussian_filter(rng.normal(size=(14, 15, 16)), 2) * 10)
    fields, coefficients = f32(rng.normal(0, 0.5, (4, 4, 4, 6))), f32(rng.normal(size=(3, 2)))
    pixels = f32(rng.normal(size=(6, 7, 3)))
    place = f32([[0.9, 0.1, 4], [-0.2, 0.8, 5], [0.3, 0.2, 6]])
    at = np.tensordot(place, [*np.indices((6, 7)), np.ones((6, 7))], 1)

    def residuals(anatomy=anatomy, fields=fields, coefficients=coefficients):
        vectors = [
            ndimage.map_coordinates(one, at / 5, float, 1) for one in fields.T.swapaxes(1, 3)
        ]
        moved = np.einsum("fm,marc->arcf", coefficients, np.reshape(vectors, (2, 3, 6, 7)))
        return pixels - ndimage.map_coordinates(anatomy, at[..., None] + moved, float, 1)

    sums = [np.zeros(shape, f32) for shape in ((anatomy.size, 2), (64, 27), (3, 9), pixels.shape)]
    ones, by_mode = np.ones(3, f32), coefficients.T.copy()
    project(pixels, by_mode, ones, f32([1e6, 1e6]), place, anatomy, place / 5, fields, *sums)
    np.testing.assert_allclose(sums[3], residuals(), atol=1e-4)
    gradients = {
        "anatomy": sums[0][:, 0],
        "fields": sums[1][:, 21:],
        "coefficients": sums[2][:, 6:8],
    }
    for (name, gradient), value in zip(
        gradients.items(), (anatomy, fields, coefficients), strict=True
    ):
        step = 1e-5 * rng.normal(size=value.shape)
        less, more = ((residuals(**{name: value + s}) ** 2).sum() for s in (step, -step))
        assert gradient.ravel() @ step.ravel() == pytest.approx((more - less) / 4, rel=0.01)


@pytest.mark.parametrize("channels", [1, 6])
def test_the_laplacian_is_that_of_the_weighted_steps(channels):
    values = f32(np.random.default_rng(1).normal(size=(channels, 4, 5, 6)))
    weights = diffusivity(values, 1.0, 0.1)
    steps = [np.diff(values, axis=k, append=values.take([-1], k)) for k in (1, 2, 3)]
    energy = sum((weights[k] * step**2).sum() for k, step in enumerate(steps))
    gradient = add_laplacian(values, weights, np.zeros_like(values))
    assert (values * gradient).sum() == pytest.approx(energy, rel=1e-4)
    impulse = np.zeros_like(values)
    impulse[:, 2, 2, 5] = 1
    diagonal = add_laplacian(impulse, weights, np.zeros_like(values))[0, 2, 2, 5]
    assert diagonal == pytest.approx(degree(weights)[2, 2, 5])


@pytest.mark.parametrize("shape", [(3, 1, 5), (1, 5, 19)])
def test_the_profile_agrees_with_scipy(shape):
    rng = np.random.default_rng(2)
    volume, kernel = f32(rng.random((6, 7, 8))), f32(rng.random(shape))
    expected = ndimage.correlate(volume, kernel, mode="reflect")
    np.testing.assert_allclose(through_profile(volume, kernel), expected, rtol=1e-5)


def test_matching_finds_a_block_that_slides_far_along_a_still_wall():
    rng = np.random.default_rng(4)
    first = f32(ndimage.gaussian_filter(rng.normal(size=(48, 24, 18)), 1) * 3)
    second = first.copy()
    second[:, 12:] = np.roll(first[:, 12:], (9, -2), axis=(0, 2))
    noise = f32(rng.normal(0, 0.03, first.shape))
    steps = matched(first, second + noise, np.array([-3, -2, -3]), np.array([12, 2, 3]))
    assert (steps[:, :4] == 0).all()
    assert (steps[2:-2, 4:] == [9, 0, -2]).all()


def test_a_stretch_is_inverted_about_the_time_averaged_position():
    grid = Grid((30, 3, 3), 5.0, np.array([-72.5, 0, 0]))
    height = grid.points()[..., 0]
    fields = np.zeros((*grid.shape, 6), f32)
    fields[..., 0] = 0.1 * height
    signals = np.random.default_rng(3).uniform(-1.5, 1.5, (4, 50, 2))
    motion, (coefficients,), shift = forward_motion(grid, fields, [signals - signals.mean((0, 1))])
    true = height[22, 1, 1] / (1 + 0.1 * (signals - signals.mean((0, 1)))[..., 0])
    assert shift[22, 1, 1, 0] == pytest.approx(true.mean() - height[22, 1, 1], abs=0.02)
    middle = np.array([[true.mean(), 5, 5]])
    modelled = true.mean() + coefficients @ grid.sampled(motion.modes, middle)[0, :, 0]
    np.testing.assert_allclose(modelled, true, atol=0.08)
