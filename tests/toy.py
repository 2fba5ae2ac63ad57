"""A sinusoid in white noise: a `Problem` with three parameters, that knows nothing of LISA."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from merganser.inference.problem import Draws, Problem
from merganser.neural.location import SCHEDULE, Examples, Regression
from merganser.neural.pca import principal_components
from merganser.neural.surrogate import History, Surrogate, fit_surrogate
from merganser.parameters.prior import Prior
from merganser.parameters.space import Parameter, ParameterSpace
from merganser.sampling.atlas import APERIODIC, Atlas
from merganser.sampling.mixture import Mixture
from merganser.sampling.modes import Modes
from merganser.sampling.target import Density, Target, restrict
from merganser.surrogate.neural_likelihood import summarise_data

SPACE = ParameterSpace(
    (
        Parameter("angle", "extrinsic", "rad", period=2 * np.pi),
        Parameter("frequency", "intrinsic", "Hz"),
        Parameter("height", "nuisance", "m"),
    )
)
RANGES = {"angle": (-np.pi, np.pi), "frequency": (1.0, 3.0), "height": (0.5, 10.0)}
PRIOR = Prior.of(SPACE, {name: (*limits, "uniform") for name, limits in RANGES.items()})
#: The angle's posterior lies across the end of its range.
TRUTH = {"angle": 3.13, "frequency": 2.1, "height": 4.0}
TIMES = np.linspace(-0.7, 1, 64)


def signal(position):
    x = SPACE.unpack(position)
    return x["height"] * jnp.cos(2 * np.pi * x["frequency"] * TIMES + x["angle"])


DATA = np.asarray(signal(SPACE.pack(TRUTH))) + np.random.default_rng(0).standard_normal(len(TIMES))


class Simulated(NamedTuple):
    position: np.ndarray
    signal: np.ndarray
    log_likelihood: np.ndarray
    log_prior: np.ndarray
    excess: np.ndarray


def simulate(position):
    values, wave = SPACE.unpack(position), signal(position)
    log_prior = restrict(PRIOR.log_density(values), jnp.all((excess := PRIOR.excess(values)) == 0))
    return Simulated(position, wave, (DATA - wave / 2) @ wave, log_prior, excess)


simulate_each = jax.jit(jax.vmap(simulate))


def by_quadrature():
    """The log evidence, and each parameter's mean and standard deviation."""
    widths = {"angle": 0.4, "frequency": 0.15, "height": 1.5}
    axes = [TRUTH[name] + widths[name] * np.linspace(-1, 1, 41) for name in SPACE.names]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(SPACE))
    simulated = simulate_each(grid)
    log_density = np.asarray(simulated.log_likelihood + simulated.log_prior)
    weight, cell = special.softmax(log_density), np.prod([x[1] - x[0] for x in axes])
    mean = weight @ grid
    spread = np.sqrt(weight @ (grid - mean) ** 2)
    return special.logsumexp(log_density) + np.log(cell), SPACE.unpack(mean), SPACE.unpack(spread)


class Plain(Atlas):
    """Both parameterizations are the parameters themselves."""

    images: ClassVar[int] = 1
    sheets: ClassVar[int] = 1

    def enter(self, position, parameterization):
        return self.fold(position, parameterization), jnp.zeros(())

    def leave(self, point, turns, parameterization):
        return point, jnp.zeros(())

    def turn(self, position, count):
        return position

    def torus(self, parameterization):
        return SPACE.pack(TRUTH), SPACE.pack({x.name: x.period or APERIODIC for x in SPACE})

    def image(self, point, parameterization, index):
        return point

    def blocks(self, parameterization):
        return np.array([SPACE.mask(name) for name in SPACE.names])


class Exact(Target):
    differentiable: ClassVar[bool] = True

    def __call__(self, position):
        simulated = simulate(position)
        return Density(simulated.log_prior[None], simulated.log_likelihood[None])

    @property
    def atlas(self):
        return Plain()


class Learned(Target):
    differentiable: ClassVar[bool] = True
    mean: Regression
    surrogate: Surrogate
    summary: np.ndarray
    offset: np.ndarray

    def __call__(self, position):
        log_q, reach = self.surrogate(self.summary - self.mean(position), position)
        log_prior = restrict(simulate(position).log_prior, reach < 1.5)
        return Density(log_prior[None], (log_q + self.offset)[None])

    @property
    def atlas(self):
        return Plain()


@dataclass(frozen=True, kw_only=True)
class Sinusoid(Problem):
    simulated_kind: ClassVar = Simulated
    learned_kind: ClassVar = Learned

    @classmethod
    def find(cls, effort, steps, **fields):
        """The Fisher matrix at the truth stands in for a fit."""
        slopes = np.asarray(jax.jacfwd(signal)(peak := SPACE.pack(TRUTH)))
        factor = np.linalg.cholesky(np.linalg.inv(slopes.T @ slopes))
        modes = Modes(Mixture.build(np.ones(1), peak[None], factor[None]), np.zeros(1), 0 * factor)
        snr = float(np.linalg.norm(signal(peak)))
        return cls(prior=PRIOR, exact=Exact(), modes=modes, snr=snr, **fields)

    def first_set(self, count, width, rng):
        return self.simulate(self.modes.draw(Plain(), count, width, rng)[0], training=True)

    def simulate(self, positions, training):
        return jax.device_get(simulate_each(positions))

    def learn(self, simulated, weights, architecture, rng):
        compress, variance = principal_components(simulated.signal, weights, 0.02, step=12)
        examples = Examples(simulated.position, compress(simulated.signal), weights)
        sizes = architecture.location_degree, 8, 1
        mean, location_losses = Regression.fit(examples, sizes, 0.25, SCHEDULE, rng)
        errors = examples.target - np.asarray(jax.vmap(mean)(examples.context))
        surrogate, flow_losses = fit_surrogate(
            compress, examples.context, errors, weights, architecture, rng
        )
        target = Learned(mean, surrogate, *summarise_data(compress, DATA))
        return target, History(variance, location_losses, flow_losses)

    def reach(self, target, simulated):
        white = target.surrogate.standardise(simulated.position)
        return np.linalg.norm(white, axis=1) / target.surrogate.radius

    def reference(self, target, simulated):
        return simulated.log_likelihood

    def describe(self, simulated):
        statistics = {"log_likelihood_ratio": simulated.log_likelihood}
        return Draws(SPACE, PRIOR.in_range(SPACE.unpack(simulated.position)), statistics)

    def verify(self, target, draws, steps):
        return []
