"""From the chains' draws to equally weighted draws of the exact posterior, and their checks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import special

from merganser.arrays import Host
from merganser.inference.checks import Check, at_least, at_most
from merganser.inference.mixing import Sampled
from merganser.inference.problem import Draws, Problem, take
from merganser.inference.resumable import Steps
from merganser.sampling.atlas import enter
from merganser.sampling.diagnostics import Convergence, convergence
from merganser.sampling.importance import efficiency, log_evidence, pareto_k, resample
from merganser.sampling.target import evaluate


@dataclass(frozen=True)
class Posterior:
    """Reweighted draws, chain after chain, and the figures that say whether to trust them.

    `log_weight`, `reach` and the `compared` reference and sampled log-likelihoods describe the
    draws before reweighting. `evaluations` counts calls of the density that the chains sampled.
    """

    chains: int
    draws: Draws
    convergence: Convergence
    log_weight: Float[Host, " rows"]
    compared: Float[Host, "2 rows"] | None
    failed_share: float
    reach: Float[Host, " rows"] | None
    divergent_share: float
    not_a_number: int
    evaluations: int
    log_bayes_factor: float
    log_bayes_factor_error: float


def reweight(problem: Problem, sampled: Sampled, steps: Steps) -> Posterior:
    """Resample the draws by exact over sampled posterior density.

    Without a reference only the prior is corrected. A draw whose simulation fails gets no weight.
    """
    steps.progress("reweight", 0.0)
    chains, run, rng = sampled.chains, sampled.thinned, steps.rng
    target, evaluations = chains.target, chains.evaluations + 2 * len(run.points)
    ours = evaluate(target, run.points, 1.0, rng)
    points, log_posterior = np.asarray(ours.position), np.asarray(ours.marginal)
    exact = problem.simulate(points, training=False)
    steps.calls += len(points) + evaluations * (target is problem.exact)
    log_weight, compared = np.asarray(exact.log_prior - ours.log_prior), None
    if (reference := problem.reference(target, exact)) is not None:
        compared = np.array([reference, ours.log_likelihood])
        log_weight += compared[0] - compared[1]
    failed = np.isnan(log_weight)
    log_weight[failed] = -np.inf
    mixtures = [tuning.mixtures[0] for tuning in chains.tunings]
    log_z, log_z_error = log_evidence(target, mixtures, points, log_posterior, log_weight, rng)

    steps.progress("reweight", 0.7)
    rows = resample(log_weight, len(points), rng)
    draws = problem.describe(take(exact, rows))
    # The sampler's own coordinates join in, because the sheets hide how well an angle mixes.
    every = np.column_stack([*draws.variables.values(), enter(target.atlas, points[rows])[0]])
    every = every[:, np.ptp(every, axis=0) > 0]
    return Posterior(
        chains=len(run.draws),
        draws=draws,
        convergence=convergence(every.reshape(*run.draws.shape[:2], -1)),
        log_weight=log_weight,
        compared=compared,
        failed_share=float(failed.mean()),
        reach=None if target is problem.exact else problem.reach(target, exact),
        divergent_share=run.divergent_share,
        not_a_number=run.not_a_number,
        evaluations=evaluations,
        log_bayes_factor=log_z,
        log_bayes_factor_error=log_z_error,
    )


def mixing_of(variables: Mapping[str, Host], chains: int) -> Convergence:
    """Of draws that are given chain after chain."""
    every = np.column_stack([x for x in variables.values() if np.ptp(x) > 0])
    return convergence(every.reshape(chains, -1, every.shape[1]))


def sampling_checks(
    posterior: Posterior, effective_samples: int, retrain: str = Problem.better_network
) -> list[Check]:
    """Of the network, if there is one, and of the chains."""
    diverging = "Too many trajectories diverged, so part of the posterior may be missing. "
    checks = [
        *_network_checks(posterior, retrain),
        *mixing_checks(posterior.convergence, effective_samples),
        at_most("divergences", posterior.divergent_share, 0.01, diverging + "Try another --seed."),
    ]
    if posterior.failed_share:
        failing = "The simulator fails inside the posterior. Mend it, or narrow [prior]."
        checks += [at_most("simulator_failures", posterior.failed_share, 0.01, failing)]
    return checks


def mixing_checks(found: Convergence, effective_samples: int) -> list[Check]:
    advice = "The chains mix too slowly. Try another --seed, or narrow [prior]."
    return [
        at_least("effective_sample_size", np.min(found[0]), effective_samples, advice),
        at_most("r_hat", np.max(found[1]), 1.01, advice),
    ]


def _network_checks(posterior: Posterior, retrain: str) -> list[Check]:
    if posterior.reach is None:
        return []
    edge = f"The posterior leans on the edge of the network's training region. {retrain}"
    outside = at_most("outside_training_region", float(np.mean(posterior.reach > 1)), 0.002, edge)
    if posterior.compared is None:
        return [outside]
    inaccurate = f"The neural likelihood is too far from the exact one. {retrain}"
    log_weight = posterior.log_weight
    shape = pareto_k(log_weight)
    # k ignores the scale of the tail: it can be high where no weight is large enough to matter.
    bounded = special.softmax(log_weight).max() * len(log_weight) < 3
    return [
        at_least("importance_efficiency", efficiency(log_weight), 0.9, inaccurate),
        Check("pareto_k", shape, 0.7, bool(shape <= 0.7 or bounded), inaccurate),
        outside,
    ]
