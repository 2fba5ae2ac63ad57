"""The steps of an analysis, which a resumed run need not take again."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from merganser.likelihood.simulator import CountingSimulator
from merganser.progress import Keep, Progress, forget, silent


@dataclass(frozen=True)
class Steps:
    """A `Keep` that also leaves the generator, and the simulator's count, as the step left them."""

    simulate: CountingSimulator
    rng: np.random.Generator
    progress: Progress = silent
    keep: Keep = forget

    def __call__[T](self, kind: Any, work: Callable[[], T], /, *given: Any) -> T:
        def with_effects() -> tuple[T, str, int]:
            return work(), json.dumps(self.rng.bit_generator.state), self.simulate.calls

        value, state, self.simulate.calls = self.keep(tuple[kind, str, int], with_effects, *given)
        self.rng.bit_generator.state = json.loads(state)
        return value
