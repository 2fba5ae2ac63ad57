"""The learned likelihood: PCA, then the location layer, then the flow."""

from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.neural.flow import MAF, fit_flow
from merganser.neural.location import VALIDATION_SIZE, Examples, Location, fit_location, residuals
from merganser.neural.pca import Projection, principal_components
from merganser.neural.training import Losses, Schedule

RANK_STEP = 48
VALIDATION_SHARE = 1 / 11
LOCATION_SCHEDULE = Schedule(learning_rate=1.5e-3, epochs=24, patience=16)
FLOW_SCHEDULE = Schedule(learning_rate=1e-4, epochs=50, patience=2, steps=25, batch=256)


@dataclass(frozen=True)
class Architecture:
    """Sizes of the networks, and the residual (in noise units) that the PCA may leave."""

    pca_tolerance: float = 0.02
    location_width: int = 64
    flow_blocks: int = 3
    flow_width: int = 64
    depth: int = 2


class Simulations(NamedTuple):
    """Parameters, their whitened noise-free signals, and any other smooth functions to emulate."""

    parameters: Float[Host, "rows inputs"]
    signals: Float[Host, "rows size"]
    extras: Float[Host, "rows extras"]


class History(NamedTuple):
    """The PCA's spectrum and the networks' losses."""

    variance: Float[Host, " size"]
    location: Losses
    flow: Losses


class Surrogate(eqx.Module):
    """q(x | θ) = MAF(x − m(θ) | θ) for the summary x = compress(d) of whitened data d.

    It means something only in its training region: the ball |context| ≤ `radius`.
    """

    standardise: Projection
    compress: Projection
    location: Location
    flow: MAF
    extras_mean: Float[Array, " extras"]
    radius: Float[Array, ""]

    def __call__(
        self, summary: Float[Array, " rank"], parameters: Float[Array, " inputs"]
    ) -> tuple[Float[Array, ""], Float[Array, " extras"], Float[Array, ""]]:
        """log q, the emulated extras, and the distance from the region's centre over its radius."""
        context = self.standardise(parameters).astype(jnp.float32)
        mean, extras = jnp.split(self.location(context), [len(summary)])
        log_q = self.flow.log_prob(summary.astype(jnp.float32) - mean, context)
        return log_q, extras + self.extras_mean, jnp.linalg.norm(context) / self.radius


def fit_surrogate(
    simulations: Simulations,
    weights: Float[Host, " rows"],
    architecture: Architecture,
    rng: np.random.Generator,
) -> tuple[Surrogate, History]:
    """Learn the likelihood of signals in unit white noise, drawn afresh for each batch."""
    standardise = Projection.whitening(simulations.parameters, weights)
    compress, variance = principal_components(
        simulations.signals, weights, architecture.pca_tolerance, RANK_STEP
    )
    context = np.asarray(standardise(simulations.parameters))
    extras_mean = np.average(simulations.extras, axis=0, weights=weights)
    target = np.hstack([compress(simulations.signals), simulations.extras - extras_mean])
    inputs, rank = context.shape[1], compress.matrix.shape[1]

    held_out = rng.random(len(weights)) < VALIDATION_SHARE
    sets = [Examples(context[rows], target[rows], weights[rows]) for rows in (~held_out, held_out)]
    location = Location.random(
        inputs, target.shape[1], architecture.location_width, architecture.depth, rng
    )
    location, location_losses = fit_location(location, sets[0], sets[1], LOCATION_SCHEDULE, rng)

    def noisy(examples: Examples, count: int) -> tuple[Host, Host]:
        error, context = examples.draw(count, rng)
        return error[:, :rank] + rng.standard_normal((count, rank), np.float32), context

    training, validation = (residuals(location, examples) for examples in sets)
    flow = MAF.random(
        rank, inputs, architecture.flow_blocks, architecture.flow_width, architecture.depth, rng
    )
    flow, flow_losses = fit_flow(
        flow,
        lambda count: noisy(training, count),
        noisy(validation, 4 * VALIDATION_SIZE),
        FLOW_SCHEDULE,
    )
    radius = np.quantile(
        np.linalg.norm(context, axis=1), 0.999, weights=weights, method="inverted_cdf"
    )
    surrogate = Surrogate(standardise, compress, location, flow, extras_mean, np.array(radius))
    return surrogate, History(variance, location_losses, flow_losses)
