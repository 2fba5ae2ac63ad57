"""The observed coordinates, their two parameterizations, and the prior that they carry."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from astropy import units
from astropy.cosmology import FlatLambdaCDM
from scipy import stats

from merganser.lisa.cosmology import redshift
from merganser.lisa.source import Source
from merganser.parameters.coordinates import Coordinates, Pivot
from merganser.parameters.mass_spin_shear import MassSpinShear
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.pipeline.loading import prior_of
from merganser.pipeline.settings import PriorSettings
from merganser.sampling.atlas import enter, leave
from merganser.sampling.chains import Chains
from merganser.sampling.importance import log_evidence
from merganser.sampling.mixture import Mixture
from merganser.sampling.modes import Modes
from merganser.sampling.target import Density, Target, evaluate

NARROW = {
    "chirp_mass": [1e5, 1e6],
    "mass_ratio": [0.2, 1],
    "chi_2": [-0.5, 0.9],
    "luminosity_distance": [2e3, 4e3],
}
PRIORS = {
    "ranges": NARROW,
    "shapes": {
        "chirp_mass": {"range": [1e5, 1e6], "shape": "uniform"},
        "mass_ratio": {"range": [0.2, 1], "shape": "log_uniform"},
        "luminosity_distance": {"range": [1e3, 9e3], "shape": "comoving_volume"},
        "inclination": {"range": [0.3, 2], "shape": "uniform"},
        "polarization": [0.5, 2.5],
        "phase": [-2, 2],
        "ecliptic_longitude": [-1, 2],
        "ecliptic_latitude": [-0.4, 1.2],
    },
    "some fixed": NARROW
    | {"mass_ratio": 0.5, "chi_1": 0.2, "luminosity_distance": 3e3, "polarization": 1.0}
    | {"ecliptic_latitude": 0.4, "coalescence_time": 50.0},
    "others fixed": NARROW
    | {
        "chirp_mass": 3e5,
        "chi_2": 0.0,
        "inclination": 0.0,
        "phase": 2.0,
        "ecliptic_longitude": 1.0,
    },
}


def coordinates_of(name):
    flat, prior = MassSpinShear.flat(np.zeros(2), np.array([0.5, 0.5])), PRIORS[name]
    return Coordinates(
        prior=prior_of(PriorSettings(**prior), (-200, 200)),
        shear=replace(flat, coefficients=flat.coefficients + np.array([0.01, 0, -0.01, 0])),
        epoch=np.array(0.0),
        axes=np.eye(3) if "fixed" in name else stats.special_ortho_group.rvs(3, random_state=0),
        origin=np.array([30.0, 20.0, 0.0]),
        pivot_frequency=np.array(3e-3),
        snr=np.array(3.0),
        centre=np.ones(11),
    )


def toy_pivot(binary):
    """Any smooth functions of the masses and spins will do."""
    mass, ratio, chi_1, chi_2 = binary
    log_snr = jnp.log(1.5e4 * (mass / 3e5) ** 0.2 * (1 + 0.1 * chi_1))
    return Pivot(log_snr, 3 * ratio + chi_2, 40 * chi_1 * ratio)


def to_source(coordinates, position):
    return coordinates.locate(position, toy_pivot(coordinates.binary(position))).source


def prior_draws(coordinates, count, rng):
    sources = Source(**coordinates.prior.draws(count, rng))
    return sources, np.asarray(
        jax.vmap(lambda x: coordinates.place(x, toy_pivot(x.binary)))(sources)
    )


class PriorAlone(Target):
    differentiable: ClassVar[bool] = True
    coordinates: Coordinates

    def __call__(self, position):
        log_prior = self.atlas.log_priors(position, to_source(self.coordinates, position))
        return Density(log_prior, jnp.zeros(1))

    @property
    def atlas(self):
        return Reparameterizations(self.coordinates)


@pytest.mark.slow
# Each takes a compilation of its own, so the validation checks the others.
@pytest.mark.parametrize("name", ["shapes", "some fixed"])
def test_a_constant_likelihood_returns_the_prior_and_an_evidence_of_one(name, rng):
    target = PriorAlone(coordinates := coordinates_of(name))
    expected = Source(**coordinates.prior.draws(50_000, rng))
    centre = np.array([12.7, 0.3, 0, 0, 0, 1, 0.5, 1.5, 0, 1, 1]) * ~coordinates.idle
    widths = np.array([0.6, 0.2, 0.4, 0.4, 100, 1.5, 1, 1, 1, 1, 1]) ** ~coordinates.idle
    mixture = Mixture.build(np.ones(1), centre[None], np.diag(widths)[None])
    rough = Modes(mixture, np.zeros(1), np.zeros((11, 11)))
    chains, _ = Chains.start(target, rough, 64, 1.0, rng).adapt(8, rng)
    draws = chains.run(1024, rng)[1].draws[:, ::4].reshape(-1, 11)
    points, _, _, log_prior = evaluate(target, draws, 1.0, rng)

    sources = jax.jit(jax.vmap(to_source, (None, 0)))(coordinates, points)
    sources = Source(**coordinates.prior.in_range(sources._asdict()))
    for field, ours, theirs in zip(Source._fields, sources, expected, strict=True):
        assert stats.ks_2samp(ours, theirs).statistic < 0.025, field
    mixtures = [tuning.mixtures[0] for tuning in chains.tunings]
    value, error = log_evidence(target, mixtures, points, log_prior, 0 * log_prior, rng)
    assert error < 0.03
    assert value == pytest.approx(0, abs=4 * error)


def test_a_source_survives_the_round_trip_through_each_parameterization(rng):
    atlas = Reparameterizations(coordinates := coordinates_of("shapes"))
    sources, positions = prior_draws(coordinates, 200, rng)
    for parameterization in (0, 1):
        back = leave(atlas, *enter(atlas, positions, parameterization), parameterization)[0]
        found = jax.vmap(to_source, (None, 0))(coordinates, back)._asdict()
        np.testing.assert_allclose(Source(**coordinates.prior.in_range(found)), sources, atol=1e-6)


@pytest.mark.parametrize("parameterization", range(2))
def test_the_jacobians_match_autodiff(parameterization, rng):
    atlas = Reparameterizations(coordinates := coordinates_of("ranges"))

    def flat(point, sheet):
        """Parameters in which the prior is uniform."""
        s = to_source(coordinates, atlas.leave(point, sheet, np.array(parameterization))[0])
        changed = {"chirp_mass": jnp.log(s.chirp_mass), "inclination": jnp.cos(s.inclination)}
        return jnp.array(s._replace(**changed, ecliptic_latitude=jnp.sin(s.ecliptic_latitude)))

    positions = prior_draws(coordinates, 50, rng)[1]
    points, sheets = enter(atlas, positions, parameterization)
    ours = (
        evaluate(PriorAlone(coordinates), positions).log_prior
        + leave(atlas, points, sheets, parameterization)[1]
    )
    # Each of the four sheets covers a quarter of (ψ, φ) in [0, π) × [0, 2π).
    whole = np.log(10) * 0.8 * 1.98 * 1.4 * 2e3 * 400 * 2 * 4 * np.pi * (2 * np.pi**2 / 4)
    volume = np.linalg.slogdet(jax.jit(jax.vmap(jax.jacfwd(flat)))(points, sheets))[1]
    np.testing.assert_allclose(ours, volume - np.log(whole), atol=1e-6)


def test_redshifts_and_the_comoving_prior_match_astropy():
    cosmology, z = FlatLambdaCDM(H0=67.1, Om0=0.3175), np.array([0.2, 0.5, 1.0, 1.2])
    distance = cosmology.luminosity_distance(z).to_value(units.Mpc)
    np.testing.assert_allclose(redshift(distance), z, rtol=1e-6)
    entry = {"range": [distance[0], distance[-1]], "shape": "comoving_volume"}
    marginal = prior_of(PriorSettings(luminosity_distance=entry), (0, 1))["luminosity_distance"]
    volume = cosmology.comoving_volume(z).value
    shares = (volume - volume[0]) / (volume[-1] - volume[0])
    np.testing.assert_allclose(marginal.quantile(shares), distance, rtol=1e-5)
