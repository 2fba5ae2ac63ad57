"""Importance weights: their quality, resampling by them, and the evidence."""

from collections.abc import Sequence

import blackjax
import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import special

from merganser.arrays import Host
from merganser.sampling.atlas import PARAMETERIZATIONS, enter, leave
from merganser.sampling.mixture import Mixture
from merganser.sampling.target import Target, evaluate

GROUPS = 16


def efficiency(log_weight: Float[Host, " rows"]) -> float:
    """The effective share of the draws, (Σw)² / (N Σw²)."""
    return float(1 / (len(log_weight) * (special.softmax(log_weight) ** 2).sum()))


_psis = jax.jit(blackjax.diagnostics.psis_weights)


def pareto_k(log_weight: Float[Host, " rows"]) -> float:
    """The shape of the weights' upper tail (arXiv:1507.02646). Above 0.7 they are unreliable."""
    return float(_psis(log_weight)[1])


def resample(
    log_weight: Float[Host, " rows"], count: int, rng: np.random.Generator
) -> Int[Host, " count"]:
    """Systematic resampling. The rows stay in order, so chains keep their autocorrelation."""
    cumulative = np.cumsum(special.softmax(log_weight))
    return np.searchsorted(cumulative / cumulative[-1], (np.arange(count) + rng.random()) / count)


def log_evidence(
    target: Target,
    mixtures: Sequence[Mixture],
    positions: Float[Host, "rows n"],
    log_posterior: Float[Host, " rows"],
    log_weight: Float[Host, " rows"],
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The log of ∫ prior × likelihood × weight, and its standard error.

    Bridge sampling (Meng and Wong 1996) joins posterior draws, given chain after chain with their
    `marginal` log-density, to fresh draws from the mixture that follows them best, of one for
    each parameterization. The error is the scatter between groups of chains.
    """

    def log_ratio(parameterization: int) -> Float[Host, " rows"]:
        points, turns = enter(target.atlas, positions, parameterization)
        log_volume = leave(target.atlas, points, turns, parameterization)[1]
        return log_posterior + log_volume - mixtures[parameterization].log_prob(points)

    parameterization, from_chains = min(
        enumerate(map(log_ratio, range(PARAMETERIZATIONS))), key=lambda x: np.median(x[1])
    )
    fresh = mixtures[parameterization].draw(len(positions), rng)
    placed, log_volume = leave(target.atlas, fresh, np.zeros(len(fresh)), parameterization)
    from_mixture = np.asarray(evaluate(target, placed).marginal) + log_volume
    from_mixture -= mixtures[parameterization].log_prob(fresh)
    from_mixture[np.isnan(from_mixture)] = -np.inf

    def estimate(rows: Int[Host, " picked"]) -> float:
        log_z = np.median(from_chains[rows])
        for _ in range(20):
            above = special.expit(from_mixture[rows] - log_z).mean()
            log_z += np.log(above / special.expit(log_z - from_chains[rows]).mean())
        return float(log_z + special.logsumexp(log_weight[rows]) - np.log(len(rows)))

    every = np.arange(len(positions))
    parts = [estimate(rows) for rows in np.array_split(every, GROUPS)]
    return estimate(every), float(np.std(parts, ddof=1) / np.sqrt(GROUPS))
