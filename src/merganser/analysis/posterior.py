"""From adapted chains to equally weighted draws of the exact posterior."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float, Int

from merganser.analysis.chart import sky_mode
from merganser.analysis.climb import Peaks
from merganser.analysis.likelihoods import NeuralTarget, exact_log_likelihood
from merganser.analysis.simulator import CountingSimulator
from merganser.arrays import Host
from merganser.lisa.frames import Angles, to_constellation
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source, Values, unfold_symmetries
from merganser.progress import Progress
from merganser.runtime import in_batches
from merganser.sampling.chains import Chains, Run
from merganser.sampling.diagnostics import Convergence, convergence
from merganser.sampling.importance import log_evidence, resample
from merganser.sampling.target import evaluate

#: Draws for each effective sample asked for, and the least share of them that must be effective.
OVERSAMPLING, INDEPENDENCE = 2, 0.75
MAX_THINNING = 32


@dataclass(frozen=True)
class Posterior:
    """Reweighted draws, chain after chain, and the figures that say whether to trust them.

    `log_weight` and `reach` describe the draws before reweighting. `evaluations` counts calls of
    the density that the chains sampled.
    """

    chains: int
    sources: Source
    variables: dict[str, Float[Host, " rows"]]
    log_likelihood: Float[Host, " rows"]
    snr: Float[Host, " rows"]
    sky_mode: Int[Host, " rows"]
    convergence: Convergence
    log_weight: Float[Host, " rows"]
    reach: Float[Host, " rows"] | None
    divergent_share: float
    not_a_number: int
    evaluations: int
    log_bayes_factor: float
    log_bayes_factor_error: float


def draw_posterior(
    chains: Chains,
    peaks: Peaks,
    simulate: CountingSimulator,
    effective_samples: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Posterior:
    """Run the chains, and resample their draws by exact over sampled posterior density."""
    progress("sample", 0.0)
    chains, run = _independent_draws(chains, OVERSAMPLING * effective_samples, rng)
    progress("reweight", 0.0)
    target, points = chains.target, run.points
    exact = simulate(points)
    log_posterior = np.asarray(evaluate(target, points).tempered(1.0))
    log_weight = np.asarray(exact.log_prior + exact_log_likelihood(target, exact) - log_posterior)
    log_z = log_evidence(target, chains.tuning.mixture, points, log_posterior, log_weight, rng)

    progress("reweight", 0.7)
    rows = resample(log_weight, len(points), rng)
    sources = unfold_symmetries(exact.source.take(rows), rng)
    variables = _variables(sources, peaks.simulator.orbit)
    # The coordinates join in because unfolding hides how well the chains mix in phase.
    every = np.column_stack([*variables.values(), points[rows]])
    return Posterior(
        chains=len(run.draws),
        sources=sources,
        variables=variables,
        log_likelihood=np.asarray(exact.log_likelihood[rows]),
        snr=np.linalg.norm(exact.signal, axis=1)[rows],
        sky_mode=sky_mode(points[rows], peaks.modes.mean[0]),
        convergence=convergence(every.reshape(*run.draws.shape[:2], -1)),
        log_weight=log_weight,
        reach=target.reach(np.asarray(exact.features))
        if isinstance(target, NeuralTarget)
        else None,
        divergent_share=run.divergent_share,
        not_a_number=run.not_a_number,
        evaluations=chains.evaluations + 2 * len(points),
        log_bayes_factor=log_z[0],
        log_bayes_factor_error=log_z[1],
    )


def _independent_draws(chains: Chains, count: int, rng: np.random.Generator) -> tuple[Chains, Run]:
    """Thin until the draws are nearly independent, since each will cost a waveform."""
    thinning, each = 1, max(128, -(-count // len(chains.positions)))
    while True:
        chains, run = chains.run(each, thinning, rng)
        size, r_hat = convergence(run.draws)
        share = np.min(size) / len(run.points)
        if (share >= INDEPENDENCE and np.max(r_hat) < 1.007) or thinning == MAX_THINNING:
            return chains, run
        if thinning >= 4:
            chains = chains.refitted(run.points, rng)
        thinning = int(np.fmin(thinning * np.clip(1.3 / share, 2, 4), MAX_THINNING))


def _variables(sources: Source, orbit: Orbit) -> dict[str, Host]:
    time, angles = in_batches(lambda rows: _in_constellation(rows, orbit), sources, size=4096)
    mass, *others = sources._asdict().items()
    masses = [("mass_1", sources.binary.mass_1), ("mass_2", sources.binary.mass_2)]
    local = [
        (f"constellation_{name}", x) for name, x in (("time", time), *angles._asdict().items())
    ]
    return {name: np.asarray(values) for name, values in (mass, *masses, *others, *local)}


@jax.jit
def _in_constellation(sources: Source, orbit: Orbit) -> tuple[Values, Angles]:
    return jax.vmap(to_constellation, (0, None))(sources, orbit)
