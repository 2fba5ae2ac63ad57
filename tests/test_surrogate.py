"""PCA, the location layer and the flow together."""

from typing import ClassVar

import jax
import numpy as np
import pytest
from scipy import stats

from merganser.neural.pca import Projection, principal_components
from merganser.neural.surrogate import Architecture, Simulations, Surrogate, fit_surrogate
from merganser.sampling.chains import Chains
from merganser.sampling.mixture import Mixture
from merganser.sampling.target import Density, Target


def test_the_rank_follows_the_residual_in_noise_units(rng):
    scales = np.array([4000, 400, 40, 4, 0.4, 0.004, 0, 0])
    signals = rng.standard_normal((2000, 8)) * scales @ stats.ortho_group.rvs(8, random_state=rng)
    compress, _ = principal_components(signals, np.ones(2000), tolerance=0.02, step=1)
    rebuilt = compress(signals) @ compress.matrix.T + compress.mean
    assert compress.matrix.shape == (8, 5)
    assert np.linalg.norm(rebuilt - signals, axis=1).max() < 0.02
    assert principal_components(signals, np.ones(2000), 0.02, step=3)[0].matrix.shape == (8, 6)


def test_whitening_survives_constants_and_huge_ranges(rng):
    x = rng.standard_normal((1000, 4)) * [1e6, 1e-6, 0, 0] + [0, 5, 0.1, 0]
    white = Projection.whitening(x, np.ones(1000))(x)
    np.testing.assert_allclose(np.cov(white.T, bias=True), np.diag([1, 1, 0, 0]), atol=1e-6)


class Learned(Target):
    """A surrogate's likelihood of two parameters, under a flat prior."""

    differentiable: ClassVar[bool] = True
    surrogate: Surrogate
    summary: np.ndarray

    def __call__(self, position):
        log_q, _, _ = self.surrogate(self.summary, jax.numpy.append(position, 3.0))
        return Density(jax.numpy.zeros(()), log_q)

    def image(self, key, position):
        return position


def test_an_analytic_posterior_is_recovered_end_to_end(rng):
    # The signal is linear in (a, b + sin a), a shear, so those two have a Gaussian posterior.
    basis = rng.standard_normal((2, 60)) * [[0.3], [0.6]]

    def linear(theta):
        return np.stack([theta[:, 0], theta[:, 1] + np.sin(theta[:, 0])], axis=1)

    data = (linear(np.array([[0.3, -0.2]])) @ basis + 1e3 + rng.standard_normal(60))[0]
    covariance = np.linalg.inv(basis @ basis.T)
    mean = covariance @ basis @ (data - 1e3)

    theta = rng.normal(0, 1.2, (4096, 2))
    with_fixed = np.column_stack([theta, np.full(4096, 3.0)])
    simulations = Simulations(with_fixed, linear(theta) @ basis + 1e3, theta[:, :1] ** 2)
    surrogate, history = fit_surrogate(simulations, np.ones(4096), Architecture(), rng)
    assert len(history.flow.training) >= 2
    summary = surrogate.compress(data)
    assert surrogate(summary, np.array([0.5, 0.0, 3.0]))[1][0] == pytest.approx(0.25, abs=0.01)

    start = Mixture.build(np.ones(1), np.zeros((1, 2)), 0.5 * np.eye(2)[None])
    chains, _ = Chains.start(Learned(surrogate, summary), start, 64, 1.0, rng).adapt(3, 1.0, rng)
    points = chains.run(256, 1, rng)[1].points
    white = np.linalg.solve(np.linalg.cholesky(covariance), (linear(points) - mean).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(white), np.eye(2), atol=0.06)
