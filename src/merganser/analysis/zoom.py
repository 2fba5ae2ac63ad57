"""Rounds of simulation and training that close in on the posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from merganser.analysis.climb import Peaks
from merganser.analysis.crest import prefer_inside
from merganser.analysis.fitting import fitted
from merganser.analysis.learning import learn
from merganser.analysis.likelihoods import ExactTarget, exact_log_likelihood
from merganser.analysis.model import Model
from merganser.analysis.simulator import CountingSimulator, Simulated
from merganser.analysis.views import Views
from merganser.arrays import Host
from merganser.neural.surrogate import Architecture, History, NoiseDraws
from merganser.progress import Progress
from merganser.sampling.chains import Chains, NoSupportError
from merganser.sampling.target import evaluate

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
    simulate: CountingSimulator,
    effort: Effort,
    known: NoiseDraws | Model | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Iterator[Proposal]:
    """Train until the tempered posterior is explored, and again when the caller asks for more.

    What is `known` is the noise to learn, or a stored model, which is fitted in place of training.
    """
    chart, temperature = peaks.simulator.chart, _temperature(peaks)
    breadth = LEARNED_NOISE_BREADTH if isinstance(known, NoiseDraws) else 1.0
    first = peaks.modes.draw(Views(chart), 8 * effort.simulations, FIRST_WIDTH * breadth, rng)[0]
    simulated = _usable(simulate(prefer_inside(chart, first, effort.simulations), factors=True))
    laplace_draws = len(simulated.signal)
    hot, explored, missed, architecture = None, False, first[:0], effort.architecture
    for number in range(1, effort.max_rounds + 1):
        progress(stage := f"round {number}", 0.0)
        weights = _relevance(simulated, laplace_draws, temperature * breadth**2)
        if isinstance(known, Model):
            target = fitted(known, peaks, simulated, weights, architecture.pca_tolerance)
            history = known.history
        else:
            target, history = learn(peaks.simulator, simulated, weights, architecture, known, rng)
        progress(stage, 0.3)
        hot = (
            replace(hot, target=target)
            if hot
            else Chains.start(target, peaks.modes, effort.chains, temperature, rng)
        )
        if explored or number == effort.max_rounds:
            cold, missed = hot.at(1.0).adapt(STAGES, rng)
            yield Proposal(cold, number, history)
            if history.location.validation.min() > ROUGH_LOCATION:
                architecture = architecture.finer()
        hot, draws = hot.adapt(STAGES, rng)
        draws = np.vstack([draws, missed])

        # These draws test this network, and then train the next.
        picked = rng.choice(draws, effort.simulations, len(draws) < effort.simulations)
        emulated = evaluate(target, picked, temperature, rng)
        fresh = simulate(np.asarray(emulated.position), factors=True)
        made = np.isfinite(fresh.log_likelihood)
        error = (exact_log_likelihood(target, fresh) - emulated.log_likelihood)[made]
        fresh = _rows(fresh, made)
        # Noisy data give no likelihood to compare with, and a stored model cannot improve.
        accurate = (
            fresh.data is not None
            or isinstance(known, Model)
            or (np.ptp(np.quantile(error, [0.025, 0.975])) / 4 < ERROR_GOAL * temperature)
        )
        explored = bool(accurate and np.mean(target.reach(fresh) > 1) < OUTSIDE_GOAL)
        simulated = jax.tree.map(lambda *parts: np.concatenate(parts), simulated, fresh)


def exact_proposals(
    peaks: Peaks, effort: Effort, rng: np.random.Generator, progress: Progress
) -> Iterator[Proposal]:
    """Chains on the exact likelihood, adapted further each time."""
    progress("adapt", 0.0)
    target = ExactTarget(peaks.simulator)
    chains = Chains.start(target, peaks.modes, effort.chains, _temperature(peaks), rng)
    while True:
        chains = chains.adapt(3 * STAGES, rng)[0].at(1.0).adapt(3 * STAGES, rng)[0]
        yield Proposal(chains, 0, None)


def _usable(simulated: Simulated) -> Simulated:
    """Without the draws far outside the prior's masses and spins, or with a wild phase."""
    assert simulated.factors
    made = np.isfinite(simulated.log_likelihood)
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
    return float(np.clip(peaks.simulator.chart.snr**2 / 100, 1.3, TEMPERATURE))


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
