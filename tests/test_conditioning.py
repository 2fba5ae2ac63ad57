"""The noise model, and the operator that whitens and marginalises."""

import numpy as np
import pytest
from scipy import fft, linalg, signal

from merganser.data.conditioning import Conditioning
from merganser.data.formats import read_recording
from merganser.data.recording import Recording
from merganser.lisa.noise import draw_noise, noise_spectrum
from merganser.lisa.response import TO_AE
from merganser.lisa.signal import Span, tdi_signal
from tests import support
from tests.support import BAND, DAY, SANGRIA, SOURCE, SPRITZ


@pytest.mark.parametrize(
    ("path", "stream"), [(support.SPRITZ_FILE, "sky/tdi"), (support.SANGRIA_FILE, "sky/mbhb/tdi")]
)
def test_the_consortiums_noise_has_the_models_spectrum(path, stream):
    recording = read_recording(path)
    noise = recording.channels - read_recording(path, stream).channels
    frequency, power = signal.welch(noise, 0.2, nperseg=1024)
    ratio = power.mean(axis=0)[1:] / noise_spectrum(recording.instrument, frequency[1:])
    for low, high, tolerance in [(1e-3, 4e-3, 0.25), (4e-3, 0.027, 0.1)]:
        rows = (frequency[1:] > low) & (frequency[1:] < high)
        assert ratio[rows].mean() == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("instrument", [SPRITZ, SANGRIA])
def test_the_snr_of_pure_noise_is_a_standard_normal(instrument, rng):
    missing = np.zeros(DAY.size, bool)
    missing[15_000:15_600] = True
    conditioning = Conditioning.build(missing, DAY.cadence, instrument, BAND)
    template = TO_AE @ tdi_signal(SOURCE._replace(chirp_mass=5e6), instrument, DAY)
    weighed = conditioning.weigh(template) / np.linalg.norm(conditioning.whiten(template))
    snr = [
        (weighed * (TO_AE @ draw_noise(instrument, DAY.size, 5.0, rng))).sum() for _ in range(600)
    ]
    assert np.mean(snr) == pytest.approx(0, abs=0.13)
    assert np.std(snr) == pytest.approx(1, abs=0.09)


def test_gaps_are_marginalised_exactly(rng):
    missing = rng.random(400) < 0.05
    missing[100:160] = True
    conditioning = Conditioning.build(missing, 10.0, SANGRIA, BAND)
    series = TO_AE @ draw_noise(SANGRIA, 400, 10.0, rng)
    series[:, missing] = np.nan

    seen = np.flatnonzero(~missing)
    covariance = linalg.circulant(fft.irfft(conditioning.gain**-2, conditioning.length))
    expected = np.linalg.solve(covariance[np.ix_(seen, seen)], series[:, seen].T).T
    weighed, white = conditioning.weigh(series), conditioning.whiten(series)
    scale = np.abs(expected).max()
    np.testing.assert_allclose(weighed[:, seen], expected, atol=1e-5 * scale)
    np.testing.assert_allclose(weighed[:, missing], 0, atol=1e-5 * scale)
    np.testing.assert_allclose(white @ white.T, series[:, seen] @ expected.T, atol=1e-2)


def test_fine_data_decimate_to_the_coarse_signal():
    fine = Span(DAY.start + 70_000, 0.5, 30_000)
    recording = Recording(fine, TO_AE @ tdi_signal(SOURCE, SPRITZ, fine), SPRITZ).decimated()
    expected = TO_AE @ tdi_signal(SOURCE, SPRITZ, recording.span)
    assert recording.span.cadence == 5
    np.testing.assert_allclose(recording.channels, expected, atol=1e-5 * expected.max())
