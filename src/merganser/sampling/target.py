"""What the sampler needs to know of a posterior."""

from abc import abstractmethod
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host, Scalar
from merganser.runtime import in_batches
from merganser.sampling.atlas import Atlas


class Density(NamedTuple):
    """A normalised log-prior, −∞ outside the support, and a log-likelihood, on each sheet.

    The position's own sheet comes first. One value stands for all sheets, where they are alike.
    The prior is the same on every sheet where it is not zero.
    """

    log_prior: Float[Array, "*rows #sheets"]
    log_likelihood: Float[Array, "*rows #sheets"]

    def tempered(self, temperature: Scalar) -> Float[Array, "..."]:
        """The log of the mean over sheets, in JAX."""
        log_prior = self.log_prior.max(axis=-1, keepdims=True)
        terms = jnp.where(self.log_prior >= log_prior, self.log_likelihood / temperature, -jnp.inf)
        if terms.shape[-1] == 1:
            return (log_prior + terms)[..., 0]
        return log_prior[..., 0] + jax.nn.logsumexp(terms, axis=-1) - np.log(terms.shape[-1])


class Evaluated(NamedTuple):
    """Each position's own log-prior and log-likelihood, and its tempered density over sheets."""

    position: Float[Array, "*rows n"]
    log_prior: Float[Array, "*rows"]
    log_likelihood: Float[Array, "*rows"]
    marginal: Float[Array, "*rows"]


class Target(eqx.Module):
    """A posterior in n dimensions."""

    #: If false, no gradient is taken and chains make random walks between their jumps.
    differentiable: eqx.AbstractClassVar[bool]

    @abstractmethod
    def __call__(self, position: Float[Array, " n"]) -> Density:
        """The density at one point. Its gradient should carry on smoothly past the support."""

    @property
    @abstractmethod
    def atlas(self) -> Atlas:
        """The coordinates that chains move in."""


def restrict(log_density: Float[Array, "*sheets"], inside: Array) -> Float[Array, "*sheets"]:
    """−∞ unless `inside`, with the gradient unchanged so that trajectories may leave and return."""
    return log_density + jnp.where(inside, 0.0, -jnp.inf)


def evaluate(
    target: Target,
    positions: Float[Host, "rows n"],
    temperature: float = 1.0,
    rng: np.random.Generator | None = None,
) -> Evaluated:
    """Many positions. With `rng`, each first moves to a sheet drawn from the tempered posterior."""
    shape = len(positions), target.atlas.sheets
    luck = rng.gumbel(size=shape) if rng else np.broadcast_to(1e300 * np.eye(shape[1])[0], shape)
    shared = jax.device_put((target, np.array(temperature, float)))
    return in_batches(partial(_evaluate, *shared), positions, luck, size=512)


@jax.jit
@partial(jax.vmap, in_axes=(None, None, 0, 0))
def _evaluate(target: Target, temperature: Array, position: Array, luck: Array) -> Evaluated:
    density = target(position)
    log_prior, log_likelihood = (jnp.broadcast_to(x, luck.shape) for x in density)
    sheet = jnp.argmax(jnp.fmax(log_prior + log_likelihood / temperature, -1e200) + luck)
    turned = target.atlas.turn(position, sheet)
    return Evaluated(turned, log_prior[sheet], log_likelihood[sheet], density.tempered(temperature))
