"""What the networks are made of."""

from typing import Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array


class Dense(eqx.Module):
    """x @ weight + bias. NumPy draws the first weights, so that nothing compiles for it."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    @classmethod
    def random(cls, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0) -> Self:
        weight = rng.standard_normal((inputs, outputs)) * gain / np.sqrt(inputs)
        return cls(weight.astype(np.float32), np.zeros(outputs, np.float32))

    def __call__(self, x: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        return x @ self.weight + self.bias


def activation(x: Float[Array, " n"]) -> Float[Array, " n"]:
    """Smooth, so that the likelihood's gradient is too."""
    return jax.nn.silu(x)
