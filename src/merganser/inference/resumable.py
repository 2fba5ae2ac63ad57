"""The steps of an analysis, which a resumed run need not take again."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from merganser.progress import Keep, Progress, forget, silent


@dataclass
class Steps:
    """A `Keep` that also leaves the generator, and the count of `calls`, as the step left them."""

    rng: np.random.Generator
    progress: Progress = silent
    keep: Keep = forget
    #: Of the simulator.
    calls: int = 0

    def __call__[T](self, kind: Any, work: Callable[[], T], /, *given: Any) -> T:
        def with_effects() -> tuple[T, str, int]:
            return work(), json.dumps(self.rng.bit_generator.state), self.calls

        value, state, self.calls = self.keep(tuple[kind, str, int], with_effects, *given)
        self.rng.bit_generator.state = json.loads(state)
        return value
