"""PCA, the location layer and the flow together."""

from typing import ClassVar

import jax
import numpy as np
import pytest
from scipy import stats

from merganser.neural.location import SCHEDULE, Examples, Location, Regression, fit_location
from merganser.neural.pca import Projection, principal_components
from merganser.neural.surrogate import Architecture, Surrogate, fit_surrogate
from merganser.sampling.chains import Chains
from merganser.sampling.mixture import Mixture
from merganser.sampling.modes import Modes
from merganser.sampling.target import Density, Target
from tests.support import Mirrored


def test_the_rank_follows_the_residual_in_noise_units(rng):
    scales = np.array([4000, 400, 40, 4, 0.4, 0.004, 0, 0])
    signals = rng.standard_normal((2000, 8)) * scales @ stats.ortho_group.rvs(8, random_state=rng)
    compress, _ = principal_components(signals, np.ones(2000), tolerance=0.02, step=5)
    rebuilt = compress(signals) @ compress.matrix.T + compress.mean
    assert compress.matrix.shape == (8, 5)
    assert np.linalg.norm(rebuilt - signals, axis=1).max() < 0.02
    for tolerance, rank in ((0.02, 8), (1.0, 4)):
        assert principal_components(signals, np.ones(2000), tolerance, 1)[0].matrix.shape[1] == rank


def test_whitening_survives_constants_and_huge_ranges(rng):
    x = rng.standard_normal((1000, 4)) * [1e6, 1e-6, 0, 0] + [0, 5, 0.1, 0]
    white = Projection.whitening(x, np.ones(1000))(x)
    np.testing.assert_allclose(np.cov(white.T, bias=True), np.diag([1, 1, 0, 0]), atol=1e-6)


class Learned(Target):
    """A learned likelihood of two parameters, under a flat prior."""

    differentiable: ClassVar[bool] = True
    location: Location
    surrogate: Surrogate
    summary: np.ndarray

    def __call__(self, position):
        error = self.summary - self.location(position.astype(np.float32))
        log_q, _ = self.surrogate(error, jax.numpy.append(position, 3.0))
        return Density(jax.numpy.zeros(1), log_q[None])

    @property
    def atlas(self):
        return Mirrored()


def test_the_perceptron_learns_what_the_polynomial_cannot(rng):
    x = rng.standard_normal((3000, 2))
    examples = Examples(x, 2 * np.sin(3 * x[:, :1]), np.ones(3000))
    errors = []
    for tolerance in (np.inf, 0.01):
        location, _ = fit_location(Location.random(2, 1, 2, 16, 2, rng), examples, tolerance, rng)
        errors.append(np.std(jax.vmap(location)(np.float32(x)) - examples.target))
    assert errors[1] < errors[0] / 4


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
    signals, weights = linear(theta) @ basis + 1e3, np.ones(4096)
    compress, _ = principal_components(signals, weights, tolerance=0.02, step=4)
    examples = Examples(theta, compress(signals), weights)
    location, _ = fit_location(Location.random(2, 4, 6, 16, 2, rng), examples, 0.1, rng)
    errors = examples.target - np.asarray(jax.vmap(location)(np.float32(theta)))
    surrogate, losses = fit_surrogate(compress, with_fixed, errors, weights, Architecture(), rng)
    assert surrogate.identity
    assert losses.validation[0] == pytest.approx(2 * np.log(2 * np.pi * np.e), abs=0.15)

    rough = Mixture.build(np.ones(1), np.zeros((1, 2)), 0.5 * np.eye(2)[None])
    start = Modes(rough, np.zeros(1), np.eye(2))
    target = Learned(location, surrogate, compress(data))
    chains, _ = Chains.start(target, start, 64, 1.0, rng).adapt(3, rng)
    points = chains.run(256, rng)[1].points
    white = np.linalg.solve(np.linalg.cholesky(covariance), (linear(points) - mean).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(white), np.eye(2), atol=0.06)


def test_the_training_length_reaches_the_flow_in_gaussian_noise(rng):
    whole, theta = Projection(np.zeros(4), np.eye(4)), rng.standard_normal((3000, 2))
    examples = theta, np.zeros((3000, 4)), np.ones(3000)
    assert len(fit_surrogate(whole, *examples, Architecture(length=20), rng)[1].training) >= 20


def test_a_sweep_follows_fine_detail_along_its_first_input(rng):
    def function(x):
        return np.sin(9 * x[:, :1]) * (1 + x[:, 1:2] ** 2)

    # The second input leans on the first, and the third is fixed.
    inputs = rng.uniform(-1, 1, (6000, 3)) @ [[1, 0.3, 0], [0, 1, 0], [0, 0, 0]] + [0, 0, 5]
    examples = Examples(inputs[:5000], function(inputs[:5000]), np.ones(5000))
    errors = []
    for sweeps in (False, True):
        regression, _ = Regression.fit(examples, (7, 4, 1), 10.0, SCHEDULE, rng, sweeps)
        errors.append(
            np.std(jax.jit(jax.vmap(regression))(inputs[5000:]) - function(inputs[5000:]))
        )
    assert errors[1] < 1e-3 < 0.1 < errors[0]
