"""The observed coordinates, and the prior that they carry."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from merganser.analysis.chart import Chart, Pivot
from merganser.analysis.prior import Prior
from merganser.analysis.ridge import Ridge
from merganser.lisa.waveform import Strain
from merganser.sampling.chains import Chains
from merganser.sampling.importance import log_evidence
from merganser.sampling.mixture import Mixture
from merganser.sampling.target import Density, Target, evaluate

PRIOR = Prior(*np.array([(1e5, 1e6), (0.2, 1), (-0.9, 0.9), (-0.5, 0.9), (2e3, 4e3), (-200, 200)]))
FLAT = Ridge.flat(np.array([0.3, 0.0]), np.array([0.3, 0.5]))
CHART = Chart(
    prior=PRIOR,
    ridge=replace(FLAT, coefficients=FLAT.coefficients + np.array([0.01, 0, -0.01, 0])),
    epoch=np.array(0.0),
    axes=stats.special_ortho_group.rvs(3, random_state=0),
    origin=np.array([30.0, 20.0, 0.0]),
    pivot_frequency=np.array(3e-3),
    gain=np.array(1.5e4),
    snr=np.array(3.0),
    longitude=np.array(1.0),
)


def toy_strain(position):
    """Any smooth functions of the masses and spins will do."""
    mass, ratio, chi_1, chi_2 = CHART.binary(position)
    return Strain((mass / 3e5) ** 0.2 * (1 + 0.1 * chi_1), 3 * ratio + chi_2, 40 * chi_1 * ratio)


def to_source(position):
    return CHART.source(position, toy_strain(position))


class PriorAlone(Target):
    differentiable: ClassVar[bool] = True

    def __call__(self, position):
        strain = toy_strain(position)
        log_prior = CHART.log_prior(position, Pivot(jnp.log(strain.amplitude), strain.time))
        return Density(log_prior, jnp.zeros(()))

    def image(self, key, position):
        return CHART.random_image(key, position)


@pytest.fixture(scope="module")
def prior_run():
    rng = np.random.default_rng(0)
    mean = np.array([12.7, 0.3, 0, 0, 0, 3.3, 0, 0, 0, 0, 0])
    widths = np.array([0.6, 0.2, 0.4, 0.4, 100, 1.8, 1, 2, 2, 2, 2])
    start = Mixture.build(np.ones(1), mean[None], np.diag(widths)[None])
    chains, _ = Chains.start(PriorAlone(), start, 128, 1.0, rng).adapt(8, 1.0, rng)
    return chains.run(128, 24, rng)


def test_a_constant_likelihood_returns_the_prior(prior_run):
    source = jax.jit(jax.vmap(to_source))(prior_run[1].points)
    uniform = {
        "chirp_mass": (np.log(source.chirp_mass), np.log(PRIOR.chirp_mass)),
        **{name: (getattr(source, name), getattr(PRIOR, name)) for name in Prior._fields[1:]},
        "inclination": (np.cos(source.inclination), (-1, 1)),
        "polarization": (source.polarization % (np.pi / 2), (0, np.pi / 2)),
        "phase": (source.phase % (np.pi / 2), (0, np.pi / 2)),
        "longitude": (source.ecliptic_longitude, (0, 2 * np.pi)),
        "latitude": (np.sin(source.ecliptic_latitude), (-1, 1)),
    }
    for name, (values, (low, high)) in uniform.items():
        assert stats.kstest(values, stats.uniform(low, high - low).cdf).statistic < 0.025, name


def test_the_prior_integrates_to_one(prior_run, rng):
    chains, run = prior_run
    log_prior = evaluate(chains.target, run.points).log_prior
    value, error = log_evidence(
        chains.target, chains.tuning.mixture, run.points, log_prior, 0 * log_prior, rng
    )
    assert error < 0.03
    assert value == pytest.approx(0, abs=4 * error)


def test_the_jacobian_matches_autodiff(prior_run):
    def flat(position):
        """Parameters in which the prior is uniform."""
        s = to_source(position)
        changed = {"chirp_mass": jnp.log(s.chirp_mass), "inclination": jnp.cos(s.inclination)}
        return jnp.array(s._replace(**changed, ecliptic_latitude=jnp.sin(s.ecliptic_latitude)))

    points = prior_run[1].points[::400]
    # The chart covers a quarter of (ψ, φ) in [0, π) × [0, 2π).
    angles = 2 * 4 * np.pi * (2 * np.pi**2 / 4)
    volume = np.linalg.slogdet(jax.jit(jax.vmap(jax.jacfwd(flat)))(points))[1]
    expected = PRIOR.log_density() - np.log(angles) + volume
    np.testing.assert_allclose(evaluate(PriorAlone(), points).log_prior, expected, atol=1e-6)
