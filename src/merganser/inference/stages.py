"""The stages from a best fit to a verified posterior. Each ends with its checks.

A stage that runs again builds on what it made before, and drops what the later stages made.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from merganser.arrays import Host
from merganser.inference.checks import Check, failures
from merganser.inference.mixing import Sampled
from merganser.inference.posterior import Posterior, reweight, sampling_checks
from merganser.inference.problem import Effort, Problem
from merganser.inference.remedies import Budget
from merganser.inference.resumable import Steps
from merganser.inference.sequential_rounds import Round, adapted, exact_round, neural_round
from merganser.neural.surrogate import History
from merganser.sampling.chains import Chains
from merganser.sampling.target import Target

#: A further round also simulates among so many of the draws with the highest weights.
HEAVIEST = 1024


class Attempt[P: Problem](NamedTuple):
    """A posterior with all its checks, and the problem and the target that it is of."""

    posterior: Posterior
    checks: list[Check]
    problem: P
    target: Target
    history: History | None

    @property
    def merit(self) -> tuple[int, float]:
        size = np.nan_to_num(np.min(self.posterior.convergence.effective_sample_size))
        return -len(failures(self.checks)), float(size)


class Stages[P: Problem]:
    """What the stages have made so far, and how much of each limit of the budget is `spent`."""

    problem: P
    best: Attempt[P] | None = None
    _round: Round | None = None
    _missed: Host | None = None
    _chains: Chains | None = None
    _sampled: Sampled | None = None

    def __init__(
        self, find: Callable[[Effort, Steps], P], effort: Effort, budget: Budget, steps: Steps
    ) -> None:
        self._find, self.effort, self._budget, self._steps = find, effort, budget, steps
        self.spent: Counter[str] = Counter()

    def fit(self) -> list[Check]:
        """Find every peak of the likelihood."""
        self._steps.progress("fit", 0.0)
        self._round = self._missed = None
        self.problem = self._find(self.effort, self._steps)
        self.spent = Counter(fineness=self.effort.fineness)
        return self.problem.checks + self.problem.goals

    def learn(self) -> list[Check]:
        """Simulate around the posterior, and train the likelihood."""
        problem, effort, steps = self.problem, self.effort, self._steps
        if effort.likelihood == "exact":
            self._round = exact_round(problem, self._round, effort, steps)
        else:
            self._round = neural_round(problem, self._round, self._missed, effort, steps)
        self._chains, self.spent["adaptations"] = None, 0
        self.spent["rounds"] = self._round.number
        self.spent["location_degree"] = effort.architecture.location_degree
        return self._round.goals

    def adapt(self) -> list[Check]:
        """Tune the chains to the posterior."""
        assert self._round
        if self._chains and self._sampled:
            self._chains = adapted(self._chains, self._steps, self._sampled.run.points)[0]
        else:
            self._chains, self._missed = adapted(self._round.hot.at(1.0), self._steps)
        self._sampled = None
        self.spent["adaptations"] += 1
        return []

    def sample(self) -> list[Check]:
        """Run the chains, with their tuning fixed."""
        assert self._chains
        chains, before, size = self._chains, self._sampled, self.effort.effective_samples
        steps, most = self._steps, self._budget.chain_length

        def run() -> Sampled:
            steps.progress("sample", 0.0)
            if before:
                return before.longer(size, most, steps.rng)
            return Sampled.start(chains, size, steps.rng)

        sampled = self._sampled = steps(Sampled, run, chains.target)
        self._chains, self.spent["chain_length"] = sampled.chains, sampled.length
        # A short run says little of the length that is needed.
        needed = sampled.length * np.fmin(sampled.shortfall, 1e9) * (sampled.length > most / 8)
        self.spent["hopeless_length"] = int(needed)
        return sampled.goals(self.spent["adaptations"])

    def verify(self) -> list[Check]:
        """Reweight the draws by the exact likelihood, and check them."""
        assert self._round and self._sampled
        problem, sampled, steps = self.problem, self._sampled, self._steps
        posterior = steps(Posterior, lambda: reweight(problem, sampled, steps))
        steps.progress("check", 0.0)
        heaviest = sampled.thinned.points[np.argsort(-posterior.log_weight)[:HEAVIEST]]
        self._missed = np.vstack([heaviest, *([] if self._missed is None else [self._missed])])
        target, history = sampled.chains.target, self._round.history
        checks = sampling_checks(posterior, self.effort.effective_samples, problem.better_network)
        checks += problem.verify(target, posterior.draws, steps)
        attempt = Attempt(posterior, checks + problem.checks, problem, target, history)
        self.best = max(attempt, self.best or attempt, key=lambda each: each.merit)
        self.spent.update(attempts=1, unmixed_attempts=int(not sampled.shortfall <= 1))
        return checks
