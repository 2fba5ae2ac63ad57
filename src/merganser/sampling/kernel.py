"""One MCMC transition: a Hamiltonian trajectory in a local metric, then jumps between modes."""

from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from merganser.arrays import Array, Key
from merganser.sampling.mixture import Mixture
from merganser.sampling.target import Target

DRAWS_PER_BLOCK = 16
JUMPS = 3
IMAGE_SHARE = 0.15
SHORT_SHARE = 0.2


class Tuning(NamedTuple):
    """What adaptation sets. It is fixed while draws are kept, so chains are independent."""

    mixture: Mixture
    step_size: Float[Array, " k"]
    leapfrogs: Int[Array, ""]
    temperature: Float[Array, ""]


class Tally(NamedTuple):
    """Counts over transitions. The first two are by component, for trajectories that end inside."""

    tried: Float[Array, "*chains k"]
    accepted: Float[Array, "*chains k"]
    divergent: Float[Array, "*chains"]
    not_a_number: Float[Array, "*chains"]


@jax.jit
def run_block(
    target: Target,
    tuning: Tuning,
    thinning: Int[Array, ""],
    seeds: Int[Array, " chains"],
    positions: Float[Array, "chains n"],
) -> tuple[Float[Array, "chains draws n"], Tally]:
    """Advance each chain by DRAWS_PER_BLOCK draws, `thinning` transitions apart."""

    def chain(seed: Array, position: Array) -> tuple[Array, Tally]:
        def advance(_: Array, state: tuple[Key, Array, Tally]) -> tuple[Key, Array, Tally]:
            key, position, total = state
            key, subkey = jax.random.split(key)
            position, tally = _transition(target, tuning, subkey, position)
            return key, position, jax.tree.map(jnp.add, total, tally)

        def draw(
            state: tuple[Key, Array, Tally], _: None
        ) -> tuple[tuple[Key, Array, Tally], Array]:
            state = jax.lax.fori_loop(0, thinning, advance, state)
            return state, state[1]

        each, one = jnp.zeros_like(tuning.step_size), jnp.zeros(())
        start = jax.random.key(seed), position, Tally(each, each, one, one)
        (_, _, tally), draws = jax.lax.scan(draw, start, length=DRAWS_PER_BLOCK)
        return draws, tally

    return jax.vmap(chain)(seeds, positions)


def _transition(target: Target, tuning: Tuning, key: Key, position: Array) -> tuple[Array, Tally]:
    mixture = tuning.mixture
    flow_key, image_key, normal_key, uniform_key = jax.random.split(key, 4)
    uniform = jax.random.uniform(uniform_key, (JUMPS + 1, 3))

    def log_density(x: Array) -> Array:
        value = target(x).tempered(tuning.temperature)
        return value if target.differentiable else jax.lax.stop_gradient(value)

    # The chain picks a component by its share of the mixture here, and borrows its covariance.
    # The trajectory's target includes that share, which keeps the choice reversible.
    which = _pick(mixture.log_terms(position), uniform[-1, 0])
    chosen = jnp.arange(len(mixture.mean)) == which
    factor = jnp.asarray(mixture.factor)[which]

    def log_share(x: Array) -> Array:
        return jnp.where(chosen, jax.nn.log_softmax(mixture.log_terms(x)), 0).sum()

    def local(white: Array) -> Array:
        x = position + (factor * white).sum(1)
        return log_density(x) + log_share(x)

    # An occasional far shorter step frees a chain from a place too narrow for its component.
    jitter = (0.5 + uniform[-1, 1]) * jnp.minimum(uniform[-1, 2] / SHORT_SHARE, 1) ** 2
    step_size = jnp.asarray(tuning.step_size)[which] * jitter
    hmc = blackjax.hmc(local, step_size, jnp.ones_like(position), tuning.leapfrogs)
    state, info = hmc.step(flow_key, hmc.init(jnp.zeros_like(position)))
    moved = position + (factor * state.position).sum(1)
    inside = info.proposal.logdensity != -jnp.inf

    def jump(state: Any, noise: Any) -> tuple[Any, jax.Array]:
        x, log_p, log_q = state
        normal, (pick, kind, threshold), key = noise
        k = _pick(mixture.log_weight, pick)
        fresh = jnp.asarray(mixture.mean)[k] + (jnp.asarray(mixture.factor)[k] * normal).sum(1)
        new = jnp.where(kind < IMAGE_SHARE, target.image(key, x), fresh)
        proposal = new, log_density(new), jax.nn.logsumexp(mixture.log_terms(new))
        log_ratio = proposal[1] - log_p + jnp.where(kind < IMAGE_SHARE, 0, log_q - proposal[2])
        accept = jnp.log(threshold) < log_ratio
        state = jax.tree.map(lambda a, b: jnp.where(accept, a, b), proposal, state)
        return state, jnp.isnan(proposal[1])

    start = moved, state.logdensity - log_share(moved), jax.nn.logsumexp(mixture.log_terms(moved))
    noise = (
        jax.random.normal(normal_key, (JUMPS, len(position))),
        uniform[:-1],
        jax.random.split(image_key, JUMPS),
    )
    (position, _, _), not_a_number = jax.lax.scan(jump, start, noise)
    return position, Tally(
        tried=chosen * inside * np.float64(1),
        accepted=chosen * info.acceptance_rate,
        divergent=(info.is_divergent & inside) * np.float64(1),
        not_a_number=(not_a_number.sum() + jnp.isnan(info.proposal.logdensity)) * np.float64(1),
    )


def _pick(log_weight: Float[Array, " k"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    return (jnp.cumsum(jax.nn.softmax(log_weight))[:-1] < uniform).sum()
