"""JAX set-up for the process, and batching at fixed shapes so that compiled code is reused."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Literal

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from merganser.errors import InputError
from merganser.parallel import threads
from merganser.program_cache import use_own_cache

type Device = Literal["auto", "cpu", "gpu"]
#: A GPU takes so many batches at once. Each call costs it far more than each row does.
GPU_BATCHES = 16


def configure_jax() -> None:
    """Set JAX's precision and its cache for the process, before anything compiles.

    Signals must be right to 1 part in 10⁵ at times of 10⁷ s. That takes float64, and on a GPU
    float32 products that keep all their digits, unlike TF32.
    """
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    use_own_cache()


@contextmanager
def computing(device: Device = "auto") -> Iterator[None]:
    """The device, and BLAS on one thread: its idle threads would take cores from XLA."""
    # The device is set for the process, because `jax.default_device` holds for one thread only.
    before = jax.config.values["jax_default_device"]
    jax.config.update("jax_default_device", before if device == "auto" else _find(device))
    try:
        with threadpool_limits(1):
            yield
    finally:
        jax.config.update("jax_default_device", before)


def platform() -> str:
    """The kind of device that work goes to now: "cpu" or "gpu"."""
    return jax.device_put(0).device.platform


def _find(device: Device) -> Any:
    try:
        return jax.devices(device)[0]
    except RuntimeError as error:
        raise InputError(
            f"JAX finds no {device.upper()}. Use --device auto, or for an NVIDIA GPU install "
            "merganser[cuda]."
        ) from error


def in_batches(function: Callable[..., Any], *rows: Any, size: int) -> Any:
    """Apply a batched function to pytrees of any number of rows, `size` rows at a time.

    The last batch is padded, so the function sees one shape only, or on a GPU also a larger one for
    many rows. Batches run on threads, because one small XLA program does not fill several cores.
    The result holds NumPy arrays.
    """
    rows = jax.tree.map(np.asarray, rows)
    count = len(jax.tree.leaves(rows)[0])
    if count >= size * GPU_BATCHES and platform() == "gpu":
        size *= GPU_BATCHES
    if not count:
        # Only a call can tell the result's shapes.
        rows = jax.tree.map(lambda x: np.zeros((1, *x.shape[1:]), x.dtype), rows)

    def run(first: int) -> Any:
        index = np.minimum(np.arange(first, first + size), max(count - 1, 0))
        return jax.tree.map(np.asarray, function(*jax.tree.map(lambda x: x[index], rows)))

    if count <= size:
        return jax.tree.map(lambda x: x[:count].copy(), run(0))
    starts = range(0, count, size)
    columns: list[np.ndarray] = []
    with ThreadPoolExecutor(threads()) as pool:
        for first, batch in zip(starts, pool.map(run, starts), strict=True):
            parts, structure = jax.tree.flatten(batch)
            columns = columns or [np.empty((count, *x.shape[1:]), x.dtype) for x in parts]
            for column, part in zip(columns, parts, strict=True):
                column[first : first + size] = part[: count - first]
    return jax.tree.unflatten(structure, columns)
