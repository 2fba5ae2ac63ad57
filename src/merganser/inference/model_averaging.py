"""One result from several waveform families, each weighed by its evidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from merganser.arrays import Host
from merganser.inference.checks import Check, failures
from merganser.inference.derived import mixed
from merganser.inference.findings import Findings, Weighed
from merganser.inference.posterior import Posterior, mixing_checks, mixing_of
from merganser.maximize.multistart import Fit

#: The checks of a family that weighs less than this do not count.
LEAST_CHECKED = 0.01


class Family(NamedTuple):
    """How far a family got: its best fit, then a `rough` log evidence, then its findings.

    An `inexact` one has waveform error, and is a hypothesis of its own.
    """

    fit: Fit
    rough: float | None = None
    findings: Findings | None = None
    inexact: bool = False

    @property
    def height(self) -> float:
        return self.fit.gain / 2 + (self.fit.error_odds if self.inexact else 0)

    @property
    def label(self) -> str:
        return self.name + " with waveform error" * self.inexact

    @property
    def name(self) -> str:
        return self.fit.waveform.name

    @property
    def posterior(self) -> Posterior | None:
        return self.findings.posterior if self.findings else None

    def log_evidence(self, lead: Family) -> tuple[float, str]:
        """With its method. A rough one is only trusted beside the same of the leading family."""
        if self.posterior:
            return self.posterior.log_bayes_factor, "sampled"
        known = lead.posterior.log_bayes_factor if lead.posterior else np.nan
        if self.rough is not None and lead.rough is not None and np.isfinite(lead.rough):
            return known + self.rough - lead.rough, "peaks"
        return known + self.height - lead.height, "best_fit"


def average(
    families: Sequence[Family], effective_samples: int, rng: np.random.Generator
) -> Findings:
    """The findings of the family with the most evidence, with the mixture as their posterior."""
    tried = [family for family in families if family.findings]
    lead = max(tried, key=lambda x: x.posterior.log_bayes_factor if x.posterior else -np.inf)
    assert lead.findings
    if not lead.posterior:
        return replace(lead.findings, fit=lead.fit)
    ranked = sorted(families, key=lambda family: -family.log_evidence(lead)[0])
    evidence = np.array([x.log_evidence(lead)[0] if x.findings else -np.inf for x in ranked])
    weights, names = special.softmax(evidence), dict.fromkeys(x.name for x in ranked)
    halves = 1 + any(x.inexact for x in families)
    hypotheses = halves * len(names)
    posterior = replace(
        _mixture([(x, w) for x, w in zip(ranked, weights, strict=True) if x.posterior], rng),
        log_bayes_factor=float(special.logsumexp(evidence) - np.log(hypotheses)),
    )
    weighty = {
        x.label: x.findings
        for x, w in zip(ranked, weights, strict=True)
        if x.findings and w >= LEAST_CHECKED
    }
    checks = _checks(lead.findings, {name: x for name, x in weighty.items() if name != lead.label})
    together = mixing_checks(posterior.convergence, effective_samples)
    checks |= {check.name: check for check in together if checks[check.name].passed}
    worst = max(weighty.values(), key=lambda findings: findings.verdict == "failed")
    return replace(
        lead.findings,
        checks=list(checks.values()),
        posterior=posterior,
        stopped_by="no_remedy"
        if worst.verdict != "failed" and failures(together)
        else worst.stopped_by,
        stop_note=worst.stop_note,
        fit=lead.fit,
        waveforms=tuple(
            sorted(
                (_weighed(name, ranked, weights, lead, halves) for name in names),
                key=lambda x: -x.weight,
            )
        ),
        **_waveform_error(ranked, weights, lead),
    )


def _weighed(
    name: str, families: Sequence[Family], weights: Host, lead: Family, halves: int
) -> Weighed:
    """A family with and without its error. The families come by their evidence, highest first."""
    own = np.array([x.name == name for x in families])
    evidence, methods = zip(
        *(x.log_evidence(lead) for x in families if x.name == name), strict=True
    )
    return Weighed(
        name, float(weights @ own), float(special.logsumexp(evidence) - np.log(halves)), methods[0]
    )


def _waveform_error(families: Sequence[Family], weights: Host, lead: Family) -> dict[str, Any]:
    assert lead.posterior
    for family, weight in zip(families, weights.tolist(), strict=True):
        if family.inexact:
            own = family.findings.widening if family.findings else {}
            widening = {
                name: float(np.sqrt(1 + weight * (own.get(name, 1) ** 2 - 1)))
                for name in lead.posterior.draws.variables
            }
            rough = special.expit(family.log_evidence(lead)[0] - lead.posterior.log_bayes_factor)
            return {"error_probability": weight or float(rough), "widening": widening}
    return {}


def _checks(lead: Findings, others: dict[str, Findings]) -> dict[str, Check]:
    checks = {check.name: check for check in lead.checks}
    for family, findings in others.items():
        for check in failures(findings.checks):
            name = f"{check.name} ({family})"
            checks[name] = replace(check, name=name, advice=f"{family}: {check.advice}")
    return checks


def _mixture(parts: list[tuple[Family, float]], rng: np.random.Generator) -> Posterior:
    """Each draw is that of a family picked by weight. All else is the first family's."""
    posteriors = [(family.name, family.posterior) for family, _ in parts if family.posterior]
    first, weights = posteriors[0][1], np.array([weight for _, weight in parts])
    picks = rng.choice(len(parts), len(first.log_weight), p=weights / weights.sum())
    draws = mixed([(name, posterior.draws) for name, posterior in posteriors], picks)
    if not picks.any():
        return replace(first, draws=draws)
    errors = [posterior.log_bayes_factor_error for _, posterior in posteriors]
    return replace(
        first,
        draws=draws,
        convergence=mixing_of(draws.variables, first.chains),
        log_bayes_factor_error=float(np.linalg.norm(weights * errors)),
    )
