"""Search, climb and the fast likelihood, and a case in which each check must fail."""

from dataclasses import replace

import numpy as np
import pytest

from merganser.analysis.checks import dense_check, sampling_checks
from merganser.analysis.climb import climb
from merganser.analysis.merger import analyse_merger
from merganser.analysis.residual import residual_checks
from merganser.analysis.search import DETECTION_SNR, search
from merganser.data.segment import Segment
from merganser.analysis.zoom import Effort
from merganser.lisa.frames import to_constellation
from merganser.lisa.signal import FourierGrid, Span
from merganser.lisa.waveform import dense_strain
from merganser.neural.surrogate import Architecture
from merganser.progress import silent
from merganser.sampling.diagnostics import Convergence
from tests.support import BAND, DAY, SANGRIA, SOURCE, SPRITZ, default_prior, random_source, record

PRIOR = default_prior(DAY)


def arrival(source, instrument=SPRITZ):
    time = source.coalescence_time
    return float(to_constellation(source, instrument.orbit(time - 1e4, time + 1e4))[0])


def failures(checks):
    return {check.name for check in checks if not check.passed}


@pytest.mark.parametrize("day", [0.3, 2.73, 5.95])
def test_the_search_finds_a_merger_anywhere_in_the_file(day, rng):
    span = Span(2e7, 5.0, 6 * 17280)
    source = SOURCE._replace(coalescence_time=span.start + day * 86400)
    recording = record([source], rng, SANGRIA, span)
    trigger = search(recording, default_prior(span), BAND, silent)
    segment = Segment.of(recording, BAND)
    snr = np.linalg.norm(segment.conditioning.whiten(segment.signal(source)))
    assert 0.85 * snr < trigger.snr[0] < 1.01 * snr
    assert trigger.arrival_time[0] == pytest.approx(arrival(source, SANGRIA), abs=150)


def test_the_search_is_quiet_in_noise(rng):
    assert 4 < search(record([], rng), PRIOR, BAND, silent).snr[0] < DETECTION_SNR


@pytest.mark.parametrize("seed", range(4))
def test_the_climb_reaches_the_peak_and_the_nodes_match_the_dense_likelihood(seed):
    rng = np.random.default_rng(seed)
    source = random_source(rng, DAY.end - 8000, DAY.end - 7000)._replace(luminosity_distance=2e4)
    recording = record([source], rng, [SPRITZ, SANGRIA][seed % 2])
    segment = Segment.of(recording, BAND)
    peaks = climb(segment, search(recording, PRIOR, BAND, silent), PRIOR, rng)
    fit = peaks.simulator(np.vstack([peaks.modes.mean[0], peaks.modes.draw(40, rng)]))
    assert 0 < fit.log_likelihood[0] - segment.log_likelihood(source) < 20
    rows = np.argsort(-fit.log_likelihood)[:10]
    dense = [segment.log_likelihood(fit.source.take(int(row))) for row in rows]
    assert np.std(dense - fit.log_likelihood[rows]) < 0.05


class TestResidual:
    def check(self, recording):
        return failures(residual_checks(Segment.of(recording, BAND), SOURCE, arrival(SOURCE)))

    @pytest.mark.parametrize("seed", range(10))
    def test_noise_passes(self, seed):
        instrument = [SPRITZ, SANGRIA][seed % 2]
        assert not self.check(record([SOURCE], np.random.default_rng(seed), instrument))

    @pytest.mark.parametrize("factor", [0.85, 1.15])
    def test_a_wrong_noise_level_fails(self, factor, rng):
        recording = record([SOURCE._replace(luminosity_distance=4e4 * factor)], rng)
        scaled = replace(recording, channels=recording.channels * factor)
        assert "residual_noise_level" in self.check(scaled)

    def add(self, recording, extra, snr):
        size = np.linalg.norm(Segment.of(recording, BAND).conditioning.whiten(extra))
        return replace(recording, channels=recording.channels + extra * snr / size)

    def test_a_weak_glitch_fails(self, rng):
        bump = np.gradient(np.exp(-0.5 * ((DAY.times - DAY.start - 30_000) / 40) ** 2))
        glitchy = self.add(record([SOURCE], rng), np.stack([bump, -0.5 * bump]), snr=13)
        assert self.check(glitchy) == {"residual_transient"}

    def test_a_weak_third_harmonic_fails(self, rng):
        grid = FourierGrid.around(DAY, SOURCE.chirp_mass, SOURCE.coalescence_time)
        frequency = grid.frequency(0.029)
        amplitude, phase, time = dense_strain(SOURCE.binary, frequency / 1.5)
        delay = 2 * np.pi * frequency * (arrival(SOURCE) - DAY.start)
        wave = amplitude * np.exp(-1j * (1.5 * phase + delay)) * SPRITZ.transfer(frequency)
        harmonic = grid.to_time(np.stack([wave, 1j * wave]) * grid.fade_in(arrival(SOURCE) + time))
        assert "residual_higher_modes" in self.check(self.add(record([SOURCE], rng), harmonic, 9))


@pytest.fixture(scope="module")
def job():
    recording = record([SOURCE], np.random.default_rng(3))
    segment, trigger = Segment.of(recording, BAND), search(recording, PRIOR, BAND, silent)

    def run(prior=PRIOR, **effort):
        rng = np.random.default_rng(0)
        return analyse_merger(segment, trigger, prior, "neural", Effort(**effort), rng, silent)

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
    sources = findings.posterior.sources
    late = sources._replace(coalescence_time=sources.coalescence_time + 0.05)
    assert not dense_check(replace(findings.posterior, sources=late), segment, rng).passed


def test_a_source_outside_the_prior_fails_and_names_the_parameter(job):
    findings = job[1](PRIOR._replace(luminosity_distance=np.array([1e3, 5e3])))
    assert findings.posterior is None
    assert "prior_overlap" in failures(findings.checks)
    assert "[prior] luminosity_distance" in findings.checks[0].advice


def test_a_run_that_fails_tries_more_rounds_first(job, monkeypatch):
    monkeypatch.setattr("merganser.neural.surrogate.RANK_STEP", 9)
    too_few_components = Architecture(pca_tolerance=3.0)
    findings = job[1](max_rounds=2, architecture=too_few_components, effective_samples=1000)
    assert findings.rounds == 2
    assert "importance_efficiency" in failures(findings.checks)
