"""Fitting each waveform family on one segment, and sampling those that may have weight."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from merganser.data.segment import Segment
from merganser.detection.harmonics import hints_at_harmonics
from merganser.inference.checks import Check, at_most, failures
from merganser.inference.findings import Findings
from merganser.inference.merger import MergerProblem, Plan, refine_merger
from merganser.inference.model_averaging import Family, average
from merganser.inference.own_simulator import Calls
from merganser.inference.refinement import PRIOR_OVERLAP
from merganser.inference.resumable import Steps
from merganser.lisa.waveform import Waveform
from merganser.maximize.multistart import Fit, refit
from merganser.parallel import on_threads
from merganser.progress import Keep, Progress, forget, silent

#: A family is sampled if it may weigh 10⁻³. Its best fit can fall this much further short (nat) for
#: a peak that was missed or is wider, and its rough evidence the second.
LEAST_LOG_WEIGHT, FIT_MARGIN, ROUGH_MARGIN = float(np.log(1e-3)), 10.0, 3.0
ROUGH_DRAWS = 1024
#: Waveform error is sampled if it weighs 1%, below which it moves no interval.
LEAST_ERROR_LOG_WEIGHT = float(np.log(0.01))
#: A named waveform does not fit if another family's best fit lies this much higher (nat).
MOST_DEFICIT = 25.0


def analyse_merger(
    segment: Segment,
    fit: Fit,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress = silent,
    keep: Keep = forget,
) -> Findings:
    """The posterior around a fit in the plan's families, or else in its own, and its checks."""
    # A user's simulator may have changed since its results were kept, and nothing could tell.
    steps = Steps(rng, progress, forget if plan.own else keep)
    progress("fit", 0.0)
    if segment.uncertain is not None:  # The search did not allow for that.
        fit = steps(Fit, partial(refit, segment, fit))
    fits = steps(list[Fit], partial(_in_each, segment, fit, plan.families or [fit.waveform]))
    if len(fits) > 1:
        families = _screened(segment, fits, plan, steps)
    else:
        families = [_named(segment, fits[0], fit, plan, steps)]
    findings = average(families, plan.effort.effective_samples, rng)
    return replace(findings, simulator_calls=steps.calls)


def _in_each(segment: Segment, fit: Fit, families: Sequence[Waveform]) -> list[Fit]:
    """The best fit in each family, highest first. At most one follows the residual's harmonics."""
    # Neighbours may have moved since the search's last fit, and the gains must be comparable.
    fit = replace(fit, gain=2 * segment.log_likelihood_of(fit.signal(segment)))
    fits, rich = {fit.waveform: fit}, fit
    wanted = [each for each in families if each.higher_modes]
    if wanted and not fit.waveform.higher_modes and hints_at_harmonics(segment, fit):
        rich = fits[wanted[0]] = refit(segment, fit, wanted[0])
    others = [each for each in families if each not in fits]
    starts = [rich if each.higher_modes else fit for each in others]
    near = partial(refit, segment, biased=False)
    fits |= zip(others, on_threads(near, starts, others), strict=True)
    return sorted((fits[each] for each in families), key=lambda each: -each.height)


def _named(segment: Segment, named: Fit, best: Fit, plan: Plan, steps: Steps) -> Family:
    """The one family that was asked for, checked against the search's if that is another."""
    checks = [] if plan.own or named.waveform == best.waveform else [_deficit(segment, named, best)]
    wrong = failures(checks)
    findings = refine_merger(segment, named, replace(plan, confined=bool(wrong)), steps)
    for check in findings.checks:
        # What a wrong waveform leaves in the residual says nothing of the noise.
        blamed = wrong and check.name.startswith("residual")
        checks += [replace(check, advice=wrong[0].advice) if blamed else check]
    stopped_by = "no_remedy" if wrong and findings.verdict != "failed" else findings.stopped_by
    return Family(named, findings=replace(findings, checks=checks, stopped_by=stopped_by))


def _deficit(segment: Segment, named: Fit, best: Fit) -> Check:
    ours, theirs = (segment.log_likelihood_of(x.signal(segment)) for x in (named, best))
    return at_most(
        "waveform_deficit",
        theirs - ours,
        MOST_DEFICIT,
        f"The waveform is the cause: {named.waveform.name} does not fit this signal, so its "
        f"posterior is biased. {best.waveform.name} explains {2 * (theirs - ours):,.0f} more of "
        "its SNR². Choose that --waveform, or auto.",
    )


def _screened(segment: Segment, fits: list[Fit], plan: Plan, steps: Steps) -> list[Family]:
    """Each test is dearer than the last: the best fit, the peaks' rough evidence, the posterior.

    Waveform error is one more hypothesis, in the family that it suits best.
    """
    inexact = Family(max(fits, key=lambda fit: fit.gain / 2 + fit.error_odds), inexact=True)
    families = sorted([*map(Family, fits), inexact], key=lambda family: -family.height)
    # The error's odds are good to about a nat, so they need no margin.
    near = [
        x
        for x in families
        if x.height - families[0].height
        > (LEAST_ERROR_LOG_WEIGHT if x.inexact else LEAST_LOG_WEIGHT - FIT_MARGIN)
    ]
    plans = [replace(plan, inexact=x.inexact) for x in near]
    problems = [
        MergerProblem.find(segment, x.fit, own, Calls(), plan.effort, steps)
        for x, own in zip(near, plans, strict=True)
    ]
    rough = [_rough_evidence(problem, steps) for problem in problems]
    likely = np.array(rough) >= max(rough) + LEAST_LOG_WEIGHT - ROUGH_MARGIN
    # A family that fits worse must not stand in for a best fit that the prior shuts out.
    if any(check.name == PRIOR_OVERLAP for check in failures(problems[0].checks)):
        likely = np.array([x.fit is near[0].fit for x in near])
    tried = [
        x._replace(
            rough=evidence,
            findings=refine_merger(segment, x.fit, problem.plan, steps, problem) if due else None,
        )
        for x, evidence, problem, due in zip(near, rough, problems, likely, strict=True)
    ]
    return tried + [x for x in families if not any(x is other for other in near)]


def _rough_evidence(problem: MergerProblem, steps: Steps) -> float:
    """By importance sampling from the Laplace approximations at the peaks."""
    simulator = problem.peaks.simulator
    positions, log_density = problem.modes.draw(simulator.atlas, ROUGH_DRAWS, 1.0, steps.rng)
    simulated = simulator(positions)
    steps.calls += ROUGH_DRAWS
    terms = np.fmax(simulated.log_likelihood + simulated.log_prior - log_density, -np.inf)
    # Where the sheets differ, draws favour the one in four that fits.
    sheets = len(simulator.atlas.sheet_factors(simulator.waveform))
    return float(special.logsumexp(terms) - np.log(ROUGH_DRAWS * sheets))
