"""Running chains, and judging how much longer they must run."""

import math
from typing import NamedTuple, Self

import numpy as np

from merganser.inference.checks import Check, at_most
from merganser.sampling.atlas import enter
from merganser.sampling.chains import DRAWS_PER_BLOCK, Chains, Run
from merganser.sampling.diagnostics import convergence

#: Draws for each effective sample asked for, and the fewest that show whether a chain has mixed.
OVERSAMPLING, LEAST_DRAWS = 2, 128
#: Chains run until they beat the checks by this much, for reweighting will cost a little.
MARGIN, R_HAT_GOAL = 1.25, 0.007
#: Chains should adapt further if they need so many times a first run, and a third as many
#: times the present one.
SLOW = 12.0
#: A length counts at most so many kept draws, so that asking for more does not use it up.
MOST_COUNTED = 512


class Sampled(NamedTuple):
    """Chains, their run so far, and how many times longer that should be.

    Every draw that is kept costs a waveform, so a run of any length is thinned to `each` a chain.
    """

    chains: Chains
    run: Run
    each: int
    shortfall: float

    @classmethod
    def start(cls, chains: Chains, effective_samples: int, rng: np.random.Generator) -> Self:
        each = -(-OVERSAMPLING * effective_samples // len(chains.positions))
        each = max(LEAST_DRAWS, each + -each % DRAWS_PER_BLOCK)
        return cls(*chains.run(each, rng), each, math.inf)._judged(effective_samples)

    def longer(self, effective_samples: int, most: int, rng: np.random.Generator) -> Self:
        """Up to twice as long, and to a `length` of `most`."""
        wanted = math.ceil(self.thinning * np.fmin(1.1 * self.shortfall, 2))
        goal = min(wanted, math.ceil(most * self.thinning / self.length))
        chains, more = self.chains.run((goal - self.thinning) * self.each, rng)
        longer = self._replace(chains=chains, run=self.run.followed_by(more))
        return longer._judged(effective_samples)

    @property
    def thinning(self) -> int:
        return self.run.draws.shape[1] // self.each

    @property
    def length(self) -> int:
        """The transitions of each chain."""
        return self.thinning * min(self.each, MOST_COUNTED)

    @property
    def thinned(self) -> Run:
        return self.run._replace(draws=self.run.draws[:, self.thinning - 1 :: self.thinning])

    def goals(self, adaptations: int) -> list[Check]:
        """Each further adaptation waits for a run four times as long, which has more to show it."""
        slow = at_most("slow_mixing", self.shortfall, SLOW / min(self.thinning, 3))
        due = self.thinning >= 4 ** (adaptations - 1)
        return [*[slow] * due, at_most("shortfall", self.shortfall, 1)]

    def _judged(self, effective_samples: int) -> Self:
        run, atlas = self.thinned, self.chains.target.atlas
        first, second = (enter(atlas, run.points, number)[0] for number in (0, 1))
        points = np.hstack([first, second[:, (first != second).any(axis=0)]])
        size, r_hat = convergence(points.reshape(*run.draws.shape[:2], -1))
        shortfall = max(MARGIN * effective_samples / size.min(), (r_hat.max() - 1) / R_HAT_GOAL)
        return self._replace(shortfall=float(shortfall))
