"""From adapted chains to equally weighted draws of the exact posterior."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float, Int

from merganser.arrays import Host
from merganser.likelihood.simulator import CountingSimulator
from merganser.lisa.cosmology import redshift
from merganser.lisa.frames import Angles, to_constellation
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source, Values
from merganser.parameters.coordinates import SIZE
from merganser.progress import Progress
from merganser.runtime import in_batches
from merganser.sampling.atlas import enter
from merganser.sampling.chains import DRAWS_PER_BLOCK, Chains, Run
from merganser.sampling.diagnostics import Convergence, convergence
from merganser.sampling.importance import log_evidence, resample
from merganser.sampling.target import evaluate
from merganser.surrogate.neural_likelihood import NeuralTarget, exact_log_likelihood

#: Draws for each effective sample asked for, and the fewest that show whether a chain has mixed.
OVERSAMPLING, LEAST_DRAWS = 2, 128
#: Chains run until they beat the checks by this much, for reweighting will cost a little.
MARGIN, R_HAT_GOAL = 1.25, 0.007
#: A first run that falls short by this factor is dropped, and the chains adapt further.
SLOW, MOST_RETUNINGS = 12.0, 3
#: Chains stop at this length, or early if they would need so many times as long.
MOST_TRANSITIONS, HOPELESS = 20_000, 5.0


@dataclass(frozen=True)
class Posterior:
    """Reweighted draws, chain after chain, and the figures that say whether to trust them.

    `log_weight`, `reach` and the `compared` exact and sampled log-likelihoods describe the draws
    before reweighting. `evaluations` counts calls of the density that the chains sampled. They are
    not `finished` if their length ran out.
    """

    chains: int
    sources: Source
    variables: dict[str, Float[Host, " rows"]]
    log_likelihood: Float[Host, " rows"]
    snr: Float[Host, " rows"]
    sky_mode: Int[Host, " rows"]
    convergence: Convergence
    log_weight: Float[Host, " rows"]
    finished: bool
    compared: Float[Host, "2 rows"] | None
    failed_share: float
    reach: Float[Host, " rows"] | None
    divergent_share: float
    not_a_number: int
    evaluations: int
    log_bayes_factor: float
    log_bayes_factor_error: float

    @property
    def verified(self) -> bool:
        return self.compared is not None


def draw_posterior(
    chains: Chains,
    simulate: CountingSimulator,
    effective_samples: int,
    rng: np.random.Generator,
    progress: Progress,
    verify: bool = True,
) -> Posterior:
    """Run the chains, and resample their draws by exact over sampled posterior density.

    Without `verify` only the prior is corrected. A draw whose simulation fails gets no weight.
    """
    progress("sample", 0.0)
    chains, run, finished = _independent_draws(chains, effective_samples, rng)
    progress("reweight", 0.0)
    target = chains.target
    sampled = evaluate(target, run.points, 1.0, rng)
    points, log_posterior = np.asarray(sampled.position), np.asarray(sampled.marginal)
    exact = simulate(points)
    log_weight, compared = np.asarray(exact.log_prior - sampled.log_prior), None
    if verify:
        compared = np.array([exact_log_likelihood(target, exact), sampled.log_likelihood])
        log_weight += compared[0] - compared[1]
    failed = np.isnan(log_weight)
    log_weight[failed] = -np.inf
    mixtures = [tuning.mixtures[0] for tuning in chains.tunings]
    log_z = log_evidence(target, mixtures, points, log_posterior, log_weight, rng)

    progress("reweight", 0.7)
    rows = resample(log_weight, len(points), rng)
    sources, log_likelihood = exact.located.source.take(rows), exact.log_likelihood[rows]
    variables = _variables(sources, simulate.simulator.orbit)
    # The sampler's own coordinates join in, because the four sheets hide how well the phase mixes.
    every = np.column_stack([*variables.values(), enter(target.atlas, points[rows])[0]])
    every = every[:, np.ptp(every, axis=0) > 0]
    return Posterior(
        chains=len(run.draws),
        sources=sources,
        variables=variables,
        log_likelihood=np.asarray(log_likelihood),
        snr=np.sqrt(np.vecdot(exact.signal, exact.signal))[rows],
        sky_mode=sky_modes(variables, int(log_likelihood.argmax())),
        convergence=convergence(every.reshape(*run.draws.shape[:2], -1)),
        log_weight=log_weight,
        finished=finished,
        compared=compared,
        failed_share=float(failed.mean()),
        reach=target.reach(exact) if isinstance(target, NeuralTarget) else None,
        divergent_share=run.divergent_share,
        not_a_number=run.not_a_number,
        evaluations=chains.evaluations + 2 * len(points),
        log_bayes_factor=log_z[0],
        log_bayes_factor_error=log_z[1],
    )


def sky_modes(variables: Mapping[str, Host], reference: int) -> Int[Host, " rows"]:
    """Quarter turns from the reference row, plus 4 on the other side of the constellation."""
    longitude, latitude = variables["constellation_longitude"], variables["constellation_latitude"]
    quarter = np.round((longitude - longitude[reference]) / (np.pi / 2)) % 4
    return np.asarray(quarter + 4 * (latitude * latitude[reference] < 0), int)


def _independent_draws(
    chains: Chains, effective_samples: int, rng: np.random.Generator
) -> tuple[Chains, Run, bool]:
    """Run ever longer, and thin to a fixed number of draws, since each will cost a waveform."""
    each = -(-OVERSAMPLING * effective_samples // len(chains.positions))
    each = max(LEAST_DRAWS, each + -each % DRAWS_PER_BLOCK)

    def thin(run: Run) -> tuple[Run, float]:
        """The draws to keep, and how many times longer the run should be."""
        step = run.draws.shape[1] // each
        thinned = run._replace(draws=run.draws[:, step - 1 :: step])
        first, second = (
            enter(chains.target.atlas, thinned.points, parameterization)[0]
            for parameterization in (0, 1)
        )
        points = np.hstack([first, second[:, SIZE:]])
        size, r_hat = convergence(points.reshape(*thinned.draws.shape[:2], -1))
        shortfall = max(MARGIN * effective_samples / size.min(), (r_hat.max() - 1) / R_HAT_GOAL)
        return thinned, float(shortfall)

    for retunings in range(MOST_RETUNINGS + 1):
        chains, run = chains.run(each, rng)
        thinned, shortfall = thin(run)
        if not shortfall > SLOW or retunings == MOST_RETUNINGS:
            break
        chains = chains.adapt(2, rng, effort=2)[0]
    most = MOST_TRANSITIONS // min(each, 512)
    while not shortfall <= 1 and (thinning := run.draws.shape[1] // each) < most:
        if thinning > most / 8 and not thinning * shortfall < HOPELESS * most:
            break
        goal = min(math.ceil(thinning * np.fmin(1.1 * shortfall, 2)), most)
        chains, more = chains.run((goal - thinning) * each, rng)
        thinned, shortfall = thin(run := run.followed_by(more))
    return chains, thinned, shortfall <= 1


def _variables(sources: Source, orbit: Orbit) -> dict[str, Host]:
    time, angles = in_batches(lambda rows: _in_constellation(rows, orbit), sources, size=4096)
    mass, *others = sources._asdict().items()
    masses = [("mass_1", sources.binary.mass_1), ("mass_2", sources.binary.mass_2)]
    z = redshift(sources.luminosity_distance)
    others += [("redshift", z), *((f"{name}_source", x / (1 + z)) for name, x in (mass, *masses))]
    local = [
        (f"constellation_{name}", x) for name, x in (("time", time), *angles._asdict().items())
    ]
    return {name: np.asarray(values) for name, values in (mass, *masses, *others, *local)}


@jax.jit
def _in_constellation(sources: Source, orbit: Orbit) -> tuple[Values, Angles]:
    return jax.vmap(to_constellation, (0, None))(sources, orbit)
