"""The LDC's analytic instrument noise: Spritz for TDI 2, Sangria for TDI 1.5."""

import numpy as np
from jaxtyping import Float
from scipy import fft
from scipy.constants import c as SPEED_OF_LIGHT

from merganser.arrays import Host
from merganser.lisa.instrument import Instrument


def noise_spectrum(instrument: Instrument, frequency: Float[Host, " n"]) -> Float[Host, " n"]:
    """The one-sided spectral density of A, and of E, in fractional frequency (1/Hz)."""
    auto, cross = _michelson_spectra(instrument, frequency)
    return auto - cross


def draw_noise(
    instrument: Instrument, size: int, cadence: float, rng: np.random.Generator
) -> Float[Host, "3 size"]:
    """Stationary Gaussian X, Y, Z, with the correlations of equal arms."""
    length = fft.next_fast_len(2 * size, real=True)  # the half that is kept is not periodic
    auto, cross = _michelson_spectra(instrument, fft.rfftfreq(length, cadence)[1:])
    white = fft.rfft(rng.standard_normal((3, length)))[:, 1:] / np.sqrt(2 * cadence)
    common = white.mean(axis=0)
    coloured = np.sqrt(auto - cross) * (white - common) + np.sqrt(abs(auto + 2 * cross)) * common
    return fft.irfft(np.pad(coloured, [(0, 0), (1, 0)]), length)[:, :size]


def _michelson_spectra(instrument: Instrument, f: Float[Host, " n"]) -> Float[Host, "2 n"]:
    """The spectrum of X, and the cross-spectrum of X and Y."""
    omega, x = 2 * np.pi * f, instrument.arm_phase(f)
    test_mass = (2.4e-15 / (omega * SPEED_OF_LIGHT)) ** 2 * (1 + (4e-4 / f) ** 2)
    test_mass *= 1 + (f / 8e-3) ** 4
    metre, relaxation = (omega / SPEED_OF_LIGHT) ** 2, 1 + (2e-3 / f) ** 4
    gain = 8 * np.sin(x) ** 2
    if instrument.second_generation:
        readout, backlink = 7.9e-12**2 * metre, 3e-12**2 * metre * relaxation
        gain *= 4 * np.sin(2 * x) ** 2
    else:
        readout, backlink = 7.9e-12**2 * metre * relaxation, 0 * f
    auto = 4 * (1 + np.cos(x) ** 2) * test_mass + 2 * readout + np.sin(x) ** 2 * backlink
    return gain * np.array([auto, -np.cos(x) * (4 * test_mass + readout)])
