"""The exact and the neural posterior, behind the sampler's one interface.

Both log-likelihoods are ratios to the noise-only hypothesis, (d|h) − (h|h)/2.
"""

from functools import partial
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from merganser.analysis.chart import Chart, Located, Position
from merganser.analysis.emulator import Emulator
from merganser.analysis.simulator import Simulated, Simulator, waveform_binary
from merganser.analysis.views import Views
from merganser.arrays import Array, Host
from merganser.lisa.frames import wave_basis
from merganser.neural.pca import principal_components
from merganser.neural.surrogate import (
    RANK_STEP,
    Architecture,
    History,
    NoiseDraws,
    Surrogate,
    fit_surrogate,
)
from merganser.runtime import in_batches
from merganser.sampling.target import Density, Target, restrict

#: Chains may go this far past the edge of the training region, so that leaning on it shows.
OVERREACH = 1.5


class ExactTarget(Target):
    """The simulator's likelihood. Its gradient would take a minute to compile, so none is used."""

    differentiable: ClassVar[bool] = False
    simulator: Simulator

    @property
    def atlas(self) -> Views:
        return Views(self.simulator.chart)

    def __call__(self, position: Position) -> Density:
        return _exact(self.simulator, position)


class NeuralTarget(Target):
    """The learned likelihood of the data's summary. It never calls the waveform."""

    differentiable: ClassVar[bool] = True
    chart: Chart
    emulator: Emulator
    surrogate: Surrogate
    summary: Float[Array, " rank"]
    offset: Float[Array, ""]
    learned_noise: Bool[Array, ""]

    @classmethod
    def train(
        cls,
        simulator: Simulator,
        simulated: Simulated,
        weights: Float[Host, " rows"],
        architecture: Architecture,
        noise: NoiseDraws | None,
        rng: np.random.Generator,
    ) -> tuple[Self, History]:
        """PCA, then the mean summary, then the flow for its errors and the noise."""
        chart, data, signals = simulator.chart, simulator.data, np.asarray(simulated.signal)
        compress, variance = principal_components(
            signals, weights, architecture.pca_tolerance, RANK_STEP, noise and noise.training
        )
        emulator, location_losses = Emulator.fit(
            simulator, simulated, weights, compress, architecture, rng
        )
        means = in_batches(partial(_means, emulator, chart), simulated.position, size=512)
        surrogate, flow_losses = fit_surrogate(
            compress,
            contexts(chart, simulated),
            np.asarray(compress(signals) - means),
            weights,
            architecture,
            rng,
            noise,
        )
        summary = compress(data)
        outside_basis = ((data - compress.mean) ** 2).sum() - summary @ summary
        offset = (data @ data - outside_basis + len(summary) * np.log(2 * np.pi)) / 2
        target = cls(chart, emulator, surrogate, summary, np.array(offset), np.array(bool(noise)))
        return target, History(variance, location_losses, flow_losses)

    @property
    def atlas(self) -> Views:
        return Views(self.chart)

    def __call__(self, position: Position) -> Density:
        return _neural(self, position)

    def reach(self, simulated: Simulated) -> Float[Host, " rows"]:
        """Distances from the centre of the training region, over its radius."""
        context = self.surrogate.standardise(contexts(self.chart, simulated))
        return np.linalg.norm(context, axis=1) / np.asarray(self.surrogate.radius)


def exact_log_likelihood(target: Target, exact: Simulated) -> Float[Host, " rows"]:
    """What a target stands in for. Learned noise has no formula, so its flow takes true signals."""
    if not (isinstance(target, NeuralTarget) and target.learned_noise):
        return np.asarray(exact.log_likelihood)
    rows = target.surrogate.compress(exact.signal), contexts(target.chart, exact)
    return in_batches(partial(_with_means, target), *rows, size=512)


def contexts(chart: Chart, simulated: Simulated) -> Float[Host, "rows 9"]:
    return in_batches(
        partial(_context_batch, chart), simulated.position, simulated.located, size=1024
    )


def _context(chart: Chart, position: Position, located: Located) -> Float[Array, " 9"]:
    """What conditions the flow and bounds the training region. The mean is exact in the rest."""
    direction = wave_basis(*located.local[:2])[0]
    others = jnp.array([located.delay, jnp.log(located.scale)])
    return jnp.concatenate([chart.intrinsic(position), direction, others])


_context_batch = jax.jit(jax.vmap(_context, (None, 0, 0)))


@jax.jit
def _means(emulator: Emulator, chart: Chart, positions: Array) -> Array:
    return jax.vmap(emulator, (None, 0))(chart, positions)[0][:, 0]


@jax.jit
def _with_means(target: NeuralTarget, means: Array, context: Array) -> Array:
    return jax.vmap(target.surrogate)(target.summary - means, context)[0] + target.offset


# The sampler calls a target in several places; these are traced once for all of them.
@jax.jit
def _exact(simulator: Simulator, position: Position) -> Density:
    strain = simulator.waveform(waveform_binary(simulator.chart, position), simulator.frequency)
    views = Views(simulator.chart)
    sheets = np.arange(len(views.sheet_factors(simulator.waveform)))
    fit = jax.vmap(lambda count: simulator.observe(views.turn(position, count), strain))(sheets)
    return Density(fit.log_prior, fit.log_likelihood)


@jax.jit
def _neural(target: NeuralTarget, position: Position) -> Density:
    chart = target.chart
    mean, located = target.emulator(chart, position)
    error = target.summary.astype(jnp.float32) - mean
    context = _context(chart, position, located)
    log_q, reach = jax.vmap(target.surrogate, (0, None), (0, None))(error, context)
    log_prior = target.atlas.log_priors(position, located.source)
    return Density(restrict(log_prior, reach < OVERREACH), log_q + target.offset)
