"""Rounds of simulation and training that close in on the posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.inference.resumable import Steps
from merganser.likelihood.exact import ExactTarget
from merganser.likelihood.simulator import Simulated
from merganser.maximize.multistart import Peaks
from merganser.maximize.profile_likelihood import prefer_inside
from merganser.neural.surrogate import Architecture, History, NoiseDraws
from merganser.parameters.coordinates import DIMENSIONS
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.sampling.chains import Chains, NoSupportError
from merganser.sampling.target import evaluate
from merganser.surrogate.adaptation import adapted
from merganser.surrogate.model import Model
from merganser.surrogate.neural_likelihood import NeuralTarget, exact_log_likelihood
from merganser.surrogate.training import learn

#: Training sets come from the posterior at this temperature, which doubles its width.
TEMPERATURE = 4.0
#: The first set is this much wider than the Laplace approximation.
FIRST_WIDTH = 2.5
#: Learned noise can pull the posterior far from the Gaussian peak, so its sets are wider still.
LEARNED_NOISE_BREADTH = 2.5
STAGES = 3
#: The first set keeps draws this far outside the prior, as a share of it, or at least so many.
MARGIN, LEAST_DRAWS = 0.002, 768
#: A phase is wild if it lies this many times further from the rest than is typical.
WILD_SWING = 20.0
#: The tempered posterior is explored when the network's error there (nat, over the temperature)
#: and the share of it outside the training region are below these.
ERROR_GOAL, OUTSIDE_GOAL = 0.4, 0.05
#: After a failed attempt, a location layer that leaves this SNR² gets a higher degree.
ROUGH_LOCATION = 0.04

type Adapted = tuple[Chains, Host]


@dataclass(frozen=True)
class Effort:
    """How much work a run may do, and what it must deliver."""

    simulations: int = 4096
    max_rounds: int = 8
    chains: int = 64
    effective_samples: int = 10_000
    architecture: Architecture = field(default_factory=Architecture)


class Proposal(NamedTuple):
    """Adapted chains, the round that made them, and how their network was trained."""

    chains: Chains
    round: int
    history: History | None


def neural_proposals(
    peaks: Peaks,
    effort: Effort,
    steps: Steps,
    noise: NoiseDraws | None = None,
    model: Model | None = None,
) -> Iterator[Proposal]:
    """Train until the tempered posterior is explored, and again when the caller asks for more.

    The flow learns any `noise`. A stored `model` is adapted in place of training.
    """
    rng, temperature = steps.rng, _temperature(peaks)
    breadth = LEARNED_NOISE_BREADTH if noise and not model else 1.0
    simulated = steps(Simulated, partial(_first_set, peaks, effort.simulations, breadth, steps))
    laplace_draws, architecture = len(simulated.signal), effort.architecture
    hot, explored, missed = None, False, np.zeros((0, DIMENSIONS))

    def train(number: int) -> tuple[NeuralTarget, History]:
        steps.progress(f"round {number}", 0.0)
        weights = _relevance(simulated, laplace_draws, temperature * breadth**2)
        if model:
            return adapted(model, peaks, simulated, weights, architecture), model.history
        return learn(peaks.simulator, simulated, weights, architecture, noise, rng)

    for number in range(1, effort.max_rounds + 1):
        target, history = steps(tuple[NeuralTarget, History], partial(train, number))
        hot = (
            replace(hot, target=target)
            if hot
            else Chains.start(target, peaks.modes, effort.chains, temperature, rng)
        )
        if explored or number == effort.max_rounds:
            cold, missed = steps(Adapted, partial(hot.at(1.0).adapt, STAGES, rng), target)
            yield Proposal(cold, number, history)
            if history.location.validation.min() > ROUGH_LOCATION:
                architecture = architecture.finer()
        test = partial(_explore, hot, missed, effort.simulations, steps)
        hot, fresh, error = steps(tuple[Chains, Simulated, float], test, target)
        # Noisy data give no likelihood to compare with, and a stored model cannot improve.
        accurate = fresh.data is not None or model or error < ERROR_GOAL * temperature
        explored = bool(accurate and np.mean(target.reach(fresh) > 1) < OUTSIDE_GOAL)
        simulated = jax.tree.map(lambda *parts: np.concatenate(parts), simulated, fresh)


def exact_proposals(peaks: Peaks, effort: Effort, steps: Steps) -> Iterator[Proposal]:
    """Chains on the exact likelihood, adapted further each time."""
    steps.progress("adapt", 0.0)
    target, rng = ExactTarget(peaks.simulator), steps.rng
    chains = Chains.start(target, peaks.modes, effort.chains, _temperature(peaks), rng)
    while True:
        chains = steps(Adapted, partial(chains.adapt, 3 * STAGES, rng), target)[0].at(1.0)
        chains = steps(Adapted, partial(chains.adapt, 3 * STAGES, rng), target)[0]
        yield Proposal(chains, 0, None)


def _first_set(peaks: Peaks, count: int, breadth: float, steps: Steps) -> Simulated:
    steps.progress("simulate", 0.0)
    coordinates = peaks.simulator.coordinates
    draws = peaks.modes.draw(
        Reparameterizations(coordinates), 8 * count, FIRST_WIDTH * breadth, steps.rng
    )[0]
    return _usable(steps.simulate(prefer_inside(coordinates, draws, count), factors=True))


def _explore(
    hot: Chains, missed: Float[Host, "rows 11"], count: int, steps: Steps
) -> tuple[Chains, Simulated, float]:
    """Simulate tempered draws. They give this network's error (nat), and then train the next."""
    hot, draws = hot.adapt(STAGES, steps.rng)
    draws = np.vstack([draws, missed])
    picked = steps.rng.choice(draws, count, len(draws) < count)
    emulated = evaluate(hot.target, picked, hot.temperature, steps.rng)
    fresh = steps.simulate(np.asarray(emulated.position), factors=True)
    made = np.isfinite(np.asarray(fresh.log_likelihood))
    if not made.any():
        raise NoSupportError("No simulation succeeded.")
    error = (exact_log_likelihood(hot.target, fresh) - emulated.log_likelihood)[made]
    return hot, _rows(fresh, made), float(np.ptp(np.quantile(error, [0.025, 0.975])) / 4)


def _usable(simulated: Simulated) -> Simulated:
    """Without the draws far outside the prior's masses and spins, or with a wild phase."""
    assert simulated.factors
    made = np.isfinite(np.asarray(simulated.log_likelihood))
    if np.count_nonzero(made) < LEAST_DRAWS / 4:
        raise NoSupportError("Almost no simulation succeeded.")
    excess = np.where(made, _excess(simulated), np.inf)
    rows = made & (excess <= max(MARGIN, np.sort(excess)[LEAST_DRAWS]))
    phase = np.asarray(simulated.factors.phase)
    swing = np.linalg.norm(phase - np.median(phase[rows], axis=0), axis=1)
    rows &= swing <= WILD_SWING * np.median(swing[rows])
    return _rows(simulated, rows)


def _rows(simulated: Simulated, rows: Host) -> Simulated:
    return jax.tree.map(lambda column: column[rows], simulated)


def _temperature(peaks: Peaks) -> float:
    """Lower for a weak source, which would otherwise melt into the prior."""
    return float(np.clip(peaks.simulator.coordinates.snr**2 / 100, 1.3, TEMPERATURE))


def _relevance(
    simulated: Simulated, laplace_draws: int, temperature: float
) -> Float[Host, " rows"]:
    """Regression weights that fall away once a signal fits worse than tempered draws do.

    They fall more slowly for the chains' draws. A place that only the network likes must be learned
    too, or chains would return to it.
    """
    fit = np.asarray(simulated.log_likelihood)
    deficit = (fit.max() - fit) / (10 * temperature)
    visited = np.arange(len(fit)) >= laplace_draws
    weights = np.hypot(1, deficit) ** -4.0 + 0.2 * visited * np.hypot(1, deficit / 3) ** -4.0
    # Draws from outside the prior only stand in until the chains have given enough from inside.
    return weights * (_excess(simulated) <= MARGIN) if visited.any() else weights


def _excess(simulated: Simulated) -> Float[Host, " rows"]:
    """How far each draw lies outside the prior's masses and spins."""
    return np.asarray(simulated.excess)[:, :4].max(axis=1)
