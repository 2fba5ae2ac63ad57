"""Rounds of simulation and training that close in on the posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from merganser.analysis.climb import Peaks, prefer_inside
from merganser.analysis.likelihoods import (
    ExactTarget,
    NeuralTarget,
    exact_log_likelihood,
    training_set,
)
from merganser.analysis.simulator import CountingSimulator, Simulated
from merganser.arrays import Array, Host
from merganser.neural.surrogate import Architecture, History, NoiseDraws, fit_surrogate
from merganser.progress import Progress
from merganser.sampling.chains import Chains
from merganser.sampling.target import Target, evaluate

#: Training sets come from the posterior at this temperature, which doubles its width.
TEMPERATURE = 4.0
#: The first set is this much wider than the Laplace approximation.
FIRST_WIDTH = 2.5
#: Learned noise can pull the posterior far from the Gaussian peak, so its sets are wider still.
LEARNED_NOISE_BREADTH = 2.5
STAGES = 4
TRIAL_DRAWS = 512
#: A network is ready when its errors (nat) on the posterior and the tempered one are below these.
ERROR_GOAL, TEMPERED_ERROR_GOAL = 0.1, 0.5


@dataclass(frozen=True)
class Effort:
    """How much work a run may do, and what it must deliver."""

    simulations: int = 4096
    max_rounds: int = 8
    chains: int = 128
    effective_samples: int = 10_000
    architecture: Architecture = field(default_factory=Architecture)


class Proposal(NamedTuple):
    """Adapted chains, the round that made them, and how their network was trained."""

    chains: Chains
    round: int
    history: History | None


def neural_proposals(
    peaks: Peaks,
    simulate: CountingSimulator,
    effort: Effort,
    noise: NoiseDraws | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Iterator[Proposal]:
    """Train until the network is ready, and again each time the caller asks for a better one."""
    simulator = peaks.simulator
    breadth = LEARNED_NOISE_BREADTH if noise else 1.0
    first = peaks.modes.widened(FIRST_WIDTH * breadth).draw(8 * effort.simulations, rng)
    simulated = simulate(prefer_inside(simulator.chart, first, effort.simulations))
    for number in range(1, effort.max_rounds + 1):
        stage = f"round {number}"
        progress(stage, 0.0)
        surrogate, history = fit_surrogate(
            training_set(simulated), _relevance(simulated, breadth), effort.architecture, rng, noise
        )
        target = NeuralTarget.given(
            np.asarray(simulator.data), simulator.chart, surrogate, bool(noise)
        )
        progress(stage, 0.4)
        chains, wide, narrow = _explore(target, peaks, effort, STAGES + number - 1, rng)
        progress(stage, 0.8)

        # These draws test this network, and then train the next.
        trials = _pick(wide, effort.simulations, rng), _pick(narrow, TRIAL_DRAWS, rng)
        exact = [simulate(positions) for positions in trials]
        wide_error, error = (_error(target, *pair) for pair in zip(trials, exact, strict=True))
        if (error < ERROR_GOAL and wide_error < TEMPERED_ERROR_GOAL) or number == effort.max_rounds:
            yield Proposal(chains, number, history)
        simulated = jax.tree.map(lambda *parts: np.concatenate(parts), simulated, *exact)


def exact_proposals(
    peaks: Peaks, effort: Effort, rng: np.random.Generator, progress: Progress
) -> Iterator[Proposal]:
    """Chains on the exact likelihood, adapted for longer each time."""
    for number in range(1, effort.max_rounds + 1):
        progress(f"round {number}", 0.0)
        chains, _, _ = _explore(
            ExactTarget(peaks.simulator), peaks, effort, 2 * STAGES * number, rng
        )
        yield Proposal(chains, number, None)


def _explore(
    target: Target, peaks: Peaks, effort: Effort, stages: int, rng: np.random.Generator
) -> tuple[Chains, Host, Host]:
    """Chains adapted to the posterior, with draws from the tempered one and from the posterior."""
    chains = Chains.start(target, peaks.modes, effort.chains, TEMPERATURE, rng)
    chains, wide = chains.adapt(stages, TEMPERATURE, rng)
    chains, narrow = chains.adapt(stages, 1.0, rng)
    return chains, wide, narrow


def _relevance(simulated: Simulated, breadth: float) -> Float[Host, " rows"]:
    """Regression weights that fall away once a signal fits worse than tempered draws do."""
    deficit = np.max(simulated.log_likelihood) - np.asarray(simulated.log_likelihood)
    return (1 / np.hypot(1, deficit / (10 * TEMPERATURE * breadth**2))) ** 4


def _pick(points: Float[Array, "rows 11"], count: int, rng: np.random.Generator) -> Host:
    return rng.choice(np.asarray(points), min(count, len(points)), replace=False)


def _error(target: Target, positions: Float[Host, "rows 11"], exact: Simulated) -> float:
    emulated = evaluate(target, positions).log_likelihood
    return float(np.std(exact_log_likelihood(target, exact) - emulated))
