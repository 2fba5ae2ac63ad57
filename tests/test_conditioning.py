"""Noise spectra, and the operator that whitens and marginalises."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, linalg, signal

from merganser.data.estimation import estimate_spectrum
from merganser.data.mitigation import Gate, GlitchModel
from merganser.data.recording import Recording
from merganser.data.segment import Segment
from merganser.detection.detections import Detections, Setup
from merganser.errors import InputError
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.noise import Spectrum
from merganser.lisa.noise_draws import foreground_spectrum
from merganser.lisa.signal import Span, tdi_signal
from tests import support
from tests.support import (
    BAND,
    DAY,
    SANGRIA,
    SOURCE,
    SPRITZ,
    TO_AE,
    read_recording,
    record,
    segment_of,
)

FOUR_DAYS = Span(DAY.start - 3 * DAY.duration + 3e4, 5.0, 65_536)


def level(series, model, low, high, frame=1024):
    frequency, power = signal.welch(series, 0.2, nperseg=frame)
    rows = (frequency > low) & (frequency < high)
    return np.mean(power[..., rows] / model(frequency[rows]))


def consortium_noise(path, stream):
    recording = read_recording(path)
    recording.add(read_recording(path, stream), -1)
    return recording


@pytest.mark.parametrize(
    ("path", "stream"), [(support.SPRITZ_FILE, "sky/tdi"), (support.SANGRIA_FILE, "sky/mbhb/tdi")]
)
def test_the_consortiums_noise_has_the_models_spectrum(path, stream):
    noise = consortium_noise(path, stream)
    for low, high, tolerance in [(1e-3, 4e-3, 0.25), (4e-3, 0.027, 0.1)]:
        ratio = level(noise.channels[:2], lambda f: Spectrum(noise.instrument)(f)[:2], low, high)
        assert ratio == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("simulated", [False, True])
def test_the_corrected_t_channel_has_the_equal_arm_spectrum(simulated, rng):
    noise = consortium_noise(support.SPRITZ_FILE, "sky/tdi")
    noise = record([], rng, span=noise.span) if simulated else noise
    plain, corrected = (
        level(t, lambda f: Spectrum(SPRITZ)(f)[2], 2e-4, 6e-4, frame=8192)
        for t in (noise.channels[2], segment_of(noise, channels=3).data[2])
    )
    assert plain > 5
    assert corrected == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("instrument", [SPRITZ, SANGRIA])
def test_the_snr_of_pure_noise_is_a_standard_normal(instrument, rng):
    gates = [
        Gate(DAY.start + start, DAY.start + end, 0) for start, end in [(4e4, 7e4), (75e3, 78e3)]
    ]
    segment = segment_of(record([], rng, instrument), gates)
    template = segment.whiten(segment.signal(SOURCE._replace(chirp_mass=1.5e7), PHENOM_D))
    dual = segment.dual(template / np.linalg.norm(template))
    snr = [(dual * record([], rng, instrument).channels[:2]).sum() for _ in range(500)]
    assert np.mean(snr) == pytest.approx(0, abs=0.14)
    assert np.std(snr) == pytest.approx(1, abs=0.1)


def test_gaps_are_marginalised_exactly(rng):
    missing = rng.random(400) < 0.05
    missing[0], missing[100:160] = False, True
    recording = record([], rng, SANGRIA, Span(0.0, 10.0, 400))
    recording.channels[:, missing] = np.nan
    conditioning, series = segment_of(recording).conditioning[0], recording.channels[:2]

    seen = np.flatnonzero(~missing)
    covariance = linalg.circulant(fft.irfft(conditioning.gain**-2, conditioning.length))
    expected = np.linalg.solve(covariance[np.ix_(seen, seen)], series[:, seen].T).T
    white = conditioning.whiten(series)
    np.testing.assert_allclose(
        conditioning.dual(white)[:, seen], expected, atol=1e-5 * expected.max()
    )
    np.testing.assert_allclose(white @ white.T, series[:, seen] @ expected.T, atol=1e-2)


def test_shortening_a_long_gap_leaves_the_likelihood_alone(rng, monkeypatch):
    recording = record([SOURCE], rng)
    recording.between(DAY.start + 65_000, DAY.start + 78_000).channels[:] = np.nan
    nearby = [SOURCE._replace(chirp_mass=6e5 + step) for step in (-30, 0, 30)]
    values = []
    for padding in (4000.0, 14_000.0):
        monkeypatch.setattr("merganser.data.conditioning.PADDING", padding)
        segment = segment_of(recording)
        values.append(np.diff([segment.log_likelihood(each, PHENOM_D) for each in nearby]))
    assert np.abs(values[0]).min() > 0.3
    np.testing.assert_allclose(*values, atol=0.05)


def test_too_many_missing_samples_are_refused(rng):
    recording = record([], rng, span=replace(DAY, size=40_000))
    recording.channels[:, ::2] = np.nan
    with pytest.raises(InputError, match="fewer gaps"):
        segment_of(recording).log_likelihood(SOURCE, PHENOM_D)


@pytest.mark.parametrize(
    ("width", "remedy"), [(10, Gate(-100.0, 250.0, 0)), (3000, GlitchModel(-20.0, 2800.0, 0))]
)
def test_the_likelihood_is_blind_to_a_removed_glitch(width, remedy, rng):
    time, recording = SOURCE.coalescence_time - 2000, record([SOURCE], rng)
    ends = {"end": remedy.end + time} if isinstance(remedy, Gate) else {}
    remedy = replace(remedy, start=remedy.start + time, **ends)
    before = segment_of(recording.copy(), [remedy]).white
    support.inject_glitch(recording, time, snr=300, width=width)
    assert np.linalg.norm(segment_of(recording, [remedy]).white - before) < 1


@pytest.mark.parametrize("spoiled", [False, True])
def test_the_estimated_spectrum_finds_the_foreground(spoiled, rng):
    span = replace(DAY, size=65_536)
    recording = record([SOURCE] * spoiled, rng, SANGRIA, span, foreground_years=1.0)
    if spoiled:
        support.inject_glitch(recording, span.start + 2e5, snr=1000, width=30)
        for start in np.arange(span.start + 1e5, span.end, 4e4):
            recording.between(start, start + 6000).channels[:] = np.nan
    frequency = np.geomspace(3e-4, 0.025, 40)
    true = Spectrum(SANGRIA)(frequency)[:2] + foreground_spectrum(SANGRIA, 1.0, frequency)
    assert (true / Spectrum(SANGRIA)(frequency)[:2]).max() > 5
    error = np.log(estimate_spectrum(segment_of(recording))(frequency)[:2] / true)
    # Below 3 mHz, the season moves the foreground from its yearly mean.
    assert np.abs(error[:, frequency < 3e-3]).max() < 0.9
    assert np.abs(error[:, frequency > 6e-3]).max() < 0.12


def test_the_estimated_spectrum_follows_the_seasons(rng):
    def power(day):
        span = Span(day * 86400.0, 5.0, 65_536)
        segment = segment_of(record([], rng, SANGRIA, span, foreground_years=1.0))
        estimated = replace(segment, spectrum=estimate_spectrum(segment))
        spectrum = estimated.fourier(estimated.white)
        rows = (estimated.frequency > 5e-4) & (estimated.frequency < 3e-3)
        assert np.mean(np.abs(spectrum[:, rows]) ** 2) / 2 == pytest.approx(1, abs=0.06)
        return estimated.spectrum(np.array([1e-3]))[:2].sum()

    assert power(90) > 2 * power(180)


def test_fine_data_decimate_to_the_coarse_signal():
    fine = Span(DAY.start + 70_000, 0.5, 30_000)
    recording = Recording(
        fine, TO_AE @ tdi_signal(SOURCE, SPRITZ, fine, PHENOM_D), SPRITZ
    ).decimated()
    expected = TO_AE @ tdi_signal(SOURCE, SPRITZ, recording.span, PHENOM_D)
    assert recording.span.cadence == 5
    np.testing.assert_allclose(recording.channels, expected, atol=1e-5 * expected.max())


def test_known_noise_gives_the_same_spectrum_and_serves_only_its_own_gaps(rng):
    whole, other, gapped = (record([], rng) for _ in range(3))
    gapped.channels[:, 5000:9000] = np.nan
    known = {}
    for recording in (whole, other, gapped):
        again, afresh = (estimate_spectrum(segment_of(recording), x) for x in (known, None))
        np.testing.assert_array_equal(again.log_ratio, afresh.log_ratio)
    assert len(known) == 2


def followed(recording):
    return Detections(recording, Setup(BAND)).spectrum((DAY.start, DAY.end), subtracted=True)


@pytest.mark.parametrize("seed", range(4))
def test_steady_noise_has_no_drift(seed):
    recording = record([], np.random.default_rng(seed), span=FOUR_DAYS, foreground_years=seed % 2)
    support.inject_glitch(recording, DAY.start, snr=100, width=30)
    assert followed(recording).drift is None


@pytest.mark.parametrize(
    "power",
    [lambda x: np.where(x > 0.8, 4, 1), lambda x: 1.3 ** (2 * x)],
    ids=["a step in a gap", "a drift"],
)
def test_noise_that_changes_is_whitened_at_every_time(power, rng):
    recording, share = record([], rng, span=FOUR_DAYS), np.linspace(0, 1, FOUR_DAYS.size)
    recording.channels[:] *= np.where(np.abs(share - 0.8) < 0.01, np.nan, np.sqrt(power(share)))
    segment = Segment(recording, BAND, followed(recording))
    white = fft.irfft(segment.fourier(segment.white))[:, : len(share)] ** 2
    parts = [x.mean() for x in np.array_split(white[:, ~segment.missing], 8, axis=1)]
    np.testing.assert_allclose(parts, np.mean(parts), rtol=0.08)
    assert (np.abs(segment.fourier(segment.white)) ** 2).sum() == pytest.approx(
        segment.freedom(), rel=0.02
    )


def test_a_change_of_the_low_frequencies_alone_is_followed(rng):
    recording = record([], rng, span=FOUR_DAYS)
    low = signal.sosfiltfilt(signal.butter(8, 1.5e-3, fs=0.2, output="sos"), recording.channels)
    recording.channels[:] += low * (FOUR_DAYS.times > DAY.start)
    levels = followed(recording).drift(np.array([FOUR_DAYS.start + 1e5]))[:, 0]
    assert (levels[0], levels[2]) == pytest.approx((-np.log(4), 0), abs=0.35)


def test_uncertain_shapes_are_marginalised_under_their_prior(rng):
    plain = segment_of(record([SOURCE], rng))
    signal_, shape = plain.signal(SOURCE, PHENOM_D), plain.data[0]
    segment = plain.allowing(0.02 * shape[None, None])
    for channel, conditioning in enumerate(plain.conditioning):
        a, b = conditioning.whiten(np.array([signal_[channel], 0.02 * shape]))
        expected = a @ a - (a @ b) ** 2 / (1 + b @ b)
        assert (segment.whiten(signal_)[channel] ** 2).sum() == pytest.approx(expected)
