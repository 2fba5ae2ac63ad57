"""The learned likelihood: PCA, then the location layer, then the flow."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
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
LEARNED_NOISE_SCHEDULE = Schedule(learning_rate=3e-3, epochs=80, patience=20, steps=200, batch=256)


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


class NoiseDraws(NamedTuple):
    """Whitened noise to learn in place of unit white noise, or on top of it with `add_white`."""

    training: Float[Host, "_training size"]
    validation: Float[Host, "_validation size"]
    test: Float[Host, "_test size"]
    add_white: bool

    @classmethod
    def split(cls, draws: Float[Host, "rows size"], share: float, add_white: bool) -> "NoiseDraws":
        """Hold out the last `share` of the draws for the test, and as many for validation."""
        held = round(share * len(draws))
        return cls(draws[: -2 * held], draws[-2 * held : -held], draws[-held:], add_white)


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

    def log_prob_given(
        self,
        summary: Float[Array, " rank"],
        parameters: Float[Array, " inputs"],
        signal: Float[Array, " size"],
    ) -> Float[Array, ""]:
        """log q with the true signal in place of the location layer's."""
        context = self.standardise(parameters).astype(jnp.float32)
        return self.flow.log_prob((summary - self.compress(signal)).astype(jnp.float32), context)


def fit_surrogate(
    simulations: Simulations,
    weights: Float[Host, " rows"],
    architecture: Architecture,
    rng: np.random.Generator,
    noise: NoiseDraws | None = None,
) -> tuple[Surrogate, History]:
    """Learn the likelihood of signals in noise, drawn afresh for each batch."""
    standardise = Projection.whitening(simulations.parameters, weights)
    compress, variance = principal_components(
        simulations.signals,
        weights,
        architecture.pca_tolerance,
        RANK_STEP,
        noise.training if noise else None,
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

    flow = MAF.random(
        rank, inputs, architecture.flow_blocks, architecture.flow_width, architecture.depth, rng
    )
    pools = [x @ compress.matrix for x in noise[:2]] if noise else [np.zeros((1, rank))] * 2
    white = noise.add_white if noise else True
    training, validation = (
        partial(_noisy, residuals(location, examples), pool, white, rng)
        for examples, pool in zip(sets, pools, strict=True)
    )
    schedule = LEARNED_NOISE_SCHEDULE if noise else FLOW_SCHEDULE
    flow, flow_losses = fit_flow(flow, training, validation(4 * VALIDATION_SIZE), schedule)
    radius = np.quantile(
        np.linalg.norm(context, axis=1), 0.999, weights=weights, method="inverted_cdf"
    )
    surrogate = Surrogate(standardise, compress, location, flow, extras_mean, np.array(radius))
    return surrogate, History(variance, location_losses, flow_losses)


def held_out_scores(
    surrogate: Surrogate,
    noise: NoiseDraws,
    context: Float[Host, " inputs"],
    rng: np.random.Generator,
) -> tuple[float, float]:
    """On unseen noise: the flow's gain (nat) over a Gaussian, and the variance of its base, z."""
    rank = surrogate.flow.size
    errors = Examples(context[None], np.zeros((1, rank)), np.ones(1))
    pool = np.asarray(noise.test @ surrogate.compress.matrix)
    x, contexts = _noisy(errors, pool, noise.add_white, rng, 4 * VALIDATION_SIZE)
    z, log_determinant = map(np.asarray, _to_noise(surrogate.flow, x, contexts))
    return float(np.mean(log_determinant + (x**2 - z**2).sum(axis=1) / 2)), float(np.mean(z**2))


_to_noise = jax.jit(jax.vmap(MAF.to_noise, (None, 0, 0)))


def _noisy(
    errors: Examples, pool: Host, white: bool, rng: np.random.Generator, count: int
) -> tuple[Host, Host]:
    """x − m(θ) and θ: the location layer's errors plus noise."""
    error, context = errors.draw(count, rng)
    x = error[:, : pool.shape[1]] + pool[rng.integers(len(pool), size=count)].astype(np.float32)
    return (x + rng.standard_normal(x.shape, np.float32) if white else x), context
