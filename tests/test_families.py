"""Waveform families are weighed and mixed, and a named one that does not fit is blamed."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from merganser.inference.families import analyse_merger
from merganser.inference.merger import Plan
from merganser.inference.problem import Effort
from merganser.lisa.approximants import PHENOM_D, PHENOM_HM, PHENOM_XAS
from tests import support
from tests.support import DAY, SOURCE, record, segment_of

PLAN = Plan(support.default_prior(DAY), Effort(effective_samples=1000, chains=32))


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
