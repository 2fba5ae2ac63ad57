"""How stages hand out independent pieces of work."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

#: Applies a function to each item, and gives (index, result) in any order, each exactly once.
type Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[tuple[int, Any]]]
#: Work that holds large arrays gets at most so many threads, since each costs memory.
MOST_THREADS = 8


def threads() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine's."""
    return os.process_cpu_count() or 1


def in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """The `Spread` that stays in this process."""
    return enumerate(map(function, items))


def gathered(spread: Spread, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The results in the order of their items."""
    results = dict(spread(function, items))
    return [results[index] for index in range(len(items))]


def thread_pool() -> ThreadPoolExecutor:
    """For work that is mostly outside Python, and holds large arrays."""
    return ThreadPoolExecutor(min(threads(), MOST_THREADS))


def on_threads(function: Callable[..., Any], *items: Iterable[Any]) -> list[Any]:
    """`map`, on a `thread_pool`."""
    with thread_pool() as pool:
        return list(pool.map(function, *items))
