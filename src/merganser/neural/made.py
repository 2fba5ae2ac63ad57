"""A conditional masked autoencoder for distribution estimation (MADE, arXiv:1502.03509)."""

from itertools import pairwise
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from merganser.arrays import Array
from merganser.neural.layers import Dense, activation


class MaskedLayer(eqx.Module):
    """(W ⊙ M) h + b + W_θ θ. The mask joins an input to the outputs of no lower degree."""

    dense: Dense
    context_weight: Float[Array, "context outputs"]
    input_degree: Int[Array, " inputs"]
    output_degree: Int[Array, " outputs"]

    def __call__(
        self, h: Float[Array, " inputs"], context: Float[Array, " context"]
    ) -> Float[Array, " outputs"]:
        mask = self.output_degree >= self.input_degree[:, None]
        return h @ (self.dense.weight * mask) + self.dense.bias + context @ self.context_weight


class MADE(eqx.Module):
    """The bijection x_j = μ_j + σ_j z_j, where μ_j and σ_j depend on θ and on the earlier x.

    "Earlier" follows a random ordering. A new MADE is the identity.
    """

    layers: tuple[MaskedLayer, ...]

    @classmethod
    def random(
        cls, size: int, context: int, width: int, depth: int, rng: np.random.Generator
    ) -> Self:
        order = rng.permutation(size)
        hidden = np.arange(width) * max(size - 1, 1) // width
        # Lowering the outputs' degrees by one makes their mask strict.
        degrees = [order, *[hidden] * depth, np.tile(order - 1, 2)]
        gains = [1.0] * depth + [0.0]
        return cls(
            tuple(
                MaskedLayer(
                    Dense.random(len(before), len(after), rng, gain),
                    Dense.random(context, len(after), rng, gain).weight,
                    before,
                    after,
                )
                for (before, after), gain in zip(pairwise(degrees), gains, strict=True)
            )
        )

    @property
    def order(self) -> Int[Array, " size"]:
        """Each component's place in the ordering."""
        return self.layers[0].input_degree

    def shift_and_log_scale(
        self, x: Float[Array, " size"], context: Float[Array, " context"]
    ) -> tuple[Float[Array, " size"], Float[Array, " size"]]:
        for layer in self.layers[:-1]:
            x = activation(layer(x, context))
        shift, log_scale = jnp.split(self.layers[-1](x, context), 2)
        return shift, 5 * jnp.tanh(log_scale / 5)  # bounded, so that a stack cannot overflow

    def to_noise(
        self, x: Float[Array, " size"], context: Float[Array, " context"]
    ) -> tuple[Float[Array, " size"], Float[Array, ""]]:
        """z and log |det ∂z/∂x|, in one pass."""
        shift, log_scale = self.shift_and_log_scale(x, context)
        return (x - shift) * jnp.exp(-log_scale), -log_scale.sum()

    def from_noise(
        self, z: Float[Array, " size"], context: Float[Array, " context"]
    ) -> Float[Array, " size"]:
        """x, exactly: each pass settles one more component."""

        def settle(_: Array, x: Array) -> Array:
            shift, log_scale = self.shift_and_log_scale(x, context)
            return shift + jnp.exp(log_scale) * z

        return jax.lax.fori_loop(0, len(z), settle, jnp.zeros_like(z))
