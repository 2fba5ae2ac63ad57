"""How stages hand out independent pieces of work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

#: Applies a function to each item, and gives (index, result) in any order, each exactly once.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[tuple[int, Any]]]


def in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """The `Spread` that stays in this process."""
    return enumerate(map(function, items))


def gathered(spread: Spread, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The results in the order of their items."""
    results = dict(spread(function, items))
    return [results[index] for index in range(len(items))]


def on_threads(function: Callable[..., Any], *items: Iterable[Any]) -> list[Any]:
    """`map`, for work that is mostly outside Python. More threads would cost more memory."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, *items))
