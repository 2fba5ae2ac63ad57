"""The learned density of a summary around its mean."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.neural.flow import MAF, fit_flow
from merganser.neural.location import VALIDATION_SIZE, Examples
from merganser.neural.pca import Projection
from merganser.neural.training import Losses, Schedule

#: What the flow is given: the errors of a location layer, or the summary itself beside the observed
#: coordinates or the physical parameters.
type Design = Literal["located", "observed", "physical"]

HIGHEST_DEGREE = 10
LEAST_GAIN = 0.1  # nat
FLOW_SCHEDULE = Schedule(learning_rate=1e-4, epochs=50, patience=1, steps=25, batch=256)
LEARNED_NOISE_SCHEDULE = Schedule(learning_rate=3e-3, epochs=80, patience=20, steps=200, batch=256)
PLAIN_SCHEDULE = Schedule(learning_rate=3e-3, epochs=100, patience=30, steps=200, batch=256)


@dataclass(frozen=True)
class Architecture:
    """Sizes of the networks, and the residual (in noise units) that the PCA may leave.

    `length` multiplies the epochs of training. A `corrected` mean has a second regression, and that
    of a `whole_prior` has more terms in its response.
    """

    pca_tolerance: float = 0.02
    location_degree: int = 6
    location_width: int = 64
    flow_blocks: int = 3
    flow_width: int = 64
    depth: int = 2
    design: Design = "located"
    corrected: bool = False
    whole_prior: bool = False
    length: int = 1
    checkpoints: Path | None = None

    def finer(self) -> Self:
        return replace(self, location_degree=min(self.location_degree + 2, HIGHEST_DEGREE))

    def schedule(self, usual: Schedule, name: str) -> Schedule:
        epochs, patience = usual.epochs * self.length, usual.patience * self.length
        path = self.checkpoints and self.checkpoints / f"{name}.eqx"
        return replace(usual, epochs=epochs, patience=patience, checkpoint=path)


class NoiseDraws(NamedTuple):
    """Whitened noise to learn in place of unit white noise, or on top of it with `add_white`."""

    training: Float[Host, "_training size"]
    validation: Float[Host, "_validation size"]
    test: Float[Host, "_test size"]
    add_white: bool

    @classmethod
    def split(cls, draws: Float[Host, "rows size"], share: float, add_white: bool) -> Self:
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

    It means something only in its training region: the ball |context| ≤ `radius`. A flow that is
    the `identity` is skipped. A plain flow has no m, and takes x over `scale`.
    """

    standardise: Projection
    compress: Projection
    flow: MAF
    identity: bool = eqx.field(static=True)
    radius: Float[Array, ""]
    scale: Float[Array, " rank"] | None = None

    def __call__(
        self, error: Float[Array, " rank"], parameters: Float[Array, " inputs"]
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """log q of x − m(θ), and θ's distance from the region's centre over its radius."""
        context, x = self.standardise(parameters).astype(jnp.float32), error.astype(jnp.float32)
        reach = jnp.linalg.norm(context) / self.radius
        if self.identity:
            return -0.5 * (x**2 + math.log(2 * math.pi)).sum(), reach
        if self.scale is None:
            return self.flow.log_prob(x, context), reach
        return self.flow.log_prob(x / self.scale, context) - jnp.log(self.scale).sum(), reach


def training_region(
    parameters: Float[Host, "rows inputs"], weights: Float[Host, " rows"]
) -> tuple[Projection, Float[Host, ""]]:
    """What whitens the parameters, and the radius that then holds 99.9% of their weight."""
    standardise = Projection.whitening(parameters, weights)
    distance = np.linalg.norm(standardise(parameters), axis=1)
    radius = np.quantile(distance, 0.999, weights=weights, method="inverted_cdf")
    return standardise, np.array(radius)


def fit_surrogate(
    compress: Projection,
    parameters: Float[Host, "rows inputs"],
    errors: Float[Host, "rows rank"],
    weights: Float[Host, " rows"],
    architecture: Architecture,
    rng: np.random.Generator,
    noise: NoiseDraws | None = None,
) -> tuple[Surrogate, Losses]:
    """Learn the errors of m(θ) on noise-free summaries, plus noise drawn afresh for each batch.

    In white noise the flow stays the identity unless it gains LEAST_GAIN on validation.
    """
    standardise, radius = training_region(parameters, weights)
    context = np.asarray(standardise(parameters))
    start = _random_flow(errors, context, architecture, rng)
    pools = [x @ compress.matrix for x in noise[:2]] if noise else [0 * errors[:1]] * 2
    white = noise.add_white if noise else True
    # Where m(θ) is far off, the cure is more simulations, not a wider likelihood.
    near = np.linalg.norm(errors, axis=1) < 1
    examples = Examples(context, errors * near[:, None], weights)
    training, validation = (
        partial(_noisy, part, pool, white, rng)
        for part, pool in zip(examples.split(rng), pools, strict=True)
    )
    schedule = architecture.schedule(LEARNED_NOISE_SCHEDULE if noise else FLOW_SCHEDULE, "flow")
    flow, losses = fit_flow(
        start, training, validation((4 if noise else 1) * VALIDATION_SIZE), schedule
    )
    identity = not noise and bool(losses.validation[0] - np.nanmin(losses.validation) < LEAST_GAIN)
    flow = start if identity else flow
    return Surrogate(standardise, compress, flow, identity, radius), losses


def fit_plain_surrogate(
    compress: Projection,
    parameters: Float[Host, "rows inputs"],
    summaries: Float[Host, "rows rank"],
    noisy: bool,
    weights: Float[Host, " rows"],
    architecture: Architecture,
    rng: np.random.Generator,
) -> tuple[Surrogate, Losses]:
    """Learn q(x | θ) with the MAF alone. Unless they are `noisy`, summaries get fresh noise."""
    standardise, radius = training_region(parameters, weights)
    context = np.asarray(standardise(parameters))
    variance = np.average(summaries**2, axis=0, weights=weights) + (not noisy)
    scale = np.sqrt(variance).astype(np.float32)

    def pairs(examples: Examples, count: int) -> tuple[Host, Host]:
        x, inputs = _noisy(examples, 0 * summaries[:1], not noisy, rng, count)
        return x / scale, inputs

    training, validation = Examples(context, summaries, weights).split(rng)
    flow, losses = fit_flow(
        _random_flow(summaries, context, architecture, rng),
        partial(pairs, training),
        pairs(validation, 4 * VALIDATION_SIZE),
        architecture.schedule(PLAIN_SCHEDULE, "flow"),
    )
    return Surrogate(standardise, compress, flow, False, radius, scale), losses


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


def _random_flow(
    x: Host, context: Host, architecture: Architecture, rng: np.random.Generator
) -> MAF:
    sizes = architecture.flow_blocks, architecture.flow_width, architecture.depth
    return MAF.random(x.shape[1], context.shape[1], *sizes, rng)


def _noisy(
    errors: Examples, pool: Host, white: bool, rng: np.random.Generator, count: int
) -> tuple[Host, Host]:
    """x − m(θ) and θ: the location layer's errors plus noise."""
    error, context = errors.draw(count, rng)
    x = error + pool[rng.integers(len(pool), size=count)].astype(np.float32)
    return (x + rng.standard_normal(x.shape, np.float32) if white else x), context
