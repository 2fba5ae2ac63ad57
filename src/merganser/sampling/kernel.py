"""One MCMC transition: a Hamiltonian trajectory in a local metric, then jumps between modes.

Each transition is made in one of the atlas's parameterizations.
"""

from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from merganser.arrays import Array, Host, Key
from merganser.sampling.atlas import PARAMETERIZATIONS, Atlas
from merganser.sampling.mixture import Mixture
from merganser.sampling.target import Target

#: The mixture that each jump draws from: that of all coordinates, or of one of the blocks.
JUMPS = np.array([0, 1, 2, 3, 1, 0, 3])
IMAGE_SHARE = 0.12
SHORT_SHARE = 0.2


class Tuning(NamedTuple):
    """What adaptation sets for one parameterization. It is fixed while draws are kept.

    The mixtures are over all coordinates, and then over each of the atlas's blocks.
    """

    mixtures: tuple[Mixture, ...]
    step_size: Float[Array, " k"]
    leapfrogs: Int[Array, ""]


class Tally(NamedTuple):
    """Counts of transitions. The first three are by component, of trajectories that end inside."""

    tried: Float[Array, "*rows k"]
    accepted: Float[Array, "*rows k"]
    divergent: Float[Array, "*rows k"]
    not_a_number: Float[Array, "*rows"]


class _Padded(NamedTuple):
    """A `Tuning` whose mixtures are stacked, so that one compiled loop takes them in turn."""

    mixtures: Mixture
    masks: Array
    step_size: Array
    leapfrogs: Array


def block_masks(atlas: Atlas, parameterization: int) -> Bool[Host, "4 n"]:
    """The coordinates of each of a parameterization's mixtures."""
    return np.pad(atlas.blocks(parameterization), [(1, 0), (0, 0)], constant_values=True)


@jax.jit
def run_block(
    target: Target,
    tunings: tuple[Tuning, ...],
    temperature: Float[Array, ""],
    schedule: Int[Array, " draws"],
    seeds: Int[Array, " chains"],
    positions: Float[Array, "chains n"],
) -> tuple[Float[Array, "chains draws n"], Tally]:
    """A transition in each parameterization of `schedule`. The tally is by chain and by that."""
    stacked = _stack(
        [
            _padded(tunings[parameterization], target.atlas, parameterization)
            for parameterization in range(PARAMETERIZATIONS)
        ]
    )

    def chain(seed: Array, position: Array) -> tuple[Array, Tally]:
        def advance(position: Any, turn: Any) -> tuple[Any, Any]:
            key, parameterization = turn
            tuning = _row(stacked, parameterization)
            position, tally = _transition(
                target, tuning, temperature, key, parameterization, position
            )
            return position, (position, tally)

        keys = jax.random.split(jax.random.key(seed), len(schedule))
        _, (draws, tally) = jax.lax.scan(advance, position, (keys, schedule))
        return draws, jax.tree.map(
            lambda x: jax.nn.one_hot(schedule, PARAMETERIZATIONS).T @ x, tally
        )

    return jax.vmap(chain)(seeds, positions)


def _transition(
    target: Target,
    tuning: _Padded,
    temperature: Array,
    key: Key,
    parameterization: Array,
    position: Array,
) -> tuple[Array, Tally]:
    mixture, atlas = _row(tuning.mixtures, 0), target.atlas
    flow_key, normal_key, uniform_key = jax.random.split(key, 3)
    uniform = jax.random.uniform(uniform_key, (len(JUMPS) + 1, 3))
    point, turns = atlas.enter(position, parameterization)

    def log_density(x: Array) -> Array:
        x = x if target.differentiable else jax.lax.stop_gradient(x)
        position, log_volume = atlas.leave(x, turns, parameterization)
        return target(position).tempered(temperature) + log_volume

    # The chain picks a component by its share of the mixture here, and borrows its covariance.
    # The trajectory's target includes that share, which keeps the choice reversible.
    which = _pick(mixture.log_terms(point), uniform[-1, 0])
    chosen = jnp.arange(len(mixture.mean)) == which
    factor = jnp.asarray(mixture.factor)[which]

    def log_share(x: Array) -> Array:
        return jnp.where(chosen, jax.nn.log_softmax(mixture.log_terms(x)), 0).sum()

    def local(white: Array) -> Array:
        x = atlas.fold(point + (factor * white).sum(1), parameterization)
        return log_density(x) + log_share(x)

    # An occasional far shorter step frees a chain from a place too narrow for its component.
    jitter = (0.5 + uniform[-1, 1]) * jnp.minimum(uniform[-1, 2] / SHORT_SHARE, 1) ** 2
    step_size = jnp.asarray(tuning.step_size)[which] * jitter
    hmc = blackjax.hmc(local, step_size, jnp.ones_like(point), tuning.leapfrogs)
    state, info = hmc.step(flow_key, hmc.init(jnp.zeros_like(point)))
    moved = atlas.fold(point + (factor * state.position).sum(1), parameterization)
    # A periodic cut stops a trajectory as a wall does, since its component does not reach across.
    end = point + (factor * info.proposal.position).sum(1)
    inside = (info.proposal.logdensity != -jnp.inf) & (
        atlas.fold(end, parameterization) == end
    ).all()

    def jump(state: Any, noise: Any) -> tuple[Any, jax.Array]:
        x, log_p = state
        number, normal, (pick, kind, threshold) = noise
        part, mask = _row((tuning.mixtures, tuning.masks), number)
        k = _pick(part.log_weight, pick)
        fresh = jnp.where(mask, part.mean[k] + (part.factor[k] * normal).sum(1), x)
        image = atlas.image(x, parameterization, (pick * atlas.images).astype(int))
        new = jnp.where(kind < IMAGE_SHARE, image, fresh)
        proposal = new, log_density(new)
        old_q, new_q = (jax.nn.logsumexp(part.log_terms(y)) for y in (x, new))
        log_ratio = proposal[1] - log_p + jnp.where(kind < IMAGE_SHARE, 0, old_q - new_q)
        accept = (jnp.log(threshold) < log_ratio) & (atlas.fold(new, parameterization) == new).all()
        state = jax.tree.map(lambda a, b: jnp.where(accept, a, b), proposal, state)
        return state, jnp.isnan(proposal[1])

    start = moved, state.logdensity - log_share(moved)
    noise = JUMPS, jax.random.normal(normal_key, (len(JUMPS), len(point))), uniform[:-1]
    (point, _), not_a_number = jax.lax.scan(jump, start, noise)
    return atlas.leave(point, turns, parameterization)[0], Tally(
        tried=chosen * inside * np.float64(1),
        accepted=chosen * inside * info.acceptance_rate,
        divergent=chosen * (info.is_divergent & inside) * np.float64(1),
        not_a_number=(not_a_number.sum() + jnp.isnan(info.proposal.logdensity)) * np.float64(1),
    )


def _padded(tuning: Tuning, atlas: Atlas, parameterization: int) -> _Padded:
    masks = block_masks(atlas, parameterization)
    mixtures = _stack(list(map(Mixture.padded, tuning.mixtures, masks, strict=True)))
    return _Padded(mixtures, masks, tuning.step_size, tuning.leapfrogs)


def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *each: jnp.stack(each), *trees)


def _row(tree: Any, index: Array | int) -> Any:
    return jax.tree.map(lambda each: each[index], tree)


def _pick(log_weight: Float[Array, " k"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    return (jnp.cumsum(jax.nn.softmax(log_weight))[:-1] < uniform).sum()
