"""The checks behind a verdict: of the sampler, of the network and of the fast likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from merganser.data.segment import Segment
from merganser.inference.posterior import Posterior
from merganser.lisa.waveform import Waveform
from merganser.neural.surrogate import NoiseDraws, Surrogate, held_out_scores
from merganser.parallel import on_threads
from merganser.sampling.importance import efficiency, pareto_k

DENSE_CHECK, DENSE_DRAWS = "dense_likelihood_error", 24


@dataclass(frozen=True)
class Check:
    """A measured value against its limit. `advice` says what a failure means and what to do."""

    name: str
    value: float
    limit: float
    passed: bool
    advice: str


def at_most(name: str, value: float, limit: float, advice: str) -> Check:
    return Check(name, float(value), limit, bool(value <= limit), advice)


def at_least(name: str, value: float, limit: float, advice: str) -> Check:
    return Check(name, float(value), limit, bool(value >= limit), advice)


def sampling_checks(posterior: Posterior, effective_samples: int) -> list[Check]:
    """The checks that another round can cure."""
    size, r_hat = posterior.convergence
    mixing = "The chains mix too slowly. Raise [sampler] effective_samples, or try another seed."
    checks = [
        at_least("effective_sample_size", np.min(size), effective_samples, mixing),
        at_most("r_hat", np.max(r_hat), 1.01, mixing),
        at_most(
            "divergences",
            posterior.divergent_share,
            0.01,
            "Too many trajectories diverged, so part of the posterior may be missing. "
            "Compare with --likelihood exact.",
        ),
    ]
    if posterior.failed_share:
        failing = (
            "The simulator fails inside the posterior. Mend it, or narrow [prior] to avoid that."
        )
        checks += [at_most("simulator_failures", posterior.failed_share, 0.01, failing)]
    if posterior.reach is None:
        return checks
    retrain = "Raise [training] simulations or max_rounds, or use --likelihood exact."
    edge = f"The posterior leans on the edge of the network's training region. {retrain}"
    checks = [
        at_most("outside_training_region", float(np.mean(posterior.reach > 1)), 0.002, edge),
        *checks,
    ]
    if not posterior.verified:
        return checks
    inaccurate = f"The neural likelihood is too far from the exact one. {retrain}"
    log_weight = posterior.log_weight
    shape = pareto_k(log_weight)
    # k ignores the scale of the tail: it can be high where no weight is large enough to matter.
    bounded = special.softmax(log_weight).max() * len(log_weight) < 3
    return [
        at_least("importance_efficiency", efficiency(log_weight), 0.9, inaccurate),
        Check("pareto_k", shape, 0.7, bool(shape <= 0.7 or bounded), inaccurate),
        *checks,
    ]


def dense_check(
    posterior: Posterior, segment: Segment, waveform: Waveform, rng: np.random.Generator
) -> Check:
    """The scatter (nat) between the fast likelihood and a dense one of the reported parameters."""
    sources = posterior.sources
    rows = rng.choice(len(posterior.log_likelihood), DENSE_DRAWS, replace=False).tolist()
    dense = on_threads(lambda row: segment.log_likelihood(sources.take(row), waveform), rows)
    return at_most(
        DENSE_CHECK,
        float(np.std(dense - posterior.log_likelihood[rows])),
        0.05,
        "The frequency nodes do not resolve this signal. Narrow [data] band, or shorten "
        "[data] before_merger.",
    )


def learned_noise_checks(
    surrogate: Surrogate, noise: NoiseDraws, rng: np.random.Generator
) -> list[Check]:
    """The flow on draws that neither training nor early stopping saw."""
    centre = np.zeros(len(surrogate.standardise.mean))
    gain, variance = held_out_scores(surrogate, noise, centre, rng)
    advice = (
        "The flow does not describe held-out noise. Give more off-source data, raise [network] "
        'flow_blocks, or set [noise] learn = "nothing".'
    )
    return [
        at_least("learned_noise_gain", gain, -0.5, advice),
        at_most("learned_noise_scale_error", abs(variance - 1), 0.2, advice),
    ]
