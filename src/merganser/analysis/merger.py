"""The analysis of one merger, from its best fit to its verdict."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from merganser.analysis.checks import (
    DENSE_CHECK,
    DENSE_DRAWS,
    Check,
    at_least,
    dense_check,
    learned_noise_checks,
    sampling_checks,
)
from merganser.analysis.climb import Fit, Peaks, climb
from merganser.analysis.learned_noise import NoiseSource, slack_around
from merganser.analysis.likelihoods import NeuralTarget
from merganser.analysis.posterior import Posterior, draw_posterior
from merganser.analysis.prior import Prior
from merganser.analysis.residual import residual_checks
from merganser.analysis.simulator import CountingSimulator, Simulator
from merganser.analysis.views import Views
from merganser.analysis.zoom import FIRST_WIDTH, Effort, exact_proposals, neural_proposals
from merganser.data.segment import Segment
from merganser.neural.surrogate import History
from merganser.progress import Progress
from merganser.sampling.chains import NoSupportError
from merganser.sampling.modes import Modes

Likelihood = Literal["neural", "exact"]
MAX_ATTEMPTS = 3
#: A posterior too wide for the nodes is found again on this many times as many.
FINENESS = 4


@dataclass(frozen=True)
class Plan:
    """What to infer, and how."""

    prior: Prior
    likelihood: Likelihood = "neural"
    effort: Effort = field(default_factory=Effort)
    learned: NoiseSource | None = None


class Model(NamedTuple):
    """A trained likelihood, the simulator behind it, its peaks and its training record."""

    likelihood: NeuralTarget
    simulator: Simulator
    modes: Modes
    history: History


@dataclass(frozen=True)
class Findings:
    """What an analysis found. There is no posterior if the best fit lies far outside the prior."""

    checks: list[Check]
    simulator_calls: int = 0
    rounds: int = 0
    posterior: Posterior | None = None
    model: Model | None = None


def analyse_merger(
    segment: Segment, fit: Fit, plan: Plan, rng: np.random.Generator, progress: Progress
) -> Findings:
    """The posterior around a fit and its checks, on finer nodes if the usual ones fall short."""
    findings = _analyse(segment, fit, plan, rng, progress)
    if all(check.passed for check in findings.checks if check.name == DENSE_CHECK):
        return findings
    finer = replace(fit, waveform=replace(fit.waveform, fineness=FINENESS))
    again = _analyse(segment, finer, plan, rng, progress)
    return replace(again, simulator_calls=findings.simulator_calls + again.simulator_calls)


def _analyse(
    segment: Segment, fit: Fit, plan: Plan, rng: np.random.Generator, progress: Progress
) -> Findings:
    """Climb, zoom, sample and check, with further rounds while the sampling checks fail."""
    progress("climb", 0.0)
    peaks, effort = climb(segment, fit, plan.prior, rng), plan.effort
    simulate = CountingSimulator(peaks.simulator, peaks.simulator_calls)
    fit_checks = _fit_checks(segment, peaks, simulate, plan.learned, rng)
    if not fit_checks[0].passed:
        return Findings(fit_checks, simulate.calls)

    noise = plan.learned.draws(segment, peaks.basis, fit.arrival, rng) if plan.learned else None
    if plan.likelihood == "neural":
        proposals = neural_proposals(peaks, simulate, effort, noise, rng, progress)
    else:
        proposals = exact_proposals(peaks, effort, rng, progress)
    try:
        for proposal in islice(proposals, MAX_ATTEMPTS):
            chains, size = proposal.chains, effort.effective_samples
            posterior = draw_posterior(chains, simulate, size, rng, progress)
            simulate.calls += posterior.evaluations * (plan.likelihood == "exact")
            checks = sampling_checks(posterior, size)
            if all(check.passed for check in checks):
                break
    except NoSupportError:
        advice = "No network could be trained around this fit. Try --likelihood exact."
        return Findings([at_least("chains_started", 0, 1, advice), *fit_checks], simulate.calls)

    progress("check", 0.0)
    checks += [dense_check(posterior, segment, fit.waveform, rng), *fit_checks]
    model = None
    if isinstance(chains.target, NeuralTarget) and proposal.history:
        model = Model(chains.target, peaks.simulator, peaks.modes, proposal.history)
        checks += learned_noise_checks(chains.target.surrogate, noise, rng) if noise else []
    return Findings(checks, simulate.calls + DENSE_DRAWS, proposal.round, posterior, model)


def _fit_checks(
    segment: Segment,
    peaks: Peaks,
    simulate: CountingSimulator,
    learned: NoiseSource | None,
    rng: np.random.Generator,
) -> list[Check]:
    """Whether the prior reaches the best fit, and then what that fit leaves in the data."""
    views, waveform = Views(peaks.simulator.chart), peaks.simulator.waveform
    draws = peaks.modes.draw(views, 511, FIRST_WIDTH, rng)[0]
    around = simulate(np.vstack([peaks.modes.peaks(views)[0], draws]))
    best = around.located.source.take(0)
    worst = Prior._fields[np.median(around.excess, axis=0).argmax()]
    cure = "Give data that hold the merger." if "time" in worst else f"Widen [prior] {worst}."
    overlap = at_least(
        "prior_overlap",
        float(np.isfinite(around.log_prior).mean()),
        0.005,
        f"The best fit has {worst} = {getattr(best, worst):.6g}, far outside the prior. {cure}",
    )
    arrival = float(np.asarray(around.located.arrival)[0])
    slack = slack_around(arrival, learned)
    return [overlap, *residual_checks(segment, best, waveform, arrival, slack)]
