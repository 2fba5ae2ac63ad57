"""Spreading work over Dask workers."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from merganser.errors import InputError
from merganser.parallel import Spread, in_turn
from merganser.runtime import Device, computing

#: A number of local worker processes, a scheduler's address, or nothing for this process alone.
type Cluster = int | str | None
MOST_WORKERS = 512


@contextmanager
def workers(cluster: Cluster, device: Device) -> Iterator[Spread]:
    """A `Spread` over the cluster. Dask gives a lost worker's items to the others."""
    if cluster is None:
        yield in_turn
        return
    with _connect(cluster) as client:
        yield partial(_spread, client, device)


def _connect(cluster: int | str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--cluster needs Dask. Install merganser[dask].") from error
    if not str(cluster).lstrip("-").isdigit():
        try:
            return Client(cluster, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {cluster}. Give --cluster its address, such as "
                "tcp://host:8786, or a number of local workers."
            ) from error
    if not 1 <= int(cluster) <= MOST_WORKERS:
        raise InputError(f"--cluster takes 1 to {MOST_WORKERS} local workers, not {cluster}.")
    return Client(
        n_workers=int(cluster),
        threads_per_worker=1,
        memory_limit=0,
        dashboard_address=None,
        set_as_default=False,
    )


def _spread(
    client: Any, device: Device, function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[tuple[int, Any]]:
    from distributed import as_completed

    # The function holds the large shared inputs. As a task, unlike scattered data, it outlives the
    # worker that holds it. Partials keep Dask from taking tuples apart.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(partial(_same, function), pure=False)
        pending = {
            client.submit(partial(_apply, device, item), shared, pure=False): index
            for index, item in enumerate(items)
        }
    for future in as_completed(list(pending), loop=client.loop):
        yield pending.pop(future), future.result()


def _same(value: Any) -> Any:
    return value


def _apply(device: Device, item: Any, function: Callable[[Any], Any]) -> Any:
    with computing(device):
        return function(item)
