"""JAX set-up for the process, and batching at fixed shapes so that compiled code is reused."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits


def enable_float64() -> None:
    """Signals must be right to 1 part in 10⁵ at times of 10⁷ s."""
    jax.config.update("jax_enable_x64", True)


def enable_cache() -> None:
    """Keep compiled code in `$XDG_CACHE_HOME/merganser`, unless JAX already has a cache folder."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "merganser"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextmanager
def computing() -> Iterator[None]:
    """The cache, and BLAS on one thread: its idle threads would take cores from XLA."""
    enable_cache()
    with threadpool_limits(1):
        yield


def in_batches(function: Callable[..., Any], *rows: Any, size: int) -> Any:
    """Apply a batched function to pytrees of any number of rows, `size` rows at a time.

    The last batch is padded, so the function sees one shape only. Batches run on threads, because
    one small XLA program does not fill several cores. The result holds NumPy arrays.
    """
    rows = jax.tree.map(np.asarray, rows)
    count = len(jax.tree.leaves(rows)[0])

    def run(first: int) -> Any:
        index = np.minimum(np.arange(first, first + size), count - 1)
        return jax.tree.map(np.asarray, function(*jax.tree.map(lambda x: x[index], rows)))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        batches = list(pool.map(run, range(0, count, size)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *batches)
