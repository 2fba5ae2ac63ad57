"""The MADE and the MAF."""

import itertools

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy import stats

from merganser.neural.flow import MAF, fit_flow
from merganser.neural.training import Schedule


def scrambled(size, rng, blocks=3):
    """A flow far from the identity that it starts as."""
    flow = MAF.random(size, 2, blocks, width=16, depth=2, rng=rng)
    return jax.tree.map(
        lambda x: x + 0.2 * rng.standard_normal(x.shape) if eqx.is_inexact_array(x) else x, flow
    )


def test_a_new_flow_is_the_standard_normal(rng):
    flow, x = MAF.random(4, 2, 3, 16, 2, rng), rng.standard_normal(4)
    assert flow.log_prob(x, np.ones(2)) == pytest.approx(stats.norm.logpdf(x).sum(), abs=1e-6)


def test_each_made_is_fully_triangular_in_its_own_random_order(rng):
    flow, x, context = scrambled(6, rng), rng.standard_normal(6), rng.standard_normal(2)
    for made in flow.blocks:
        jacobian = np.asarray(jax.jacfwd(made.to_noise)(x, context)[0])
        np.testing.assert_array_equal(jacobian != 0, made.order[:, None] >= made.order)
    assert len({tuple(made.order) for made in flow.blocks}) == 3


@pytest.mark.parametrize("size", [1, 5])
def test_the_first_output_of_each_made_depends_on_the_parameters(size, rng):
    x, context = rng.standard_normal(size), rng.standard_normal(2)
    for made in scrambled(size, rng).blocks:
        for slopes in jax.jacfwd(made.shift_and_log_scale, argnums=1)(x, context):
            assert np.all(slopes[made.order.argmin()] != 0)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_inverse_and_log_determinant(size, rng):
    flow, x, context = scrambled(size, rng), rng.standard_normal(size), rng.standard_normal(2)
    z, log_determinant = flow.to_noise(x, context)
    assert np.abs(z - x).max() > 0.01
    np.testing.assert_allclose(jax.jit(MAF.from_noise)(flow, z, context), x, atol=1e-10)
    jacobian = jax.jacfwd(flow.to_noise)(x, context)[0]
    assert log_determinant == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-10)


def test_the_density_integrates_to_one(rng):
    flow, axis = scrambled(2, rng, blocks=2), np.linspace(-25, 25, 800)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    density = np.exp(jax.jit(jax.vmap(flow.log_prob, (0, None)))(grid, np.array([0.3, -0.5])))
    assert density.sum() * (axis[1] - axis[0]) ** 2 == pytest.approx(1, abs=2e-3)


def test_learning_a_curved_conditional_density(rng):
    def banana(count, theta=None):
        theta = rng.uniform(-1, 1, count) if theta is None else np.full(count, theta)
        first = theta + rng.standard_normal(count)
        second = theta * first**2 + 0.4 * rng.standard_normal(count)
        return np.float32(np.stack([first, second], axis=1)), np.float32(theta[:, None])

    flow, losses = fit_flow(
        MAF.random(2, 1, 5, 32, 2, rng), banana, banana(8000), Schedule(5e-3, 30, patience=30)
    )
    x, theta = banana(20_000)
    entropy = stats.norm.entropy() + stats.norm(scale=0.4).entropy()
    assert losses.validation[0] > entropy + 1
    assert -jax.vmap(flow.log_prob)(x, theta).mean() == pytest.approx(entropy, abs=0.05)

    keys = jax.random.split(jax.random.key(0), 4000)
    drawn = np.asarray(jax.vmap(flow.sample, (0, None))(keys, np.float32([0.7])))
    assert stats.kstest((drawn[:, 1] - 0.7 * drawn[:, 0] ** 2) / 0.4, "norm").statistic < 0.06


def test_early_stopping_returns_the_best_flow(rng):
    def pairs(count, shift):
        return np.float32(shift + rng.standard_normal((count, 2))), np.zeros((count, 1), np.float32)

    start = MAF.random(2, 1, 5, 32, 2, rng)
    flow, losses = fit_flow(start, lambda n: pairs(n, 2), pairs(8000, 0), Schedule(5e-3, 30, 3))
    assert len(losses.training) == 3
    assert flow is start


def test_training_resumes_from_its_checkpoint_to_the_same_weights(tmp_path):
    def trained(checkpoint, last_draw=np.inf):
        rng, draws = np.random.default_rng(0), itertools.count()

        def pairs(count):
            if next(draws) > last_draw:
                raise KeyboardInterrupt
            context = rng.standard_normal((count, 1), np.float32)
            return context + 0.1 * rng.standard_normal((count, 2), np.float32), context

        schedule = Schedule(1e-2, epochs=6, patience=6, steps=10, checkpoint=checkpoint)
        return fit_flow(MAF.random(2, 1, 1, 8, 1, rng), pairs, pairs(256), schedule)

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "flow.eqx", last_draw=3)
    assert (tmp_path / "flow.eqx").exists()
    jax.tree.map(np.testing.assert_array_equal, trained(tmp_path / "flow.eqx"), trained(None))
