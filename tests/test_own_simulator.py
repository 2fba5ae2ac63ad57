"""A user's simulator in the place of the built-in one."""

import numpy as np
import pytest

import merganser
from merganser.inference.families import analyse_merger
from merganser.inference.merger import Plan
from merganser.inference.own_simulator import OwnSimulator
from merganser.inference.problem import Effort
from merganser.inference.remedies import Budget
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.noise_draws import draw_noise
from merganser.lisa.source import Source
from merganser.neural.surrogate import Architecture
from merganser.output.summary import summarise
from merganser.progress import silent
from tests import support
from tests.support import DAY, SOURCE, fit_near, record, segment_of, sources_of

SPAN = DAY.part(slice(14_500, 16_500))
HEAVY = SOURCE._replace(chirp_mass=1e6, luminosity_distance=2e4)


def analyse(own, rng, simulations=1024, **architecture):
    segment = segment_of(record([HEAVY], rng, span=SPAN))
    effort = Effort(simulations, 32, 1000, Architecture(corrected=True, **architecture))
    plan = Plan(support.default_prior(SPAN), effort, Budget(rounds=3), own=own(segment))
    return analyse_merger(segment, fit_near(HEAVY, segment), plan, rng, silent)


def built_in():
    """The posterior of the same data, since the generator starts as the fixture does."""
    return sources_of(analyse(lambda _: None, np.random.default_rng(1)))


@pytest.mark.slow
def test_the_posterior_follows_the_users_model_and_failed_calls_are_counted(rng):
    def own(segment):
        def louder(parameters, times):
            luck = hash(parameters["phase"]) % 1009
            if luck == 0:
                raise ArithmeticError("no convergence")
            return segment.signal(Source(**parameters), PHENOM_D) * (np.nan if luck == 1 else 1.5)

        return OwnSimulator(louder)

    findings = analyse(own, rng)
    summary, distance = summarise(findings, 0), sources_of(findings).luminosity_distance
    assert summary["verdict"] == "passed"
    assert distance.mean() == pytest.approx(1.5 * built_in().luminosity_distance.mean(), rel=0.05)
    calls = summary["own_simulator"]
    assert 0 < calls["failures"] < 0.006 * calls["calls"]
    assert len(calls["commonest_failures"]) == 2


@pytest.mark.slow
def test_a_noisy_simulator_gives_an_unverified_posterior_near_the_verified_one(rng):
    def own(segment):
        def noisy(parameters, times, rng):
            noise = support.TO_AE @ draw_noise(segment.instrument, SPAN, rng, 0.0)
            return segment.signal(Source(**parameters), PHENOM_D) + noise

        return OwnSimulator(noisy, noisy=True)

    findings = analyse(own, rng, Effort.simulations, design="observed")
    summary, mass = summarise(findings, 0), sources_of(findings).chirp_mass
    assert not [check for check in findings.checks if not check.passed]
    assert (summary["verdict"], summary["importance_efficiency"]) == ("unverified", None)
    verified = built_in().chirp_mass
    assert abs(mass.mean() - verified.mean()) < 0.5 * verified.std()
    assert mass.std() == pytest.approx(verified.std(), rel=0.25)


def test_a_simulator_of_the_wrong_shape_is_refused(rng):
    with pytest.raises(merganser.InputError, match=r"shape \(2, 2000\)"):
        analyse(lambda _: OwnSimulator(lambda parameters, times: times), rng)


def test_clashing_options_are_refused_before_the_search(tmp_path):
    with pytest.raises(merganser.InputError, match="OwnSimulator"):
        merganser.infer(support.SPRITZ_FILE, tmp_path, simulator=print)
    with pytest.raises(merganser.InputError, match="exact"):
        merganser.infer(
            support.SPRITZ_FILE, tmp_path, simulator=OwnSimulator(print), likelihood="exact"
        )
