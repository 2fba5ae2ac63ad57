"""Sources that once failed, each for its own kind of fault."""

from dataclasses import replace

import numpy as np
import pytest

from merganser.detection.detections import Detections, Setup
from merganser.detection.global_refit import dismiss_echoes
from merganser.detection.iterative_subtraction import IterativeSubtraction
from merganser.detection.premerger import find_inspiral
from merganser.detection.richer_models import with_any_higher_modes
from merganser.inference.families import analyse_merger
from merganser.inference.merger import Plan
from merganser.inference.problem import Effort
from merganser.likelihood.simulator import CountingSimulator
from merganser.lisa.approximants import PHENOM_D, PHENOM_HM
from merganser.lisa.signal import Span
from merganser.lisa.source import Source
from merganser.maximize.levenberg_marquardt import maximize
from merganser.maximize.multistart import find_peaks, refit, start_at
from merganser.output.model_file import load_model, save_model
from merganser.parameters.coordinates import Pivot, place
from merganser.progress import silent
from tests import support
from tests.support import BAND, DAY, SOURCE, fit_near, record, segment_of

TIME = SOURCE.coalescence_time


def findings_of(source, rng, span=DAY):
    segment = segment_of(record([source], rng, span=span))
    plan = Plan(support.default_prior(span), effort=Effort(effective_samples=1000, chains=32))
    findings = analyse_merger(segment, fit_near(source, segment), plan, rng, silent)
    assert not [check for check in findings.checks if not check.passed]
    return findings


def posterior_of(source, rng):
    return findings_of(source, rng).posterior


@pytest.mark.slow
def test_waveforms_outside_the_prior_do_not_spoil_a_weak_heavy_source(rng):
    source = Source(1.76e7, 0.351, -0.782, -0.978, 1.37e5, 1.03, 3.06, 2.53, 1.78, 0.1, TIME)
    assert np.std(posterior_of(source, rng).log_weight) < 0.2


@pytest.mark.slow
def test_a_weak_light_source_keeps_the_whole_length_of_its_profile(rng):
    source = Source(7e4, 0.55, 0.42, 0.1, 2.2e5, 1.19, 0.4, 2.0, 3.5, 0.3, TIME)
    ratio = support.sources_of(findings_of(source, rng)).mass_ratio
    assert np.mean(ratio > 0.9) > 0.03
    assert np.mean(ratio < 0.3) > 0.03


@pytest.mark.slow
def test_an_edge_on_source_mixes_between_the_plane_and_the_poles(rng):
    source = Source(1.1e6, 0.96, -0.7, 0.89, 8e4, 1.42, 0.4, 2.0, 3.5, 0.3, TIME)
    assert posterior_of(source, rng).evaluations < 2e6


@pytest.mark.slow
def test_nearly_equal_masses_keep_both_ways_to_share_their_spins(rng):
    source = Source(1.24e6, 0.998, -0.455, 0.849, 3.09e4, 0.131, 1.41, 5.36, 1.03, 0.445, TIME)
    sources = support.sources_of(findings_of(source, rng))
    assert 0.02 < np.mean(sources.chi_1 < sources.chi_2) < 0.98


def test_a_peak_in_the_corner_of_the_spins_has_a_narrow_first_training_set(rng):
    source = Source(1e6, 1.0, 0.99, 0.99, 1.7e5, 2.5, 0.88, 3.93, 5.05, 0.45, TIME)
    segment = segment_of(record([source], rng))
    peaks = find_peaks(
        start_at(segment, fit_near(source, segment), support.default_prior(DAY)), rng
    )
    past_one = source._replace(chi_2=1.002)
    coordinates, top = (
        peaks.simulator.coordinates,
        peaks.simulator(peaks.simulator.coordinates.centre[None]),
    )
    start = np.asarray(place(coordinates, past_one, Pivot(*(x[0] for x in top.pivot))))
    maximum = maximize(CountingSimulator(peaks.simulator), start[None], max_steps=1)
    assert np.linalg.norm(maximum.factor[0, 2]) < 0.01
    assert np.linalg.norm(peaks.modes.mixture.factor[:, 2], axis=1).max() < 0.01


@pytest.mark.slow
def test_a_posterior_too_wide_for_the_nodes_moves_to_finer_ones(rng, tmp_path):
    """With an hour of inspiral, the chirp mass is open by a factor of two."""
    source = Source(4.11e6, 0.328, -0.417, -0.232, 2.06e5, 1.7, 1.65, 3.64, 4.17, -0.709, 3042.0)
    model = findings_of(source, rng, Span(0.0, 5.0, 2111)).model
    assert model.simulator.binning.fineness > 1
    save_model(tmp_path / "model.h5", model, "")
    assert load_model(tmp_path / "model.h5").simulator.binning == model.simulator.binning


@pytest.mark.slow
def test_higher_modes_are_followed_far_from_the_biased_fit_and_the_nodes_resolve_them(rng):
    source = Source(1.78e6, 0.704, -0.601, 0.797, 1.88e5, 0.675, 1.26, 3.05, 5.27, -0.885, TIME)
    segment = segment_of(record([source], rng, waveform=PHENOM_HM))
    fit = refit(segment, fit_near(source, segment, PHENOM_HM))
    assert 0 < fit.gain / 2 - segment.log_likelihood(source, PHENOM_HM) < 20
    assert segment.log_likelihood(fit.source, PHENOM_HM) == pytest.approx(fit.gain / 2, abs=0.05)


@pytest.mark.slow
def test_a_loud_face_on_source_reaches_its_own_sky_mode_under_higher_modes(rng):
    span = Span(117_000.0, 5.0, 17280)
    source = Source(1.13e6, 0.312, 0.243, -0.112, 3.06e4, 0.177, 0.919, 4.64, 1.19, 0.303, 196256.0)
    segment = segment_of(record([source], rng, span=span, waveform=PHENOM_HM))
    fit = refit(segment, fit_near(source, segment), PHENOM_HM)
    assert 0 < fit.gain / 2 - segment.log_likelihood(source, PHENOM_HM) < 20


@pytest.mark.slow
def test_a_higher_mode_taken_for_the_dominant_one_leads_to_the_whole_row_of_peaks(rng):
    source = Source(1.6e6, 0.142, 0.205, 0.266, 2.08e5, 1.13, 2.36, 4.55, 0.839, 0.142, TIME)
    segment = segment_of(record([source], rng, waveform=PHENOM_HM))
    wrong = fit_near(source._replace(chirp_mass=5e5, mass_ratio=0.06, chi_1=-0.9), segment)
    assert wrong.source.chirp_mass < 1e6
    fit = refit(segment, wrong, PHENOM_HM)
    assert 0 < fit.gain / 2 - segment.log_likelihood(source, PHENOM_HM) < 20
    peaks = find_peaks(start_at(segment, fit, support.default_prior(DAY)), rng)
    assert np.count_nonzero(np.diff(np.sort(peaks.modes.mixture.mean[:, 3])) > 0.08) >= 2


@pytest.mark.slow
@pytest.mark.parametrize("waveform", [PHENOM_D, PHENOM_HM], ids=lambda model: model.name)
def test_a_fit_moves_to_higher_modes_only_where_the_data_have_them(waveform, rng):
    """Edge-on and unequal, its (2,2) fit alone explains less than a glitch would."""
    source = SOURCE._replace(chirp_mass=1e6, mass_ratio=0.25, inclination=1.5)
    recording = record([source], rng, waveform=waveform)
    detections = Detections(recording, Setup(BAND, spectrum=segment_of(recording).spectrum))
    IterativeSubtraction(detections, support.default_prior(DAY)).run(DAY.start, DAY.end, silent)
    ((fit, _, _, misfit),) = detections.mergers
    assert (bool(fit.waveform.higher_modes), misfit.burst) == (waveform == PHENOM_HM, None)
    assert not detections.glitches


def test_a_fit_stuck_below_its_peak_does_not_move_to_higher_modes(rng):
    source = Source(1.66e6, 0.656, -0.954, -0.508, 4.79e4, 1.07, 2.32, 2.65, 2.85, -0.305, TIME)
    segment = segment_of(record([source], rng))
    fit = fit_near(source, segment)
    off = fit.source._replace(chi_1=fit.source.chi_1 + 0.05)
    stuck = replace(
        fit, source=off, gain=2 * segment.log_likelihood(off, PHENOM_D), beat_its_images=False
    )
    mended = with_any_higher_modes(segment, stuck)
    assert mended.waveform == PHENOM_D
    assert mended.gain / 2 > segment.log_likelihood(source, PHENOM_D) > stuck.gain / 2 + 100


@pytest.mark.parametrize("real", [False, True])
def test_a_weak_neighbour_stays_only_if_the_loud_merger_needs_it(real, rng):
    other = SOURCE._replace(chirp_mass=2e5, luminosity_distance=8e5, coalescence_time=TIME - 9000)
    recording = record([SOURCE, other][: 1 + real], rng)
    segment = segment_of(recording)
    detections = Detections(recording, Setup(BAND, spectrum=segment.spectrum))
    detections.subtract(fit_near(SOURCE, segment), segment)
    detections.subtract(fit_near(other, segment_of(record([other], rng))), segment)
    assert dismiss_echoes(detections) != real
    assert len(detections.mergers) == 1 + real


def test_fixed_parameters_stay_fixed_and_the_rest_still_fit(rng):
    segment = segment_of(record([SOURCE], rng))
    fixed = {x: getattr(SOURCE, x) for x in ("chi_1", "luminosity_distance", "ecliptic_latitude")}
    peaks = find_peaks(
        start_at(segment, fit_near(SOURCE, segment), support.default_prior(DAY, **fixed)), rng
    )
    top = peaks.simulator(peaks.simulator.coordinates.centre[None])
    best = top.located.source.take(0)
    assert {name: getattr(best, name) for name in fixed} == fixed
    assert (
        0 < segment.log_likelihood(best, PHENOM_D) - segment.log_likelihood(SOURCE, PHENOM_D) < 20
    )


def test_an_inspiral_is_found_days_before_its_merger(rng):
    span = Span(1e7, 5.0, 3 * DAY.size)
    source = SOURCE._replace(luminosity_distance=1e4, coalescence_time=span.end + 2e5)
    segment = segment_of(record([source], rng, span=span))
    trigger = find_inspiral(segment, 2.2e5, support.default_prior(span))
    assert trigger.snr > 0.8 * np.linalg.norm(segment.whiten(segment.signal(source, PHENOM_D)))
    assert trigger.binary.chirp_mass == pytest.approx(source.chirp_mass, rel=0.15)
    quiet = replace(segment, recording=record([], rng, span=span))
    assert find_inspiral(quiet, 2.2e5, support.default_prior(span)).snr < 6.5
