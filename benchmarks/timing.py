"""Timing a function, in any environment."""

import statistics
import time
from collections.abc import Callable


def median_seconds(function: Callable[[], object], items: int = 1, budget: float = 1.5) -> float:
    """The median time of a call over `items`, after a first call that may compile."""
    function()
    times = []
    while sum(times) < budget or len(times) < 3:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / items
