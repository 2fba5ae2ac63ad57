"""Adam with a validation set and early stopping."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Float

from merganser.arrays import Array, Host

Model = TypeVar("Model")
Batch = tuple[Array, ...]
#: The loss of a model on one sample.
Loss = Callable[..., Float[Array, ""]]

_OPTIMISER = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam(b2=0.99))


@dataclass(frozen=True)
class Schedule:
    """The rate falls along a cosine over `epochs`; `patience` epochs without gain end training."""

    learning_rate: float
    epochs: int
    patience: int
    steps: int = 100
    batch: int = 128


class Losses(NamedTuple):
    """Mean losses: on the batches of each epoch; on validation, first of all and after each."""

    training: Float[Host, " _epochs"]
    validation: Float[Host, " _epochs_and_start"]


def train(
    model: Model, loss: Loss, draw: Callable[[int], Batch], validation: Batch, schedule: Schedule
) -> tuple[Model, Losses]:
    """Train on fresh samples from `draw(count)`. The best model may be the one given."""
    state = _start(model)
    best, trained, validated = model, [], [float(_mean_loss(model, loss, validation))]
    for epoch in range(schedule.epochs):
        rate = schedule.learning_rate * (1 + np.cos(np.pi * epoch / schedule.epochs)) / 2
        samples = draw(schedule.steps * schedule.batch)
        batches = tuple(x.reshape(schedule.steps, schedule.batch, *x.shape[1:]) for x in samples)
        model, state, mean = _epoch(model, state, loss, batches, np.array(rate, np.float32))
        trained.append(float(mean))
        validated.append(float(_mean_loss(model, loss, validation)))
        epochs_since_best = len(validated) - 1 - np.nanargmin(validated)
        if epochs_since_best == 0:
            best = model
        elif epochs_since_best >= schedule.patience:
            break
    return best, Losses(np.array(trained), np.array(validated))


@eqx.filter_jit
def _start(model: Any) -> optax.OptState:
    return _OPTIMISER.init(eqx.filter(model, eqx.is_inexact_array))


@eqx.filter_jit
def _mean_loss(model: Any, loss: Loss, batch: Batch) -> Float[Array, ""]:
    return jax.vmap(lambda *sample: loss(model, *sample))(*batch).mean()


@eqx.filter_jit
def _epoch(
    model: Model, state: optax.OptState, loss: Loss, batches: Batch, rate: Float[Array, ""]
) -> tuple[Model, optax.OptState, Float[Array, ""]]:
    def step(carry: tuple[Model, optax.OptState], batch: Batch) -> tuple[Any, Array]:
        model, state = carry
        value, gradient = eqx.filter_value_and_grad(_mean_loss)(model, loss, batch)
        direction, state = _OPTIMISER.update(gradient, state)
        return (eqx.apply_updates(model, optax.tree.scale(-rate, direction)), state), value

    (model, state), values = jax.lax.scan(step, (model, state), batches)
    return model, state, values.mean()
