"""The sampler and the evidence, on posteriors known in closed form."""

from typing import ClassVar

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from merganser.sampling.chains import Chains
from merganser.sampling.diagnostics import convergence
from merganser.sampling.importance import efficiency, log_evidence, pareto_k, resample
from merganser.sampling.mixture import Mixture
from merganser.sampling.modes import Modes
from merganser.sampling.target import Density, Target, evaluate, restrict
from tests.support import Mirrored

CENTRES, WIDTHS, WEIGHTS = np.array([-40.0, 40.0]), np.array([0.1, 2.0]), np.array([0.2, 0.8])
ROUGH = Mixture.build(np.ones(2), np.array([[-40.2, 0.5], [39, 0.5]]), np.stack([np.eye(2)] * 2))
ROUGH_MODES = Modes(ROUGH, np.zeros(2), np.zeros((2, 2)))


class TwoModes(Target):
    """Two far, unequal modes in x; y is uniform on [0, 1], but NaN above `broken`."""

    differentiable: ClassVar[bool] = True
    broken: np.ndarray

    def __call__(self, position):
        x, y = position
        value = jax.nn.logsumexp(jax.scipy.stats.norm.logpdf(x, CENTRES, WIDTHS), b=WEIGHTS)
        value = jnp.where(y > self.broken, jnp.nan, value + 7)
        return Density(restrict(jnp.zeros(1), (y > 0) & (y < 1)), value[None])

    @property
    def atlas(self):
        return Mirrored()


def sample(target, count, rng):
    chains, _ = Chains.start(target, ROUGH_MODES, count, 1.0, rng).adapt(5, rng)
    return chains.run(160, rng)


@pytest.mark.parametrize("count", [64, 77])
def test_modes_get_their_weights_and_the_evidence_is_right(count, rng):
    target = TwoModes(np.array(np.inf))
    chains, run = sample(target, count, rng)
    x, y = run.points.T
    assert run.draws.shape == (count, 160, 2)
    assert np.mean(x < 0) == pytest.approx(0.2, abs=0.015)
    assert stats.kstest(x[x < 0], stats.norm(-40, 0.1).cdf).statistic < 0.04
    assert stats.kstest(x[x > 0], stats.norm(40, 2).cdf).statistic < 0.02
    assert stats.kstest(y, "uniform").statistic < 0.02
    assert convergence(run.draws).r_hat.max() < 1.01

    log_posterior = evaluate(target, run.points).marginal
    log_weight = np.log(6 * y)  # the mean weight is 3
    value, error = log_evidence(
        target,
        [each.mixtures[0] for each in chains.tunings],
        run.points,
        log_posterior,
        log_weight,
        rng,
    )
    assert 0 < error < 0.02
    assert value == pytest.approx(7 + np.log(3), abs=4 * error)


def test_chains_move_on_from_nan_and_count_it(rng):
    _, run = sample(TwoModes(np.array(0.8)), 128, rng)
    assert run.not_a_number > 0
    assert stats.kstest(run.points[:, 1], stats.uniform(0, 0.8).cdf).statistic < 0.02


def test_diagnostics_see_autocorrelation_and_a_stray_chain(rng):
    draws = rng.standard_normal((16, 400, 3))
    draws[:, :, 1] = np.repeat(draws[:, :100, 1], 4, axis=1)
    draws[0, :, 2] += 2
    size, r_hat = convergence(draws)
    np.testing.assert_allclose(size[:2], [6400, 1600], rtol=0.2)
    assert r_hat[0] < 1.01 < r_hat[2]


def test_importance_weights(rng):
    x = rng.standard_normal(50_000)
    assert efficiency(0.5 * x) == pytest.approx(np.exp(-0.25), abs=0.01)
    assert x[resample(0.5 * x, len(x), rng)].mean() == pytest.approx(0.5, abs=0.02)
    assert pareto_k(0.8 * rng.exponential(size=len(x))) == pytest.approx(0.8, abs=0.15)


def test_a_long_run_refits_the_mixture_to_both_modes(rng):
    chains = Chains.start(TwoModes(np.array(np.inf)), ROUGH_MODES, 128, 1.0, rng)
    points = sample(chains.target, 128, rng)[1].points
    mixture = chains.refitted(points, rng).tunings[0].mixtures[0]
    assert np.exp(mixture.log_weight) @ (mixture.mean[:, 0] < 0) == pytest.approx(0.2, abs=0.05)


def test_convergence_is_blackjaxs_with_ties_and_a_stray_chain(rng):
    draws = rng.standard_normal((8, 201, 3)).cumsum(axis=1).round(1)
    draws[..., 1], draws[..., 2] = rng.standard_normal((2, 8, 201))
    draws[0, :, 2] *= 3
    expected = blackjax.diagnostics.ess_bulk(draws), blackjax.diagnostics.rhat(draws)
    np.testing.assert_allclose(convergence(draws), expected, rtol=1e-9)
