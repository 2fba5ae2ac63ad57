"""Waveform error: its closed form, and what it does to right and wrong templates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from merganser.data.mitigation import Gate
from merganser.detection.detections import Detections, Setup
from merganser.detection.global_refit import dismiss_own_bursts
from merganser.detection.missing_harmonics import with_missing_harmonics
from merganser.inference.families import analyse_merger
from merganser.likelihood.waveform_error import RANK, WaveformError
from merganser.lisa.approximants import PHENOM_D, PHENOM_XAS, PHENOM_XHM, waveform_named
from merganser.lisa.error_shapes import SCALE_PRIOR, SCALES
from merganser.maximize.error_scale import ErrorScale
from merganser.maximize.multistart import refit, start_at
from tests import support
from tests.support import BAND, DAY, SOURCE, fit_near, record, segment_of
from tests.test_families import PLAN

LOUD = SOURCE._replace(chi_1=0.7, mass_ratio=0.3, luminosity_distance=6e3)


@pytest.fixture
def toy(rng):
    shapes = np.pad(rng.standard_normal((4, RANK + 4)) / 5, [(0, RANK), (0, 0)])
    data = rng.standard_normal(RANK + 4) + 2 * shapes[0]
    return shapes, data, WaveformError.of(shapes, data)


def test_the_closed_form_is_the_mixture_of_gaussians(toy, rng):
    shapes, data, error = toy
    signals, identity = 0.3 * rng.standard_normal((3, len(data))), np.eye(len(data))
    each = [
        stats.multivariate_normal(data, identity + scale**2 * shapes.T @ shapes).logpdf(signals)
        for scale in (0, *SCALES)
    ]
    expected = special.logsumexp(each[1:], b=SCALE_PRIOR[:, None], axis=0) - each[0]
    np.testing.assert_allclose(error.gain(signals), expected, atol=1e-8)
    axes = np.linalg.qr((signals[1:] - signals[0]).T).Q
    summarised = error.of_summaries(signals[0], axes)
    np.testing.assert_allclose(summarised.gain((signals - signals[0]) @ axes), expected, atol=1e-4)


def test_drawn_errors_scatter_around_the_fitted_one(toy, rng):
    shapes, data, error = toy
    draws = error.draw(np.zeros((20_000, len(data))), rng)
    np.testing.assert_allclose(draws.mean(axis=0), error.fitted(0 * data), atol=0.01)
    assert error.fitted(0 * data) @ shapes[0] > shapes[0] @ shapes[0] / 2


def test_the_error_takes_the_bias_out_of_a_wrong_template(rng):
    segment = segment_of(record([LOUD], rng, waveform=waveform_named("TEOBResumS")))
    fit = fit_near(LOUD, segment, PHENOM_XAS)
    start = start_at(segment, fit, support.default_prior(DAY))
    scale = ErrorScale.at(start.simulate, start.position).with_mimicry()
    values = np.array(scale.tangent.around.located.source.binary)
    slopes = (values[:, 1:] - values[:, :1]) / scale.tangent.step.T

    def worst(mean, covariance):
        offset = values[:, 0] + slopes @ mean - LOUD.binary
        return np.abs(offset / np.sqrt(np.diag(slopes @ covariance @ slopes.T))).max()

    assert fit.error_odds > 50
    assert worst(0 * scale.mean[0], scale.exact_covariance) > 6
    assert worst(scale.weights @ scale.mean, np.tensordot(scale.weights, scale.covariance, 1)) < 3


@pytest.mark.slow
def test_a_signal_of_another_family_passes_with_its_error_and_fails_without(rng):
    segment = segment_of(record([LOUD], rng, waveform=waveform_named("TEOBResumS")))
    fit = fit_near(LOUD, segment, PHENOM_XAS)
    named, auto = (
        analyse_merger(segment, fit, replace(PLAN, families=families), rng)
        for families in [(PHENOM_XAS,), (PHENOM_XAS, PHENOM_D)]
    )
    assert (named.verdict, "--waveform auto" in " ".join(named.reasons)) == ("failed", True)
    assert (auto.verdict, auto.error_probability) == ("passed", pytest.approx(1))
    assert auto.widening["chi_1"] > 3
    draws = auto.posterior.draws.variables
    assert not support.outside({k: np.mean(draws[k] < x) for k, x in LOUD.binary._asdict().items()})


def test_the_error_leaves_a_right_template_alone(rng):
    segment = segment_of(record([LOUD], rng))
    fit = refit(segment, fit_near(LOUD, segment))
    assert fit.error_odds < np.log(0.01)
    residual = segment.minus(fit.signal(segment))
    assert with_missing_harmonics(residual, fit) is residual


@pytest.mark.parametrize("real", [False, True])
def test_a_gate_stays_on_a_glitch_and_not_on_a_misfit(real, rng):
    recording = record([LOUD], rng, waveform=PHENOM_XAS if real else waveform_named("TEOBResumS"))
    time = support.arrival(LOUD) - 700
    if real:
        support.inject_glitch(recording, time, snr=40, width=10)
    segment = segment_of(recording, [gate := Gate(time - 100, time + 200, 40.0)])
    detections = Detections(recording, Setup(BAND, spectrum=segment.spectrum))
    detections.glitches.append(gate)
    merger = detections.subtract(fit_near(LOUD, segment, PHENOM_XAS), segment)
    dismiss_own_bursts(detections, merger)
    assert detections.glitches == [gate] * real


@pytest.mark.slow
def test_a_harmonic_that_no_family_has_is_marginalised(rng):
    source = LOUD._replace(chirp_mass=2e6, luminosity_distance=3e4)
    segment = segment_of(record([source], rng, waveform=waveform_named("SEOBNRv4HM")))
    fit = fit_near(source, segment, PHENOM_XHM)
    residual = segment.minus(fit.signal(segment))
    left = [
        (x.white**2).sum() - x.freedom() for x in (residual, with_missing_harmonics(residual, fit))
    ]
    assert left[1] < left[0] / 2
