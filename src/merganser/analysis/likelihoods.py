"""The exact and the neural posterior, behind the sampler's one interface.

Both log-likelihoods are ratios to the noise-only hypothesis, (d|h) − (h|h)/2.
"""

from functools import partial
from typing import ClassVar, Self

import jax
import numpy as np
from jaxtyping import Bool, Float

from merganser.analysis.chart import Chart, Pivot, Position
from merganser.analysis.simulator import Simulated, Simulator, waveform_binary
from merganser.arrays import Array, Host, Key
from merganser.lisa.waveform import phenom_d
from merganser.neural.surrogate import Simulations, Surrogate
from merganser.runtime import in_batches
from merganser.sampling.target import Density, Target, restrict

#: The pivot's log amplitude and time are emulated in these units, to weigh little beside signals.
EXTRAS_UNIT = np.array([0.1, 1e4])
#: Chains may go this far past the edge of the training region, so that leaning on it shows.
OVERREACH = 1.5


class ExactTarget(Target):
    """The simulator's likelihood. Its gradient would take a minute to compile, so none is used."""

    differentiable: ClassVar[bool] = False
    simulator: Simulator

    def __call__(self, position: Position) -> Density:
        return _exact(self.simulator, position)

    def image(self, key: Key, position: Position) -> Position:
        return self.simulator.chart.random_image(key, position)


class NeuralTarget(Target):
    """The surrogate's likelihood of the data's summary. It never calls the waveform."""

    differentiable: ClassVar[bool] = True
    chart: Chart
    surrogate: Surrogate
    summary: Float[Array, " rank"]
    offset: Float[Array, ""]
    learned_noise: Bool[Array, ""]

    @classmethod
    def given(
        cls, data: Float[Host, " size"], chart: Chart, surrogate: Surrogate, learned_noise: bool
    ) -> Self:
        summary = surrogate.compress(data)
        outside_basis = ((data - surrogate.compress.mean) ** 2).sum() - summary @ summary
        offset = (data @ data - outside_basis + len(summary) * np.log(2 * np.pi)) / 2
        return cls(chart, surrogate, summary, np.array(offset), np.array(learned_noise))

    def __call__(self, position: Position) -> Density:
        return _neural(self, position)

    def image(self, key: Key, position: Position) -> Position:
        return self.chart.random_image(key, position)

    def reach(self, features: Float[Host, "rows 19"]) -> Float[Host, " rows"]:
        """Distances from the centre of the training region, over its radius."""
        context = self.surrogate.standardise(features)
        return np.linalg.norm(context, axis=1) / np.asarray(self.surrogate.radius)


def exact_log_likelihood(target: Target, exact: Simulated) -> Float[Host, " rows"]:
    """What a target stands in for. Learned noise has no formula, so its flow takes true signals."""
    if not (isinstance(target, NeuralTarget) and target.learned_noise):
        return np.asarray(exact.log_likelihood)
    return in_batches(partial(_with_signals, target), exact.features, exact.signal, size=512)


@jax.jit
def _with_signals(target: NeuralTarget, features: Array, signals: Array) -> Array:
    log_q = jax.vmap(target.surrogate.log_prob_given, (None, 0, 0))
    return log_q(target.summary, features, signals) + target.offset


def training_set(simulated: Simulated) -> Simulations:
    extras = np.stack(simulated.pivot, axis=1) / EXTRAS_UNIT
    return Simulations(np.asarray(simulated.features), np.asarray(simulated.signal), extras)


# The sampler calls a target in several places; these are traced once for all of them.
@jax.jit
def _exact(simulator: Simulator, position: Position) -> Density:
    strain = phenom_d(waveform_binary(simulator.chart, position), simulator.frequency)
    fit = simulator.observe(position, strain)
    return Density(fit.log_prior, fit.log_likelihood)


@jax.jit
def _neural(target: NeuralTarget, position: Position) -> Density:
    log_q, extras, reach = target.surrogate(target.summary, target.chart.features(position))
    log_prior = target.chart.log_prior(position, Pivot(*(extras * EXTRAS_UNIT)))
    return Density(restrict(log_prior, reach < OVERREACH), log_q + target.offset)
