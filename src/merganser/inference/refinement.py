"""The refinement loop: the stages in order, and back to one of them for each failed check."""

from collections.abc import Callable, Mapping

from merganser.inference.checks import Check, at_least, failures
from merganser.inference.findings import Applied, Findings
from merganser.inference.problem import Effort, Problem
from merganser.inference.remedies import REMEDIES, Budget, Remedy, Stage
from merganser.inference.resumable import Steps
from merganser.inference.stages import Attempt, Stages
from merganser.sampling.chains import NoSupportError

ORDER: tuple[Stage, ...] = "fit", "learn", "adapt", "sample", "verify"
#: If this check of the fit fails, there is no posterior to find.
PRIOR_OVERLAP = "prior_overlap"


def refine[P: Problem](
    find: Callable[[Effort, Steps], P], effort: Effort, budget: Budget, steps: Steps
) -> tuple[Findings, Attempt[P] | None]:
    """Fit, learn, sample and verify, until the checks pass or no remedy is left in the budget.

    `find` gives the problem at the fit stage. The findings are those of the best attempt.
    """
    stages, applied = Stages(find, effort, budget, steps), list[Applied]()
    failed: dict[Stage, list[Check]] = {}
    number, stopped_by, note, fatal = 0, "no_remedy", "", []
    while number < len(ORDER):
        stage = ORDER[number]
        try:
            failed[stage] = failures(getattr(stages, stage)())
        except NoSupportError as error:
            stopped_by, note = "no_support", str(error)
            fatal = [at_least("chains_started", 0, 1, note)]
            break
        if any(check.name == PRIOR_OVERLAP for check in failed[stage]):
            stopped_by = PRIOR_OVERLAP
            break
        remedy, check, limit = _choose(stage, failed, stages.spent, budget)
        if remedy and check:
            applied.append(Applied(remedy.name, check))
            stages.effort, number = remedy.apply(stages.effort), ORDER.index(remedy.restart)
            continue
        if limit and stage == ORDER[-1]:
            stopped_by, note = limit, budget.explain(limit)
        number += 1

    best, problem = stages.best, stages.problem
    checks = best.checks if best else fatal + problem.checks
    findings = Findings(
        checks=checks,
        posterior=best.posterior if best else None,
        unverified=problem.unverified,
        simulator_calls=steps.calls,
        rounds=stages.spent["rounds"],
        remedies=tuple(applied),
        stopped_by=stopped_by if failures(checks) else "checks_passed",
        stop_note=note,
    )
    return findings, best


def _choose(
    stage: Stage, failed: Mapping[Stage, list[Check]], spent: Mapping[str, int], budget: Budget
) -> tuple[Remedy | None, Check | None, str]:
    """The first remedy for a stage's failures and the check it is for, or else the limit hit."""
    names, limit = {check.name for checks in failed.values() for check in checks}, ""
    for remedy in REMEDIES:
        cured = [check for check in failed[stage] if check.name in remedy.cures]
        if not (cured and names.issuperset(remedy.needs)):
            continue
        reached = [name for name in remedy.limits if spent[name] >= getattr(budget, name)]
        if not reached:
            return remedy, cured[0], ""
        limit = reached[0]
    return None, None, limit
