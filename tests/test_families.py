"""Waveform families are weighed and mixed, and a named one that does not fit is blamed."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from merganser.inference.checks import at_least
from merganser.inference.families import analyse_merger
from merganser.inference.findings import Findings
from merganser.inference.merger import Plan
from merganser.inference.model_averaging import Family, average
from merganser.inference.posterior import Posterior, mixing_checks
from merganser.inference.problem import Draws, Effort
from merganser.lisa.approximants import PHENOM_D, PHENOM_HM, PHENOM_XAS
from merganser.lisa.source import Source
from merganser.parameters.space import Parameter, ParameterSpace
from merganser.sampling.diagnostics import convergence
from tests import support
from tests.support import DAY, SOURCE, record, segment_of

PLAN = Plan(support.default_prior(DAY), Effort(effective_samples=1000, chains=32))


def test_a_family_that_fails_counts_only_if_it_has_weight(rng):
    """The two posteriors are unit Gaussians, 10 apart."""
    space = ParameterSpace((Parameter("phase", "extrinsic"),))
    angles = dict.fromkeys(("constellation_longitude", "constellation_latitude"), np.ones(4096))

    def family(waveform, mean, evidence, efficiency):
        phase = mean + rng.standard_normal(4096)
        draws = Draws(space, {"phase": phase} | angles, {"log_likelihood_ratio": -(phase**2)})
        mixing = convergence(phase.reshape(16, -1, 1))
        posterior = Posterior(16, draws, mixing, 0 * phase, None, 0, None, 0, 0, 0, evidence, 0.01)
        checks = [at_least("efficiency", efficiency, 0.9, "Poor."), *mixing_checks(mixing, 1000)]
        findings = Findings(
            checks, posterior, stopped_by="attempts" if efficiency < 0.9 else "checks_passed"
        )
        return Family(SimpleNamespace(waveform=waveform, gain=200.0), 0.0, findings)

    dropped = Family(SimpleNamespace(waveform=PHENOM_HM, gain=100.0))
    for odds, verdict in [(3, "failed"), (500, "passed")]:
        families = [
            family(PHENOM_XAS, 10, 7.0, 0.5),
            family(PHENOM_D, 0, 7 + np.log(odds), 1),
            dropped,
        ]
        findings = average(families, 1000, rng)
        assert (findings.verdict, findings.fit.waveform) == (verdict, PHENOM_D)
        assert findings.reasons == ["IMRPhenomXAS: Poor."] * (verdict == "failed")
        assert [x.weight for x in findings.waveforms] == pytest.approx(
            np.array([odds, 1, 0]) / (odds + 1)
        )
        assert findings.posterior.log_bayes_factor == pytest.approx(7 + np.log((odds + 1) / 3))
        _, variables, statistics, _ = findings.posterior.draws
        np.testing.assert_array_equal(
            variables["phase"] > 5, statistics["waveform"] == "IMRPhenomXAS"
        )
        assert np.mean(variables["phase"] > 5) == pytest.approx(1 / (odds + 1), abs=0.025)


@pytest.mark.slow
def test_families_that_the_data_cannot_tell_apart_are_mixed_by_their_evidence(rng):
    source = SOURCE._replace(chirp_mass=2e5, luminosity_distance=1e5)
    segment = segment_of(record([source], rng))
    plan = replace(PLAN, families=(PHENOM_D, PHENOM_XAS))
    findings = analyse_merger(segment, support.fit_near(source, segment), plan, rng)
    names, weights, evidence, methods = zip(*findings.waveforms, strict=True)
    assert (findings.verdict, methods) == ("passed", ("sampled",) * 2)
    assert min(weights) > 0.1
    np.testing.assert_allclose(weights, special.softmax(evidence))
    posterior = findings.posterior
    assert posterior.log_bayes_factor == pytest.approx(special.logsumexp(evidence, b=0.5))
    for name, weight, waveform in zip(names, weights, plan.families, strict=True):
        assert np.mean(posterior.draws.statistics["waveform"] == name) == pytest.approx(
            weight, abs=0.03
        )
        # A draw's phase and time are right only under its own family.
        row = int(np.argmax(posterior.draws.statistics["waveform"] == waveform.name))
        dense = segment.log_likelihood(support.sources_of(findings).take(row), waveform)
        assert dense == pytest.approx(
            posterior.draws.statistics["log_likelihood_ratio"][row], abs=0.1
        )


@pytest.mark.slow
def test_a_named_waveform_that_does_not_fit_gives_its_posterior_and_the_blame(rng):
    source = SOURCE._replace(chirp_mass=2e6, mass_ratio=0.3, chi_1=0.7, inclination=1.2)
    segment = segment_of(record([source], rng, waveform=PHENOM_HM))
    fit = support.fit_near(source, segment, PHENOM_HM)
    findings = analyse_merger(segment, fit, replace(PLAN, families=(PHENOM_D,)), rng)
    assert (findings.verdict, findings.fit.waveform) == ("failed", PHENOM_D)
    assert findings.reasons[0].startswith("The waveform is the cause: IMRPhenomD")
    assert not any("[prior]" in reason or "[noise]" in reason for reason in findings.reasons)
    ratio = findings.posterior.draws.variables["mass_ratio"]
    assert abs(ratio.mean() - source.mass_ratio) > 4 * ratio.std()


@pytest.mark.slow
def test_a_fit_that_moved_to_higher_modes_needlessly_moves_back(rng):
    time = SOURCE.coalescence_time
    source = Source(8.39e5, 0.405, -0.762, -0.673, 1.39e5, 2.69, 0.913, 6.24, 0.902, 0.203, time)
    segment = segment_of(record([source], rng))
    fit = support.fit_near(source, segment, PHENOM_HM)
    findings = analyse_merger(segment, fit, replace(PLAN, families=(PHENOM_D, PHENOM_HM)), rng)
    assert findings.fit.waveform == PHENOM_D
