"""The fit and the fast likelihood, and a case in which each check must fail."""

from dataclasses import replace

import numpy as np
import pytest

from merganser.detection.matched_filter import MatchedFilter
from merganser.inference.families import analyse_merger
from merganser.inference.merger import Plan
from merganser.inference.merger_checks import dense_check
from merganser.inference.posterior import sampling_checks
from merganser.inference.problem import Effort
from merganser.inference.remedies import Budget
from merganser.lisa.approximants import PHENOM_D
from merganser.maximize.multistart import Peaks, find_peaks, first_fit, start_at
from merganser.neural.surrogate import Architecture
from merganser.progress import silent
from merganser.sampling.diagnostics import Convergence
from tests import support
from tests.support import (
    BAND,
    DAY,
    SANGRIA,
    SOURCE,
    SPRITZ,
    random_source,
    record,
    segment_of,
)

PRIOR = support.default_prior(DAY)


def failures(checks):
    return {check.name for check in checks if not check.passed}


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_reaches_the_peak_and_the_nodes_match_the_dense_likelihood(seed):
    rng = np.random.default_rng(seed)
    source = random_source(rng, DAY.end - 8000, DAY.end - 7000)._replace(luminosity_distance=2e4)
    recording = record([source], rng, [SPRITZ, SANGRIA][seed % 2])
    segment = segment_of(recording)
    bank = MatchedFilter(PRIOR, recording.instrument, BAND, DAY.cadence)
    trigger = bank.loudest(segment, (DAY.start, DAY.end), np.zeros_like)
    peaks = find_peaks(start_at(segment, first_fit(segment, trigger, PRIOR), PRIOR), rng)
    assert 0.8 < trigger.snr / peaks.simulator.coordinates.snr < 1.02
    atlas = peaks.simulator.atlas
    draws = peaks.modes.draw(atlas, 40, 1.0, rng)[0]
    fit = peaks.simulator(np.vstack([peaks.modes.peaks(atlas)[0], draws]))
    assert 0 < fit.log_likelihood[0] - segment.log_likelihood(source, PHENOM_D) < 20
    rows = np.argsort(np.where(np.isfinite(fit.log_prior), -fit.log_likelihood, np.inf))[:10]
    dense = [segment.log_likelihood(fit.located.source.take(int(row)), PHENOM_D) for row in rows]
    assert np.std(dense - fit.log_likelihood[rows]) < 0.05


class TestResidual:
    def check(self, recording):
        return support.residual_failures(segment_of(recording), SOURCE, PHENOM_D)

    @pytest.mark.parametrize("seed", range(10))
    def test_noise_passes(self, seed):
        instrument = [SPRITZ, SANGRIA][seed % 2]
        assert not self.check(record([SOURCE], np.random.default_rng(seed), instrument))

    @pytest.mark.parametrize("factor", [0.85, 1.15])
    def test_a_wrong_noise_level_fails(self, factor, rng):
        recording = record([SOURCE._replace(luminosity_distance=4e4 * factor)], rng)
        scaled = replace(recording, channels=recording.channels * factor)
        assert "residual_noise_level" in self.check(scaled)

    def test_a_weak_glitch_fails(self, rng):
        recording = record([SOURCE], rng)
        support.inject_glitch(recording, DAY.start + 30_000, snr=13, width=40)
        assert self.check(recording) == {"residual_transient"}

    def test_a_weak_third_harmonic_fails(self, rng):
        recording = record([SOURCE], rng)
        support.inject(recording, support.third_harmonic(SOURCE), snr=9)
        assert "residual_higher_modes" in self.check(recording)


@pytest.fixture(scope="module")
def job():
    recording = record([SOURCE], np.random.default_rng(3))
    segment = segment_of(recording)
    fit = support.fit_near(SOURCE, segment)

    def run(prior=PRIOR, rounds=8, **effort):
        rng = np.random.default_rng(0)
        return analyse_merger(
            segment, fit, Plan(prior, Effort(**effort), Budget(rounds=rounds)), rng, silent
        )

    return segment, run, run()


def test_each_sampling_check_can_fail(job, rng):
    findings = job[2]
    good = findings.posterior
    assert not failures(findings.checks)
    size, r_hat = good.convergence
    count = len(good.log_weight)
    faults = {
        "effective_sample_size": {"convergence": Convergence(size / 3, r_hat)},
        "r_hat": {"convergence": Convergence(size, r_hat + 0.02)},
        "divergences": {"divergent_share": 0.05},
        "importance_efficiency": {"log_weight": 0.5 * rng.standard_normal(count)},
        "pareto_k": {"log_weight": np.log1p(1e-3 * rng.pareto(1, count))},
        "outside_training_region": {"reach": good.reach * 4},
    }
    for name, fault in faults.items():
        assert name in failures(sampling_checks(replace(good, **fault), 10_000))


def test_the_dense_check_catches_a_wrong_conversion(job, rng):
    segment, _, findings = job
    draws = findings.posterior.draws
    late = draws.variables | {"coalescence_time": draws.variables["coalescence_time"] + 0.05}
    peaks = Peaks(findings.model.simulator, None, None)
    assert dense_check(draws, segment, peaks, rng).passed
    assert not dense_check(draws._replace(variables=late), segment, peaks, rng).passed


def test_a_source_outside_the_prior_fails_and_names_the_parameter(job):
    findings = job[1](support.default_prior(DAY, chirp_mass=[5e4, 5.5e5]))
    assert (findings.posterior, findings.stopped_by) == (None, "prior_overlap")
    assert "prior_overlap" in failures(findings.checks)
    assert "[prior] chirp_mass" in findings.checks[0].advice


@pytest.mark.slow
def test_a_run_that_fails_tries_more_rounds_first(job, monkeypatch):
    monkeypatch.setattr("merganser.surrogate.training.RANK_STEP", 9)
    too_few_components = Architecture(pca_tolerance=3.0)
    findings = job[1](rounds=2, architecture=too_few_components, effective_samples=1000)
    assert (findings.rounds, findings.stopped_by) == (2, "rounds")
    assert "importance_efficiency" in failures(findings.checks)
