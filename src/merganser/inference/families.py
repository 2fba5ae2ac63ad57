"""Weighing waveform families by their evidence, on one segment, and mixing their posteriors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from merganser.data.segment import Segment
from merganser.inference.checks import Check, at_most, failures
from merganser.inference.derived import mixed
from merganser.inference.findings import Findings, Weighed
from merganser.inference.merger import MergerProblem, Plan, refine_merger
from merganser.inference.own_simulator import Calls
from merganser.inference.posterior import Posterior, mixing_checks
from merganser.inference.refinement import PRIOR_OVERLAP
from merganser.inference.resumable import Steps
from merganser.lisa.waveform import Waveform
from merganser.maximize.multistart import Fit, refit
from merganser.parallel import on_threads
from merganser.progress import Keep, Progress, forget, silent
from merganser.sampling.diagnostics import convergence

#: A family is sampled if it may weigh 10⁻³. Its best fit can fall this much further short (nat) for
#: a peak that was missed or is wider, and its rough evidence the second.
LEAST_LOG_WEIGHT, FIT_MARGIN, ROUGH_MARGIN = float(np.log(1e-3)), 18.0, 3.0
ROUGH_DRAWS = 1024
#: The checks of a family that weighs less than this do not count.
LEAST_CHECKED = 0.01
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
    steps, calls = Steps(rng, progress, forget if plan.own else keep), Calls()
    progress("fit", 0.0)
    fits = steps(list[Fit], partial(_in_each, segment, fit, plan.families or [fit.waveform]))
    if len(fits) > 1:
        return _weigh(segment, fits, plan, steps)
    checks = [] if plan.own or fits[0].waveform == fit.waveform else [_fits(segment, fits[0], fit)]
    confined = replace(plan, confined=bool(failures(checks)))
    findings = refine_merger(segment, fits[0], confined, calls, steps)
    evidence = findings.posterior.log_bayes_factor if findings.posterior else np.nan
    findings = _blame(findings, checks)
    if findings.posterior:
        findings = replace(
            findings, posterior=_mix([(fits[0], findings.posterior)], np.ones(1), rng)
        )
    weighed = Weighed(fits[0].waveform.name, 1.0, evidence, "sampled")
    return replace(findings, fit=fits[0], waveforms=(weighed,))


def _in_each(segment: Segment, fit: Fit, families: Sequence[Waveform]) -> list[Fit]:
    """The best fit in each family, highest first. Only one climbs from the (2,2) mode alone."""
    fits, rich = {fit.waveform: fit}, fit
    wanted = [each for each in families if each.higher_modes]
    if wanted and not fit.waveform.higher_modes:
        rich = fits[wanted[0]] = refit(segment, fit, wanted[0])
    others = [each for each in families if each not in fits]
    starts = [rich if each.higher_modes else fit for each in others]
    fits |= zip(others, on_threads(partial(refit, segment), starts, others), strict=True)
    return sorted((fits[each] for each in families), key=lambda each: -each.gain)


def _fits(segment: Segment, named: Fit, best: Fit) -> Check:
    ours, theirs = (segment.log_likelihood(x.source, x.waveform) for x in (named, best))
    return at_most(
        "waveform_deficit",
        theirs - ours,
        MOST_DEFICIT,
        f"The waveform is the cause: {named.waveform.name} does not fit this signal, so its "
        f"posterior is biased. {best.waveform.name} explains {2 * (theirs - ours):,.0f} more of "
        "its SNR². Choose that --waveform, or auto.",
    )


def _blame(findings: Findings, checks: list[Check]) -> Findings:
    """What a wrong waveform leaves in the residual says nothing of the noise or the prior."""
    others = findings.checks
    for check in failures(checks):
        others = [
            replace(x, advice=check.advice) if x.name.startswith("residual") else x for x in others
        ]
        if findings.stopped_by == "checks_passed":
            findings = replace(findings, stopped_by="no_remedy")
    return replace(findings, checks=checks + others)


def _weigh(segment: Segment, fits: list[Fit], plan: Plan, steps: Steps) -> Findings:
    """Each test is dearer than the last: the best fit, the peaks' rough evidence, the posterior."""
    least = fits[0].gain / 2 + LEAST_LOG_WEIGHT - FIT_MARGIN
    near = [fit for fit in fits if fit.gain / 2 > least]
    problems = [MergerProblem.find(segment, x, plan, Calls(), plan.effort, steps) for x in near]
    rough = np.array([_rough_evidence(problem, steps) for problem in problems])
    likely = rough >= rough.max() + LEAST_LOG_WEIGHT - ROUGH_MARGIN
    # A family that fits worse must not stand in for a best fit that the prior shuts out.
    if any(check.name == PRIOR_OVERLAP for check in failures(problems[0].checks)):
        likely = np.arange(len(near)) == 0
    each = {
        number: refine_merger(segment, near[number], plan, Calls(), steps, problems[number])
        for number in np.flatnonzero(likely).tolist()
    }
    sampled = {number: x.posterior for number, x in each.items() if x.posterior}
    if not sampled:
        number = min(each)
        return replace(each[number], fit=near[number])

    lead = max(sampled, key=lambda number: sampled[number].log_bayes_factor)
    evidence = np.array([(fit.gain - near[lead].gain) / 2 for fit in fits])
    evidence[: len(near)] = rough - rough[lead]
    evidence += sampled[lead].log_bayes_factor
    evidence[list(sampled)] = [posterior.log_bayes_factor for posterior in sampled.values()]
    weights = np.zeros(len(fits))
    weights[list(each)] = special.softmax(evidence[list(each)])
    methods = [
        "sampled" if i in sampled else "peaks" if i < len(near) else "best_fit"
        for i in range(len(fits))
    ]
    names = [fit.waveform.name for fit in fits]
    weighed = sorted(
        map(Weighed, names, weights.tolist(), evidence.tolist(), methods, strict=True),
        key=lambda x: -x.log_bayes_factor,
    )

    parts = [(near[number], posterior) for number, posterior in sampled.items()]
    order = np.argsort(-(shares := weights[list(sampled)]))
    posterior = replace(
        _mix([parts[i] for i in order], shares[order] / shares.sum(), steps.rng),
        log_bayes_factor=float(special.logsumexp(evidence[list(each)]) - np.log(len(fits))),
    )
    checks = {check.name: check for check in each[lead].checks}
    if len(sampled) > 1:
        together = mixing_checks(posterior.convergence, plan.effort.effective_samples)
        checks |= {check.name: check for check in together if checks[check.name].passed}
    for number in (x for x in each if x != lead and weights[x] >= LEAST_CHECKED):
        for check in failures(each[number].checks):
            name, advice = f"{check.name} ({names[number]})", f"{names[number]}: {check.advice}"
            checks[name] = replace(check, name=name, advice=advice)
    stopped = max(
        (each[x] for x in each if weights[x] >= LEAST_CHECKED), key=lambda x: x.verdict == "failed"
    )
    return replace(
        each[lead],
        checks=list(checks.values()),
        posterior=posterior,
        simulator_calls=steps.calls,
        stopped_by=stopped.stopped_by,
        stop_note=stopped.stop_note,
        fit=near[lead],
        waveforms=tuple(weighed),
    )


def _rough_evidence(problem: MergerProblem, steps: Steps) -> float:
    """By importance sampling from the Laplace approximations at the peaks."""
    positions, log_density = problem.modes.draw(problem.exact.atlas, ROUGH_DRAWS, 1.0, steps.rng)
    simulated = problem.peaks.simulator(positions)
    steps.calls += ROUGH_DRAWS
    terms = np.nan_to_num(simulated.log_likelihood + simulated.log_prior - log_density, nan=-1e300)
    # Where the sheets differ, draws favour the one in four that fits.
    sheets = len(problem.peaks.simulator.atlas.sheet_factors(problem.peaks.simulator.waveform))
    return float(special.logsumexp(terms) - np.log(ROUGH_DRAWS * sheets))


def _mix(
    parts: list[tuple[Fit, Posterior]], weights: np.ndarray, rng: np.random.Generator
) -> Posterior:
    """Each draw is that of a family picked by weight. All else is the first family's."""
    first = parts[0][1]
    size = len(first.log_weight)
    picks = rng.choice(len(parts), size, p=weights) if len(parts) > 1 else np.zeros(size, int)
    draws = mixed([(fit.waveform.name, posterior.draws) for fit, posterior in parts], picks)
    if not picks.any():
        return replace(first, draws=draws)
    every = np.column_stack([x for x in draws.variables.values() if np.ptp(x) > 0])
    errors = [posterior.log_bayes_factor_error for _, posterior in parts]
    return replace(
        first,
        draws=draws,
        convergence=convergence(every.reshape(first.chains, -1, every.shape[1])),
        log_bayes_factor_error=float(np.linalg.norm(weights * errors)),
    )
