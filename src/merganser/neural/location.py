"""The location layer: a regression m(θ) on noise-free summaries."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import linalg

from merganser.arrays import Array, Host
from merganser.neural.layers import Dense, activation
from merganser.neural.training import Losses, Schedule, train
from merganser.runtime import in_batches

VALIDATION_SIZE = 2048


class Location(eqx.Module):
    """m(θ): a linear readout of θ, its pairwise products, and the last layer of a perceptron."""

    hidden: tuple[Dense, ...]
    readout: Dense

    @classmethod
    def random(
        cls, inputs: int, outputs: int, width: int, depth: int, rng: np.random.Generator
    ) -> Self:
        hidden = tuple(Dense.random(n, width, rng, 0.7) for n in [inputs] + [width] * (depth - 1))
        return cls(hidden, Dense.random(inputs * (inputs // 2 + 2) + width, outputs, rng, 0.0))

    def __call__(self, context: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        return self.readout(self.features(context))

    def features(self, context: Float[Array, " inputs"]) -> Float[Array, " features"]:
        # Shifted copies reach every pair without a gather, whose gradient is slow.
        size, twice = len(context), jnp.tile(context, 2)
        products = [context * twice[shift : shift + size] for shift in range(size // 2 + 1)]
        h = context
        for layer in self.hidden:
            h = activation(layer(h))
        return jnp.concatenate([context, *products, h])


class Examples(eqx.Module):
    """Inputs, their noise-free outputs, and how much each row matters."""

    context: Float[Host, "rows inputs"]
    target: Float[Host, "rows outputs"]
    weight: Float[Host, " rows"]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Host, Host]:
        """Targets and contexts of `count` rows picked by weight, in float32."""
        rows = rng.choice(len(self.weight), count, p=self.weight / self.weight.sum())
        return self.target[rows].astype(np.float32), self.context[rows].astype(np.float32)


def fit_location(
    location: Location,
    training: Examples,
    validation: Examples,
    schedule: Schedule,
    rng: np.random.Generator,
) -> tuple[Location, Losses]:
    """Solve the readout by least squares, train all layers from there, and solve it again."""
    trained, losses = train(
        _solve_readout(location, training),
        _squared_error,
        lambda count: training.draw(count, rng),
        validation.draw(VALIDATION_SIZE, rng),
        schedule,
    )
    return _solve_readout(trained, training), losses


def residuals(location: Location, examples: Examples) -> Examples:
    """The same examples, with m(θ) taken from their targets."""
    features = _features(location, examples.context)
    predicted = features @ np.asarray(location.readout.weight) + np.asarray(location.readout.bias)
    return Examples(examples.context, examples.target - predicted, examples.weight)


def _squared_error(location: Location, target: Array, context: Array) -> Float[Array, ""]:
    return ((location(context) - target) ** 2).sum()


@jax.jit
def _feature_batch(location: Location, context: Array) -> Array:
    return jax.vmap(location.features)(context)


def _features(location: Location, context: Host) -> Float[Host, "rows features"]:
    rows = context.astype(np.float32)
    return in_batches(lambda x: _feature_batch(location, x), rows, size=1024).astype(float)


def _solve_readout(location: Location, examples: Examples) -> Location:
    root = np.sqrt(examples.weight / examples.weight.sum())[:, None]
    design = root * np.pad(
        _features(location, examples.context), [(0, 0), (0, 1)], constant_values=1
    )
    # The ridge keeps the weights small enough for float32.
    gram = design.T @ design + 1e-8 * np.eye(design.shape[1])
    solution = linalg.cho_solve(linalg.cho_factor(gram), design.T @ (root * examples.target))
    return Location(
        location.hidden, Dense(*(x.astype(np.float32) for x in (solution[:-1], solution[-1])))
    )
