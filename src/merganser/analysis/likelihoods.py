"""The exact and the neural posterior, behind the sampler's one interface.

Both log-likelihoods are ratios to the noise-only hypothesis, (d|h) − (h|h)/2.
"""

from functools import partial
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from merganser.analysis.chart import TIME, Chart, Located, Position
from merganser.analysis.emulator import Emulator
from merganser.analysis.simulator import Simulated, Simulator, waveform_binary
from merganser.analysis.views import Views
from merganser.arrays import Array, Host
from merganser.lisa.frames import wave_basis
from merganser.neural.location import Regression
from merganser.neural.pca import Projection
from merganser.neural.surrogate import Design, Surrogate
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
    """The learned likelihood of the data's summary. It never calls the waveform.

    A `correction` adds what another simulator's mean has beyond the emulator's. `home` is the chart
    of the training, where chains move in another that differs by its ridge.
    """

    differentiable: ClassVar[bool] = True
    chart: Chart
    emulator: Emulator
    surrogate: Surrogate
    summary: Float[Array, " rank"]
    offset: Float[Array, ""]
    learned_noise: Bool[Array, ""]
    design: Design = eqx.field(static=True, default="located")
    correction: Regression | None = None
    home: Chart | None = None

    @property
    def atlas(self) -> Views:
        return Views(self.chart)

    def __call__(self, position: Position) -> Density:
        return _neural(self, position)

    def at_home(self, position: Position) -> tuple[Chart, Position]:
        if self.home is None:
            return self.chart, position
        first = self.home.ridge.unbend(self.chart.ridge.bend(position[:TIME]))
        return self.home, jnp.append(first, position[TIME:])

    def log_likelihoods(
        self, position: Position, sheets: int = Views.sheets
    ) -> tuple[Float[Array, " sheets"], Array, Located]:
        """On the first `sheets`, with each one's `reach`, and the source on the first."""
        chart, position = self.at_home(position)
        mean, located = self.emulator(chart, position, sheets)
        differ = _sheets_differ(chart, self.emulator)
        count = sheets if self.design == "physical" else len(mean)
        turned = jax.vmap(Views(chart).turn, (None, 0))(position, np.arange(count))
        summary = self.summary.astype(jnp.float32)
        if self.correction:
            folded = partial(Views(chart).folded, sheets_differ=differ)
            mean += jax.vmap(self.correction)(jax.vmap(folded)(turned))
        if self.design == "located":
            inputs = context(self.design, differ, chart, position, located)
            log_q, reach = jax.vmap(self.surrogate, (0, None), (0, None))(summary - mean, inputs)
        else:
            pivot = self.emulator.pivot(chart, position)
            each = jax.vmap(chart.locate, (0, None))(turned, pivot)
            inputs = jax.vmap(partial(context, self.design, differ, chart))(turned, each)
            log_q, reach = jax.vmap(self.surrogate, (None, 0))(summary, inputs)
        return log_q + self.offset, reach, located

    def contexts(self, simulated: Simulated) -> Float[Host, "rows inputs"]:
        homes = simulated.position
        if self.home:
            homes = in_batches(partial(_homes, self), homes, size=1024)
        moved = simulated._replace(position=homes)
        return contexts(self.design, self.emulator, self.home or self.chart, moved)

    def reach(self, simulated: Simulated) -> Float[Host, " rows"]:
        """Distances from the centre of the training region, over its radius."""
        white = self.surrogate.standardise(self.contexts(simulated))
        return np.linalg.norm(white, axis=1) / np.asarray(self.surrogate.radius)


def summarise_data(compress: Projection, data: Float[Array, " size"]) -> tuple[Array, Array]:
    """A target's `summary`, and the `offset` that turns its log q into a ratio to noise alone."""
    summary = compress(data)
    outside_basis = ((data - compress.mean) ** 2).sum() - summary @ summary
    return summary, np.array((data @ data - outside_basis + len(summary) * np.log(2 * np.pi)) / 2)


def exact_log_likelihood(target: Target, exact: Simulated) -> Float[Host, " rows"]:
    """What a target stands in for. Learned noise has no formula, so its flow takes true signals."""
    if not (isinstance(target, NeuralTarget) and target.learned_noise):
        return np.asarray(exact.log_likelihood)
    rows = target.surrogate.compress(exact.signal), target.contexts(exact)
    return in_batches(partial(_with_means, target), *rows, size=512)


def contexts(
    design: Design, emulator: Emulator, chart: Chart, simulated: Simulated
) -> Float[Host, "rows inputs"]:
    batch = partial(_contexts, design, _sheets_differ(chart, emulator), chart)
    return in_batches(batch, simulated.position, simulated.located, size=1024)


def context(
    design: Design, sheets_differ: bool, chart: Chart, position: Position, located: Located
) -> Float[Array, " inputs"]:
    """What conditions the flow and bounds the training region."""
    if design == "physical":
        return jnp.array(located.source)
    if design == "observed":
        return Views(chart).folded(position, sheets_differ)
    # The emulator's mean is exact in the coordinates that are left out.
    direction = wave_basis(*located.local[:2])[0]
    others = jnp.array([located.delay, jnp.log(located.scale)])
    return jnp.concatenate([chart.intrinsic(position), direction, others])


def _sheets_differ(chart: Chart, emulator: Emulator) -> bool:
    return len(Views(chart).sheet_factors(emulator.waveform)) > 1


_contexts = jax.jit(jax.vmap(context, (None, None, None, 0, 0)), static_argnums=(0, 1))


@jax.jit
def _homes(target: NeuralTarget, positions: Array) -> Array:
    return jax.vmap(lambda position: target.at_home(position)[1])(positions)


@jax.jit
def _with_means(target: NeuralTarget, means: Array, context: Array) -> Array:
    return jax.vmap(target.surrogate)(target.summary - means, context)[0] + target.offset


# The sampler calls a target in several places; these are traced once for all of them.
@jax.jit
def _exact(simulator: Simulator, position: Position) -> Density:
    strain = simulator.waveform(waveform_binary(simulator.chart, position), simulator.frequency)
    views = Views(simulator.chart)
    fit, turns = simulator.observe(position, strain), views.sheet_factors(simulator.waveform)
    others = [
        simulator.log_likelihood(simulator.project(fit.factors, fit.located.delay, turn))
        for turn in np.repeat(turns[1:], simulator.waveform.counts, axis=1)
        if (turns != 1).any()
    ]
    log_prior = views.log_priors(position, fit.located.source)
    return Density(log_prior, jnp.array([fit.log_likelihood, *others]))


@jax.jit
def _neural(target: NeuralTarget, position: Position) -> Density:
    log_likelihood, reach, located = target.log_likelihoods(position)
    log_prior = target.atlas.log_priors(position, located.source)
    return Density(restrict(log_prior, reach < OVERREACH), log_likelihood)
