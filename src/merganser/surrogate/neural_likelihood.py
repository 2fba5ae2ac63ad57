"""The neural posterior, as a sampler's target. Its log-likelihood is a ratio to noise alone."""

from functools import partial
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from merganser.arrays import Array, Host
from merganser.likelihood.simulator import Simulated
from merganser.likelihood.waveform_error import WaveformError
from merganser.lisa.frames import wave_basis
from merganser.neural.location import Regression
from merganser.neural.pca import Projection
from merganser.neural.surrogate import Design, Surrogate
from merganser.parameters.aligned_spin import INTRINSIC, OBSERVED, SOURCE
from merganser.parameters.coordinates import Coordinates, Located, Position
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.runtime import in_batches
from merganser.sampling.target import Density, Target, restrict
from merganser.surrogate.mean_model import MeanModel

#: Chains may go this far past the edge of the training region, so that leaning on it shows.
OVERREACH = 1.5


class NeuralTarget(Target):
    """The learned likelihood of the data's summary. It never calls the waveform.

    A `correction` adds what another simulator's mean has beyond the mean model's. `home` holds the
    coordinates of the training, where chains move in others that differ by their shear. Any
    waveform `error` is that of summaries.
    """

    differentiable: ClassVar[bool] = True
    coordinates: Coordinates
    mean_model: MeanModel
    surrogate: Surrogate
    summary: Float[Array, " rank"]
    offset: Float[Array, ""]
    learned_noise: Bool[Array, ""]
    design: Design = eqx.field(static=True, default="located")
    correction: Regression | None = None
    home: Coordinates | None = None
    error: WaveformError | None = None

    @property
    def atlas(self) -> Reparameterizations:
        return Reparameterizations(self.coordinates)

    def __call__(self, position: Position) -> Density:
        return _neural(self, position)

    def at_home(self, position: Position) -> tuple[Coordinates, Position]:
        if self.home is None:
            return self.coordinates, position
        straight = self.home.shear.unbend(self.coordinates.shear.bend(position[INTRINSIC]))
        return self.home, OBSERVED.assign(position, INTRINSIC, straight)

    def log_likelihoods(
        self, position: Position, sheets: int = Reparameterizations.sheets
    ) -> tuple[Float[Array, " sheets"], Array, Located]:
        """On the first `sheets`, with each one's `reach`, and the source on the first."""
        coordinates, position = self.at_home(position)
        mean, located = self.mean_model(coordinates, position, sheets)
        differ = _sheets_differ(coordinates, self.mean_model)
        count = sheets if self.design == "physical" else len(mean)
        turned = jax.vmap(Reparameterizations(coordinates).turn, (None, 0))(
            position, np.arange(count)
        )
        summary = self.summary.astype(jnp.float32)
        if self.correction:
            folded = partial(Reparameterizations(coordinates).folded, sheets_differ=differ)
            mean += jax.vmap(self.correction)(jax.vmap(folded)(turned))
        if self.design == "located":
            inputs = context(self.design, differ, coordinates, position, located)
            log_q, reach = jax.vmap(self.surrogate, (0, None), (0, None))(summary - mean, inputs)
        else:
            pivot = self.mean_model.pivot(coordinates, position)
            each = jax.vmap(coordinates.locate, (0, None))(turned, pivot)
            inputs = jax.vmap(partial(context, self.design, differ, coordinates))(turned, each)
            log_q, reach = jax.vmap(self.surrogate, (None, 0))(summary, inputs)
        if self.error:
            log_q += self.error.gain(mean)
        return log_q + self.offset, reach, located

    def contexts(self, simulated: Simulated) -> Float[Host, "rows inputs"]:
        homes = simulated.position
        if self.home:
            homes = in_batches(partial(_homes, self), homes, size=1024)
        moved = simulated._replace(position=homes)
        return contexts(self.design, self.mean_model, self.home or self.coordinates, moved)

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
    design: Design, mean_model: MeanModel, coordinates: Coordinates, simulated: Simulated
) -> Float[Host, "rows inputs"]:
    batch = partial(_contexts, design, _sheets_differ(coordinates, mean_model), coordinates)
    return in_batches(batch, simulated.position, simulated.located, size=1024)


def context(
    design: Design,
    sheets_differ: bool,
    coordinates: Coordinates,
    position: Position,
    located: Located,
) -> Float[Array, " inputs"]:
    """What conditions the flow and bounds the training region."""
    if design == "physical":
        return SOURCE.pack(located.source._asdict())
    if design == "observed":
        return Reparameterizations(coordinates).folded(position, sheets_differ)
    # The mean model is exact in the coordinates that are left out.
    direction = wave_basis(located.local.longitude, located.local.latitude)[0]
    others = jnp.array([located.delay, jnp.log(located.scale)])
    return jnp.concatenate([coordinates.intrinsic(position), direction, others])


def _sheets_differ(coordinates: Coordinates, mean_model: MeanModel) -> bool:
    return len(Reparameterizations(coordinates).sheet_factors(mean_model.waveform)) > 1


_contexts = jax.jit(jax.vmap(context, (None, None, None, 0, 0)), static_argnums=(0, 1))


@jax.jit
def _homes(target: NeuralTarget, positions: Array) -> Array:
    return jax.vmap(lambda position: target.at_home(position)[1])(positions)


@jax.jit
def _with_means(target: NeuralTarget, means: Array, context: Array) -> Array:
    return jax.vmap(target.surrogate)(target.summary - means, context)[0] + target.offset


# The sampler calls a target in several places; this is traced once for all of them.
@jax.jit
def _neural(target: NeuralTarget, position: Position) -> Density:
    log_likelihood, reach, located = target.log_likelihoods(position)
    log_prior = target.atlas.log_priors(position, located.source)
    return Density(restrict(log_prior, reach < OVERREACH), log_likelihood)
