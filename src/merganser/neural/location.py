"""The location layer: a regression m(θ) on noise-free outputs."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Inexact
from scipy import linalg

from merganser.arrays import Array, Host
from merganser.neural.layers import Dense, activation
from merganser.neural.pca import Projection
from merganser.neural.training import Losses, Schedule, train
from merganser.runtime import in_batches

ROWS_AT_ONCE = 8192
VALIDATION_SIZE = 2048
VALIDATION_SHARE = 1 / 11
SCHEDULE = Schedule(learning_rate=3e-3, epochs=24, patience=16)
#: Inputs of unit variance are scaled by this, so that their powers stay small.
INPUT_SCALE = 0.4
#: Further than this many σ from the training set's centre, the powers would swamp the regression.
FARTHEST = 9.0
#: A sweep's first input goes to this many times the degree of the others.
SWEEP_DEGREES = 4


class Location(eqx.Module):
    """m(θ): a linear readout of θ's polynomials up to `degree` and of a perceptron's last layer.

    A layer that `sweeps` follows far finer detail along its first input than along the others. Its
    polynomials are Chebyshev's, and its inputs must lie within ±1.
    """

    degree: int = eqx.field(static=True)
    hidden: tuple[Dense, ...]
    readout: Dense
    sweeps: bool = eqx.field(static=True, default=False)

    @classmethod
    def random(
        cls,
        inputs: int,
        outputs: int,
        degree: int,
        width: int,
        depth: int,
        rng: np.random.Generator,
        sweeps: bool = False,
    ) -> Self:
        hidden = tuple(Dense.random(n, width, rng) for n in [inputs] + [width] * (depth - 1))
        features = (_orders if sweeps else _factors)(inputs, degree).shape[-1] + width
        return cls(degree, hidden, Dense.random(features, outputs, rng, 0.0), sweeps)

    def __call__(self, context: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        return self.readout(self.features(context))

    def features(self, context: Float[Array, " inputs"]) -> Float[Array, " features"]:
        h = context
        for layer in self.hidden:
            h = activation(layer(h))
        if not self.degree:
            return h
        # Products with one-hot matrices pick the factors without a gather, whose gradient is slow.
        if self.sweeps:
            orders = _orders(len(context), self.degree)
            terms = [jnp.ones_like(context), context]
            while len(terms) < orders.shape[1]:
                terms.append(2 * context * terms[-1] - terms[-2])
            factors = map(jnp.matmul, jnp.stack(terms, axis=1), orders, strict=True)
            return jnp.append(math.prod(factors), h)
        padded = jnp.pad(context * INPUT_SCALE, (1, 0), constant_values=1)
        return jnp.append(math.prod(padded @ x for x in _factors(len(context), self.degree)), h)


class Examples(NamedTuple):
    """Inputs, their noise-free outputs, and how much each row matters."""

    context: Float[Host, "rows inputs"]
    target: Float[Host, "rows outputs"]
    weight: Float[Host, " rows"]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Host, Host]:
        """Targets and contexts of `count` rows picked by weight, in float32."""
        rows = rng.choice(len(self.weight), count, p=self.weight / self.weight.sum())
        return self.target[rows].astype(np.float32), self.context[rows].astype(np.float32)

    def split(self, rng: np.random.Generator) -> tuple[Self, ...]:
        """For training and for validation."""
        held_out = rng.random(len(self.weight)) < VALIDATION_SHARE
        return tuple(type(self)(*(x[rows] for x in self)) for rows in (~held_out, held_out))


class Regression(eqx.Module):
    """A location layer that takes its inputs in any units."""

    standardise: Projection
    location: Location

    def __call__(self, inputs: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        limit = 1 if self.location.sweeps else FARTHEST
        context = jnp.clip(self.standardise(inputs), -limit, limit)
        return self.location(context.astype(jnp.float32))

    @classmethod
    def fit(
        cls,
        examples: Examples,
        sizes: tuple[int, int, int],
        tolerance: float,
        schedule: Schedule,
        rng: np.random.Generator,
        sweeps: bool = False,
    ) -> tuple[Self, Losses]:
        """`sizes` are the degree, the width and the depth."""
        inputs, target, weight = examples
        standardise = Projection.boxing(inputs) if sweeps else Projection.whitening(inputs, weight)
        context = np.asarray(standardise(inputs))
        near = Examples(context, target, weight * (np.abs(context).max(axis=1) < FARTHEST))
        start = Location.random(inputs.shape[1], target.shape[1], *sizes, rng, sweeps)
        location, losses = fit_location(start, near, tolerance, rng, schedule)
        return cls(standardise, location), losses


def fit_location(
    location: Location,
    examples: Examples,
    tolerance: float,
    rng: np.random.Generator,
    schedule: Schedule = SCHEDULE,
) -> tuple[Location, Losses]:
    """Solve the readout by least squares.

    If that leaves an error above `tolerance`, the perceptron first learns what is left.
    """
    training, validation = examples.split(rng)
    solved = _solve_readout(location, training)
    left, held_out = _residuals(solved, training), _residuals(solved, validation)
    loss = np.average(np.minimum((held_out.target**2).sum(axis=1), 1), weights=held_out.weight)
    if loss < tolerance**2:
        return solved, Losses(np.zeros(0), np.array([loss]))

    size, width = np.sqrt(loss), len(location.hidden[-1].bias)
    left, held_out = (x._replace(target=x.target / size) for x in (left, held_out))
    alone = Location(0, location.hidden, Dense.random(width, left.target.shape[1], rng, 0.0))
    trained, losses = train(
        alone,
        _squared_error,
        lambda count: left.draw(count, rng),
        held_out.draw(VALIDATION_SIZE, rng),
        schedule,
    )
    solved = _solve_readout(replace(location, hidden=trained.hidden), examples)
    return solved, Losses(losses.training * loss, losses.validation * loss)


def least_squares(
    design: Callable[[slice], Inexact[Host, "some features"]],
    target: Inexact[Host, "rows outputs"],
    weight: Float[Host, " rows"],
) -> Inexact[Host, "features outputs"]:
    """With a ridge that keeps the solution small enough for float32.

    The design matrix can be far larger than the rest, so it is asked for a few rows at a time.
    """
    gram, moments, root = np.zeros(()), np.zeros(()), np.sqrt(weight)[:, None]
    for rows in _blocks(len(weight)):
        weighted = design(rows) * root[rows]
        gram = gram + weighted.conj().T @ weighted
        moments = moments + weighted.conj().T @ (target[rows] * root[rows])
    gram += (1e-11 * np.trace(gram).real / len(gram) + 1e-300) * np.eye(len(gram))
    return linalg.cho_solve(linalg.cho_factor(gram), moments)


def _blocks(count: int) -> list[slice]:
    return [slice(first, first + ROWS_AT_ONCE) for first in range(0, count, ROWS_AT_ONCE)]


@cache
def _factors(inputs: int, degree: int) -> Float[Host, "degree inputs_and_one monomials"]:
    _, *monomials = itertools.combinations_with_replacement(range(inputs + 1), degree)
    return np.eye(inputs + 1, dtype=np.float32)[np.array(monomials).T].mT


@cache
def _orders(inputs: int, degree: int) -> Float[Host, "inputs orders products"]:
    highest = SWEEP_DEGREES * degree
    every = itertools.product(range(highest + 1), *[range(degree + 1)] * (inputs - 1))
    _, *orders = (x for x in every if x[0] + SWEEP_DEGREES * sum(x[1:]) <= highest)
    return np.eye(highest + 1, dtype=np.float32)[np.array(orders).T].mT


def _residuals(location: Location, examples: Examples) -> Examples:
    weight, bias = np.asarray(location.readout.weight), np.asarray(location.readout.bias)
    blocks = (examples.context[rows] for rows in _blocks(len(examples.weight)))
    predicted = np.vstack([_features(location, context) @ weight + bias for context in blocks])
    return examples._replace(target=examples.target - predicted)


def _squared_error(location: Location, target: Array, context: Array) -> Float[Array, ""]:
    return ((location(context) - target) ** 2).sum()


_feature_batch = jax.jit(jax.vmap(Location.features, (None, 0)))


def _features(location: Location, context: Host) -> Float[Host, "rows features"]:
    rows = context.astype(np.float32)
    return in_batches(lambda x: _feature_batch(location, x), rows, size=1024).astype(float)


def _solve_readout(location: Location, examples: Examples) -> Location:
    def design(rows: slice) -> Host:
        features = _features(location, examples.context[rows])
        return np.pad(features, [(0, 0), (0, 1)], constant_values=1)

    solution = least_squares(design, examples.target, examples.weight).astype(np.float32)
    return replace(location, readout=Dense(solution[:-1], solution[-1]))
