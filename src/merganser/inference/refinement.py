"""The analysis of one merger, from its best fit to its verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np

from merganser.data.segment import Segment
from merganser.inference.checks import (
    DENSE_CHECK,
    DENSE_DRAWS,
    Check,
    at_least,
    dense_check,
    learned_noise_checks,
    sampling_checks,
)
from merganser.inference.own_simulator import Calls, OwnCalls, OwnSimulator, follow
from merganser.inference.posterior import Posterior, draw_posterior
from merganser.inference.residual_checks import residual_checks
from merganser.inference.resumable import Steps
from merganser.inference.sequential_rounds import (
    FIRST_WIDTH,
    Effort,
    Proposal,
    exact_proposals,
    neural_proposals,
)
from merganser.likelihood.noise_models import NoiseSource, slack_around
from merganser.likelihood.simulator import CountingSimulator
from merganser.maximize.multistart import Fit, Peaks, find_peaks, start_at
from merganser.neural.surrogate import NoiseDraws
from merganser.parallel import Spread, in_turn
from merganser.parameters.prior import Prior
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.progress import Keep, Progress, forget, silent
from merganser.sampling.chains import NoSupportError
from merganser.surrogate.adaptation import start_on_model
from merganser.surrogate.model import Model
from merganser.surrogate.neural_likelihood import NeuralTarget

type Likelihood = Literal["neural", "exact"]
#: Fresh chains may free a stuck one. Two runs that both reach their length show a harder posterior.
MAX_ATTEMPTS, MOST_UNFINISHED = 3, 2
#: A posterior too wide for the nodes is found again on this many times as many.
FINENESS = 4


@dataclass(frozen=True)
class Plan:
    """What to infer, and how. A stored `model` and the user's `own` simulator are optional."""

    prior: Prior
    likelihood: Likelihood = "neural"
    effort: Effort = field(default_factory=Effort)
    learned: NoiseSource | None = None
    model: Model | None = None
    own: OwnSimulator | None = None
    spread: Spread = in_turn

    @property
    def verifiable(self) -> bool:
        """Whether there is an exact likelihood."""
        return not (self.own and self.own.noisy)


@dataclass(frozen=True)
class Findings:
    """What an analysis found. There is no posterior if the best fit lies far outside the prior."""

    checks: list[Check]
    simulator_calls: int = 0
    rounds: int = 0
    posterior: Posterior | None = None
    model: Model | None = None
    own_calls: Calls | None = None


def analyse_merger(
    segment: Segment,
    fit: Fit,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress = silent,
    keep: Keep = forget,
) -> Findings:
    """The posterior around a fit and its checks, on finer nodes if the usual ones fall short."""
    # A user's simulator may have changed since its results were kept, and nothing could tell.
    steps = partial(Steps, rng=rng, progress=progress, keep=forget if plan.own else keep)
    progress("fit", 0.0)
    findings = _analyse(segment, fit, plan, steps)
    if plan.model or all(check.passed for check in findings.checks if check.name == DENSE_CHECK):
        return findings
    finer = replace(fit, waveform=replace(fit.waveform, fineness=FINENESS))
    progress("fit", 0.0)
    again = _analyse(segment, finer, plan, steps)
    return replace(again, simulator_calls=findings.simulator_calls + again.simulator_calls)


def _analyse(
    segment: Segment, fit: Fit, plan: Plan, steps_of: Callable[[CountingSimulator], Steps]
) -> Findings:
    """Climb, zoom, sample and check, with further rounds while the sampling checks fail."""
    own, calls, fitted = plan.own, Calls(), segment
    if own and not own.noisy:
        fitted, fit = follow(own, segment, fit, plan.prior, calls)
    start = partial(start_on_model, plan.model) if plan.model else start_at
    footing = start(fitted, fit, plan.prior)
    steps, built_in = steps_of(footing.simulate), footing.simulate
    peaks = steps(Peaks, partial(find_peaks, footing, steps.rng), footing.basis)
    built_in.simulator, rng = peaks.simulator, steps.rng
    overlap, *residual = _fit_checks(fitted, peaks, built_in, plan.learned, rng)
    if not overlap.passed:
        # What a fit leaves when it is pulled towards the prior says nothing of the noise.
        return Findings([overlap], built_in.calls)
    # The residual's checks assume Gaussian noise, which a noisy simulator does not promise.
    fit_checks = [overlap, *residual] if plan.verifiable else [overlap]
    if own:
        simulator = replace(peaks.simulator, data=peaks.basis.coordinates(segment.white))
        peaks, built_in.simulator = replace(peaks, simulator=simulator), simulator
        steps = steps_of(OwnCalls(built_in, own, segment, peaks.basis, calls, rng, plan.spread))

    noise = plan.learned.draws(segment, peaks.basis, fit.arrival, rng) if plan.learned else None
    own_calls, exact = calls if own else None, steps.simulate if plan.verifiable else built_in
    try:
        proposal, posterior, checks = _sample(peaks, exact, plan, noise, steps)
    except NoSupportError:
        advice = "No network could be trained around this fit. Try --likelihood exact."
        checks = [at_least("chains_started", 0, 1, advice), *fit_checks]
        return Findings(checks, steps.simulate.calls, own_calls=own_calls)

    steps.progress("check", 0.0)
    # The user's own simulator is dense already.
    checks += [*([] if own else [dense_check(posterior, segment, fit.waveform, rng)]), *fit_checks]
    model = None
    if isinstance(target := proposal.chains.target, NeuralTarget) and proposal.history:
        model = Model(target, peaks.simulator, proposal.history, peaks.modes, peaks.basis.nodes)
        checks += learned_noise_checks(target.surrogate, noise, rng) if noise else []
    total = steps.simulate.calls + DENSE_DRAWS
    return Findings(checks, total, proposal.round, posterior, model, own_calls)


def _sample(
    peaks: Peaks, exact: CountingSimulator, plan: Plan, noise: NoiseDraws | None, steps: Steps
) -> tuple[Proposal, Posterior, list[Check]]:
    """The first proposal that passes the sampling checks, or the last that is worth trying."""
    if plan.likelihood == "exact":
        proposals = exact_proposals(peaks, plan.effort, steps)
    else:
        proposals = neural_proposals(peaks, plan.effort, steps, noise, plan.model)
    size, unfinished = plan.effort.effective_samples, 0
    for proposal in islice(proposals, MAX_ATTEMPTS):
        arguments = proposal.chains, exact, size, steps.rng, steps.progress, plan.verifiable
        posterior = steps(Posterior, partial(draw_posterior, *arguments))
        exact.calls += posterior.evaluations * (plan.likelihood == "exact")
        checks = sampling_checks(posterior, size)
        unfinished += not posterior.finished
        if all(check.passed for check in checks) or unfinished == MOST_UNFINISHED:
            break
    return proposal, posterior, checks


def _fit_checks(
    segment: Segment,
    peaks: Peaks,
    simulate: CountingSimulator,
    learned: NoiseSource | None,
    rng: np.random.Generator,
) -> list[Check]:
    """Whether the prior reaches the best fit, and then what that fit leaves in the data."""
    atlas, waveform = Reparameterizations(peaks.simulator.coordinates), peaks.simulator.waveform
    draws = peaks.modes.draw(atlas, 511, FIRST_WIDTH, rng)[0]
    around = simulate(np.vstack([peaks.modes.peaks(atlas)[0], draws]))
    best = around.located.source.take(0)
    worst = Prior._fields[np.median(around.excess, axis=0).argmax()]
    cure = "Give data that hold the merger." if "time" in worst else f"Widen [prior] {worst}."
    overlap = at_least(
        "prior_overlap",
        float(np.mean(around.log_prior > -np.inf)),
        0.005,
        f"The best fit has {worst} = {getattr(best, worst):.6g}, far outside the prior. {cure}",
    )
    arrival = float(np.asarray(around.located.arrival)[0])
    slack = slack_around(arrival, learned)
    return [overlap, *residual_checks(segment, best, waveform, arrival, slack)]
