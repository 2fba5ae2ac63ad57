"""Rounds of simulation and training that close in on the posterior."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.inference.checks import Check, at_least, at_most
from merganser.inference.problem import Effort, Problem, Simulations, take
from merganser.inference.resumable import Steps
from merganser.neural.surrogate import History
from merganser.sampling.chains import Chains, NoSupportError
from merganser.sampling.target import Target, evaluate

#: Training sets come from the posterior at this temperature, which doubles its width.
TEMPERATURE = 4.0
#: The first set is this much wider than the Laplace approximation.
FIRST_WIDTH = 2.5
#: Chains adapt in so many stages, or in three times as many without gradients.
STAGES = 3
#: A draw counts as inside the prior this far beyond it, as a share of its range.
MARGIN = 0.002
#: The tempered posterior is explored when the network's error there (nat, over the temperature)
#: and the share of it outside the training region are below these.
ERROR_GOAL, OUTSIDE_GOAL = 0.4, 0.05
#: A location layer that leaves this SNR² would gain from a higher degree.
ROUGH_LOCATION = 0.04
FAILING = "Almost no simulation succeeded. Mend the simulator, or narrow [prior] to where it works."


class Round(NamedTuple):
    """Tempered chains on this round's target, and the goals that say whether to take another.

    The first `laplace_draws` of the simulations so far are from the Laplace approximation. The
    exact likelihood needs none, and its rounds do not count.
    """

    hot: Chains
    goals: list[Check]
    number: int = 0
    history: History | None = None
    simulated: Any = None
    laplace_draws: int = 0


def neural_round(
    problem: Problem,
    before: Round | None,
    missed: Float[Host, "rows n"] | None,
    effort: Effort,
    steps: Steps,
) -> Round:
    """Test the last network on fresh simulations, and train the next on all so far.

    The fresh ones are from its tempered posterior, and from where a failed attempt went: `missed`.
    """
    number, temperature = before.number + 1 if before else 1, _temperature(problem)
    if before:
        test = partial(_explore, problem, before, missed, effort.simulations, steps)
        kind = tuple[Chains, problem.simulated_kind, list[Check]]  # type: ignore[name-defined]
        hot, fresh, goals = steps(kind, test, before.hot.target)
        simulated = jax.tree.map(lambda *parts: np.concatenate(parts), before.simulated, fresh)
        laplace_draws = before.laplace_draws
    else:
        first = partial(_first_set, problem, effort.simulations, steps)
        simulated, goals = steps(problem.simulated_kind, first), [at_least("tempered_tests", 0, 1)]
        laplace_draws = len(simulated.signal)

    def train() -> tuple[Target, History]:
        steps.progress(f"round {number}", 0.5 * bool(before))
        weights = _relevance(problem, simulated, laplace_draws)
        return problem.learn(simulated, weights, effort.architecture, steps.rng)

    target, history = steps(tuple[problem.learned_kind, History], train)  # type: ignore[name-defined]
    if before:
        hot = replace(hot, target=target)
    else:
        hot = Chains.start(target, problem.modes, effort.chains, temperature, steps.rng)
    if problem.improves:
        goals += [at_most("location_residual", history.location.validation.min(), ROUGH_LOCATION)]
    return Round(hot, goals, number, history, simulated, laplace_draws)


def exact_round(problem: Problem, before: Round | None, effort: Effort, steps: Steps) -> Round:
    """With no network to train, the chains only explore the tempered posterior."""
    start = problem.exact, problem.modes, effort.chains, _temperature(problem), steps.rng
    return Round(adapted(before.hot if before else Chains.start(*start), steps)[0], [])


def adapted(
    chains: Chains, steps: Steps, seen: Float[Host, "earlier n"] | None = None
) -> tuple[Chains, Float[Host, "rows n"]]:
    """`Chains.adapt`, as a step. After a run that was too slow, it has `seen` that run's draws."""

    def work() -> tuple[Chains, Host]:
        steps.progress("adapt", 0.0)
        if seen is not None:
            return chains.adapt(2, steps.rng, 2, seen)
        return chains.adapt(STAGES if chains.target.differentiable else 3 * STAGES, steps.rng)

    return steps(tuple[Chains, Host], work, chains.target)


def _first_set(problem: Problem, count: int, steps: Steps) -> Simulations:
    steps.progress("simulate", 0.0)
    steps.calls += count
    return problem.first_set(count, FIRST_WIDTH * problem.breadth, steps.rng)


def _explore(
    problem: Problem, before: Round, missed: Float[Host, "rows n"] | None, count: int, steps: Steps
) -> tuple[Chains, Simulations, list[Check]]:
    steps.progress(f"round {before.number + 1}", 0.0)
    hot, draws = before.hot.adapt(STAGES, steps.rng)
    draws = draws if missed is None else np.vstack([draws, missed])
    picked = steps.rng.choice(draws, count, len(draws) < count)
    learned = evaluate(hot.target, picked, hot.temperature, steps.rng)
    fresh = problem.simulate(np.asarray(learned.position), training=True)
    steps.calls += count
    if not (made := np.isfinite(fresh.log_likelihood)).any():
        raise NoSupportError(FAILING)
    fresh = take(fresh, made)
    outside = float(np.mean(problem.reach(hot.target, fresh) > 1))
    goals = [at_most("tempered_outside", outside, OUTSIDE_GOAL)]
    if problem.improves:
        error = problem.reference(hot.target, fresh) - np.asarray(learned.log_likelihood)[made]
        spread = np.ptp(np.quantile(error, [0.025, 0.975])) / 4
        goals += [at_most("tempered_error", spread / hot.temperature, ERROR_GOAL)]
    return hot, fresh, goals


def _temperature(problem: Problem) -> float:
    """Lower for a weak source, which would otherwise melt into the prior."""
    return float(np.clip(problem.snr**2 / 100, 1.3, TEMPERATURE))


def _relevance(
    problem: Problem, simulated: Simulations, laplace_draws: int
) -> Float[Host, " rows"]:
    """Regression weights that fall away once a signal fits worse than tempered draws do.

    They fall more slowly for the chains' draws. A place that only the network likes must be learned
    too, or chains would return to it.
    """
    fit = np.asarray(simulated.log_likelihood)
    deficit = (fit.max() - fit) / (10 * (_temperature(problem) * problem.breadth**2))
    visited = np.arange(len(fit)) >= laplace_draws
    weights = np.hypot(1, deficit) ** -4.0 + 0.2 * visited * np.hypot(1, deficit / 3) ** -4.0
    # Draws from outside the prior only stand in until the chains have given enough from inside.
    inside = problem.prior.intrinsic_excess(simulated.excess) <= MARGIN
    return weights * inside if visited.any() else weights
