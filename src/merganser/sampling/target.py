"""What the sampler needs to know of a posterior."""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float

from merganser.arrays import Array, Host, Key, Scalar
from merganser.runtime import in_batches


class Density(NamedTuple):
    """A normalised log-prior, −∞ outside the support, and a log-likelihood."""

    log_prior: Float[Array, "*rows"]
    log_likelihood: Float[Array, "*rows"]

    def tempered(self, temperature: Scalar) -> Float[Array, "..."]:
        return self.log_prior + self.log_likelihood / temperature


class Target(eqx.Module):
    """A posterior in n dimensions."""

    #: If false, no gradient is taken and chains make random walks between their jumps.
    differentiable: eqx.AbstractClassVar[bool]

    @abstractmethod
    def __call__(self, position: Float[Array, " n"]) -> Density:
        """The density at one point. Its gradient should carry on smoothly past the support."""

    @abstractmethod
    def image(self, key: Key, position: Float[Array, " n"]) -> Float[Array, " n"]:
        """A random image under the posterior's near-symmetries: a symmetric proposal."""


def restrict(log_density: Float[Array, ""], inside: Array) -> Float[Array, ""]:
    """−∞ unless `inside`, with the gradient unchanged so that trajectories may leave and return."""
    return log_density + jnp.where(inside, 0.0, -jnp.inf)


def evaluate(target: Target, positions: Float[Host, "rows n"]) -> Density:
    """The density at many points."""
    return in_batches(lambda rows: _evaluate(target, rows), positions, size=512)


@jax.jit
def _evaluate(target: Target, positions: Array) -> Density:
    return jax.vmap(target)(positions)
