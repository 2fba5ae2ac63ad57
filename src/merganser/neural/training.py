"""Adam with a validation set and early stopping."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Float

from merganser.arrays import Array, Host

type Batch = tuple[Array, ...]
#: The loss of a model on one sample.
type Loss = Callable[..., Float[Array, ""]]

_OPTIMISER = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam(b2=0.99))


@dataclass(frozen=True)
class Schedule:
    """The rate falls along a cosine over `epochs`; `patience` epochs without gain end training."""

    learning_rate: float
    epochs: int
    patience: int
    steps: int = 100
    batch: int = 128
    checkpoint: Path | None = None


class Losses(NamedTuple):
    """Mean losses: on the batches of each epoch; on validation, first of all and after each."""

    training: Float[Host, " _epochs"]
    validation: Float[Host, " _epochs_and_start"]


class _Progress(NamedTuple):
    """What a checkpoint holds. The losses of the epochs to come are NaN."""

    epochs: int
    model: Any
    state: optax.OptState
    best: Any
    losses: Losses


def train[Model](
    model: Model, loss: Loss, draw: Callable[[int], Batch], validation: Batch, schedule: Schedule
) -> tuple[Model, Losses]:
    """Train on fresh samples from `draw(count)`. The best model may be the one given.

    Epochs in a checkpoint only draw their samples, so a resumed run ends as an unbroken one does.
    """
    losses = Losses(*(np.full(schedule.epochs + extra, np.nan) for extra in (0, 1)))
    losses.validation[0] = _mean_loss(model, loss, validation)
    progress, path = _Progress(0, model, _start(model), model, losses), schedule.checkpoint
    if path and path.exists():
        progress = eqx.tree_deserialise_leaves(path, progress)
    done, model, state, best, (trained, validated) = progress
    for epoch in range(schedule.epochs):
        samples = draw(schedule.steps * schedule.batch)
        if epoch >= done:
            rate = schedule.learning_rate * (1 + np.cos(np.pi * epoch / schedule.epochs)) / 2
            batches = tuple(x.reshape(schedule.steps, -1, *x.shape[1:]) for x in samples)
            model, state, trained[epoch] = _epoch(
                model, state, loss, batches, np.array(rate, np.float32)
            )
            validated[epoch + 1] = _mean_loss(model, loss, validation)
            best = model if np.nanargmin(validated) == epoch + 1 else best
            if path:
                _save(path, _Progress(epoch + 1, model, state, best, Losses(trained, validated)))
        if epoch + 1 - np.nanargmin(validated[: epoch + 2]) >= schedule.patience:
            break
    return best, Losses(trained[: epoch + 1], validated[: epoch + 2])


def _save(path: Path, progress: _Progress) -> None:
    eqx.tree_serialise_leaves(file := BytesIO(), progress)
    (new := path.with_name(f".{path.name}.partial")).write_bytes(file.getbuffer())
    new.replace(path)


@eqx.filter_jit
def _start(model: Any) -> optax.OptState:
    return _OPTIMISER.init(eqx.filter(model, eqx.is_inexact_array))


@eqx.filter_jit
def _mean_loss(model: Any, loss: Loss, batch: Batch) -> Float[Array, ""]:
    return jax.vmap(lambda *sample: loss(model, *sample))(*batch).mean()


@eqx.filter_jit
def _epoch[Model](
    model: Model, state: optax.OptState, loss: Loss, batches: Batch, rate: Float[Array, ""]
) -> tuple[Model, optax.OptState, Float[Array, ""]]:
    def step(carry: tuple[Model, optax.OptState], batch: Batch) -> tuple[Any, Array]:
        model, state = carry
        value, gradient = eqx.filter_value_and_grad(_mean_loss)(model, loss, batch)
        direction, state = _OPTIMISER.update(gradient, state)
        return (eqx.apply_updates(model, optax.tree.scale(-rate, direction)), state), value

    (model, state), values = jax.lax.scan(step, (model, state), batches)
    return model, state, values.mean()
