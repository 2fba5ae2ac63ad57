"""A conditional masked autoregressive flow (MAF, arXiv:1705.07057)."""

import math
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host, Key
from merganser.neural.made import MADE
from merganser.neural.training import Batch, Losses, Schedule, train

#: Draws `count` pairs (x, θ) from the training set, or from the validation set.
type Pairs = Callable[[int], tuple[Float[Host, "count size"], Float[Host, "count context"]]]


class MAF(eqx.Module):
    """q(x | θ) = N(z; 0, 1) |det ∂z/∂x|, where a stack of MADEs takes x to z.

    >>> flow = MAF.random(size=2, context=1, blocks=3, width=16, depth=2, rng=rng)
    >>> flow.log_prob(flow.sample(key, theta), theta)
    """

    blocks: tuple[MADE, ...]

    @classmethod
    def random(
        cls, size: int, context: int, blocks: int, width: int, depth: int, rng: np.random.Generator
    ) -> Self:
        """A standard normal density, ready to be trained."""
        return cls(tuple(MADE.random(size, context, width, depth, rng) for _ in range(blocks)))

    @property
    def size(self) -> int:
        return len(self.blocks[0].order)

    def to_noise(
        self, x: Float[Array, " size"], context: Float[Array, " context"]
    ) -> tuple[Float[Array, " size"], Float[Array, ""]]:
        """z and log |det ∂z/∂x|."""
        log_determinants = []
        for block in self.blocks:
            x, log_determinant = block.to_noise(x, context)
            log_determinants.append(log_determinant)
        return x, sum(log_determinants[1:], log_determinants[0])

    def from_noise(
        self, z: Float[Array, " size"], context: Float[Array, " context"]
    ) -> Float[Array, " size"]:
        for block in reversed(self.blocks):
            z = block.from_noise(z, context)
        return z

    def log_prob(
        self, x: Float[Array, " size"], context: Float[Array, " context"]
    ) -> Float[Array, ""]:
        z, log_determinant = self.to_noise(x, context)
        return log_determinant - 0.5 * (z**2 + math.log(2 * math.pi)).sum()

    def sample(self, key: Key, context: Float[Array, " context"]) -> Float[Array, " size"]:
        return self.from_noise(jax.random.normal(key, (self.size,), context.dtype), context)


def fit_flow(
    flow: MAF, training: Pairs, validation: Batch, schedule: Schedule
) -> tuple[MAF, Losses]:
    """Minimise −log q, and return the flow that did best on the validation pairs."""
    return train(flow, _negative_log_prob, training, validation, schedule)


def _negative_log_prob(flow: MAF, x: Array, context: Array) -> Float[Array, ""]:
    return -flow.log_prob(x, context)
