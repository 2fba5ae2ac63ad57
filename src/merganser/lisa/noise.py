"""Noise spectra: the LDC's and Mojito's analytic models, and smooth departures from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import fft, special
from scipy.constants import c as SPEED_OF_LIGHT

from merganser.arrays import Host
from merganser.lisa.instrument import Instrument


@dataclass(frozen=True)
class Drift:
    """The log of what multiplies a spectrum in each of three bands, linear between some times."""

    times: Float[Host, " times"]
    log_level: Float[Host, "3 times"]

    def __call__(self, times: Float[Host, " n"]) -> Float[Host, "3 n"]:
        return np.array([np.interp(times, self.times, row) for row in self.log_level])

    @staticmethod
    def bands(frequency: Float[Host, " n"]) -> Float[Host, "3 n"]:
        """Each band's share of a frequency. They are mostly test masses, Galaxy, and readout."""
        edges = np.log(np.maximum(frequency, 1e-9) / np.array([[1.5e-3], [6e-3]]))
        return -np.diff(special.expit(8 * edges), axis=0, prepend=1, append=0)


@dataclass(frozen=True)
class Spectrum:
    """One-sided spectral densities of A, E and T in fractional frequency (1/Hz).

    They are the instrument's analytic model (Mojito's, Spritz's or Sangria's) times a ratio whose
    logarithm is linear in log frequency between knots. By default the ratio is 1. Noise that
    changes has a `drift` too.
    """

    instrument: Instrument
    knots: Float[Host, " knots"] = field(default_factory=lambda: np.ones(1))
    log_ratio: Float[Host, "3 knots"] = field(default_factory=lambda: np.zeros((3, 1)))
    drift: Drift | None = None

    def __call__(self, frequency: Float[Host, " n"]) -> Float[Host, "3 n"]:
        auto, cross = _michelson_spectra(self.instrument, frequency)
        return np.abs([auto - cross, auto - cross, auto + 2 * cross]) * self.ratio(frequency)

    def ratio(self, frequency: Float[Host, " n"]) -> Float[Host, "3 n"]:
        x, knots = np.log(frequency), np.log(self.knots)
        return np.exp([np.interp(x, knots, values) for values in self.log_ratio])

    def at(self, time: float) -> Self:
        return self


@dataclass(frozen=True)
class Spectra:
    """A `Spectrum` for each of some times."""

    instrument: Instrument
    times: Float[Host, " times"]
    knots: Float[Host, " knots"]
    log_ratio: Float[Host, "times 3 knots"]

    def at(self, time: float) -> Spectrum:
        """That of the nearest time."""
        row = np.abs(self.times - time).argmin()
        return Spectrum(self.instrument, self.knots, self.log_ratio[row])


def snr_density(
    amplitude: Float[Host, "*rows n"], frequency: Float[Host, " n"], noise: Spectrum
) -> Float[Host, "*rows n"]:
    """SNR² per unit of log frequency, up to a constant."""
    weight = np.abs(noise.instrument.transfer(frequency)) ** 2 / noise(frequency)[0]
    return amplitude**2 * frequency * weight


def coloured_noise(
    density: Callable[[Host], Host], size: int, cadence: float, rng: np.random.Generator
) -> Float[Host, "rows size"]:
    """Independent stationary Gaussian series, one for each row of the one-sided `density`."""
    length = fft.next_fast_len(size + min(size, 2**17), real=True)  # what is kept is not periodic
    amplitude = np.sqrt(density(fft.rfftfreq(length, cadence)[1:]) / (2 * cadence))
    white = fft.rfft(rng.standard_normal((len(amplitude), length)))
    return fft.irfft(white * np.pad(amplitude, [(0, 0), (1, 0)]), length)[:, :size]


def _michelson_spectra(instrument: Instrument, f: Float[Host, " n"]) -> Float[Host, "2 n"]:
    """The spectrum of X, and the cross-spectrum of X and Y."""
    omega, x = 2 * np.pi * f, instrument.arm_phase(f)
    mojito = instrument.noise_levels == "mojito"
    acceleration, displacement = (3e-15, 15e-12) if mojito else (2.4e-15, 7.9e-12)
    test_mass = (acceleration / (omega * SPEED_OF_LIGHT)) ** 2 * (1 + (4e-4 / f) ** 2)
    test_mass *= 1 + (f / 8e-3) ** 4
    metre, relaxation = (omega / SPEED_OF_LIGHT) ** 2, 1 + (2e-3 / f) ** 4
    gain = 8 * np.sin(x) ** 2 * (4 * np.sin(2 * x) ** 2 if instrument.second_generation else 1)
    if instrument.second_generation and not mojito:
        readout, backlink = displacement**2 * metre, 3e-12**2 * metre * relaxation
    else:
        readout, backlink = displacement**2 * metre * relaxation, 0 * f
    auto = 4 * (1 + np.cos(x) ** 2) * test_mass + 2 * readout + np.sin(x) ** 2 * backlink
    return gain * np.array([auto, -np.cos(x) * (4 * test_mass + readout)])
